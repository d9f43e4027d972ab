//! A site as an OAuth authorization server.
