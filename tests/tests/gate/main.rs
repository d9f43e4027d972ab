//! The gate: asked directly, behind real proxies, and answered by `notahuman fetch`.

mod direct;
mod fetch;
mod modes;
mod oauth;
mod passes;
mod proxies;
mod published;
mod quotas;
mod stage;
mod usage;
