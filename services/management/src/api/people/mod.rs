//! What people do with their own accounts, beyond signing in with a password.

mod erasure;
mod factors;
mod links;
mod sessions;

use crate::state::Routes;

pub fn routes(builtin_auth: bool) -> Routes {
    let routes = erasure::routes();
    if builtin_auth { routes.merge(links::routes()).merge(factors::routes()).merge(sessions::routes()) } else { routes }
}
