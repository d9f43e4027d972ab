//! Erasing an account's or an organisation's part of these tables.
