//! Domains and workloads.

mod domains;
mod trusts;
pub mod workloads;

use crate::state::Routes;

pub fn routes() -> Routes {
    domains::routes().merge(trusts::routes())
}
