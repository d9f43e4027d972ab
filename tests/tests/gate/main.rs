//! The gate: asked directly, behind real proxies, and answered by `notahuman fetch`.

mod assertions;
mod direct;
mod domains;
mod fetch;
mod modes;
mod oauth;
mod oauth_refusals;
mod passes;
mod proxies;
mod published;
mod quotas;
mod sentinel;
mod stage;
mod usage;
