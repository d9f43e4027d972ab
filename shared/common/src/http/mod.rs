//! HTTP plumbing: connections, the layers that every request passes through, and strict reading of input.

mod backpressure;
mod call;
mod connection;
mod extract;
mod json;
mod layers;
mod memory;
mod overload;
mod routes;
mod timeouts;
mod workers;

pub use call::{Call, MAX_BODY};
pub use connection::serve;
pub use extract::{JsonBody, NoBody, Param, QueryString};
pub use json::{parse_form, parse_json, present};
pub use layers::Endpoints;
pub use overload::{LoadGuard, ShedFirst};
pub use routes::ServiceRoutes;
pub use workers::Workers;
