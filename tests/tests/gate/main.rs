//! The gate: asked directly, behind real proxies, and answered by `notahuman fetch`.

mod direct;
mod fetch;
mod proxies;
mod stage;
