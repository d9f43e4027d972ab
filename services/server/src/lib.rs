//! `notahuman-server`: settings, the wiring of the five services, and the operator's commands.

pub mod check;
pub mod dev;
pub mod keys;
pub mod kubernetes;
pub mod openapi;
pub mod serve;
pub mod settings;
pub mod stores;
pub mod telemetry;
pub mod users;
