//! What people do with their own accounts, beyond signing in with a password.

mod factors;
mod links;
mod sessions;

use crate::state::Routes;

pub fn routes(builtin_auth: bool) -> Routes {
    if builtin_auth { links::routes().merge(factors::routes()).merge(sessions::routes()) } else { Routes::new() }
}
