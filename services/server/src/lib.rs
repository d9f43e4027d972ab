//! `notahuman-server`: settings, the wiring of the five services, and the operator's commands.

pub mod check;
mod components;
pub mod dev;
pub mod keys;
pub mod kubernetes;
pub mod openapi;
pub mod organizations;
pub mod serve;
pub mod settings;
mod smoke;
pub mod stores;
pub mod telemetry;
pub mod users;
mod wiring;
