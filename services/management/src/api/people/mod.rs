use crate::state::Routes;

pub fn routes(_builtin_auth: bool) -> Routes {
    Routes::new()
}
