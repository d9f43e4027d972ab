//! Organisations, roles, API keys, the audit log and webhooks.
