use crate::state::Routes;

pub fn routes() -> Routes {
    Routes::new()
}
