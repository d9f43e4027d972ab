//! Sites and agents that the controller manages. The pages make no change that it would undo.

use axum::response::Response;
use notahuman_common::Result;
use notahuman_protocol::Code;
use notahuman_registry::{Author, Registry, managed};

use super::Visit;

/// The caller must have checked that `id` is the organisation's, as the refusal names the resource.
pub async fn refuse_change(registry: &Registry, id: &str) -> Result<()> {
    let Some(resource) = managed::resource(registry, id).await? else { return Ok(()) };
    let why = format!(
        "Nothing was changed. The Kubernetes resource `{resource}` manages this, and would undo the change within a \
         minute. Make it there."
    );
    Err(Code::Conflict.because(why).into())
}

/// For when the controller has gone without cleaning up. The caller must have checked that `id` is the organisation's.
pub async fn release(v: &Visit, author: &Author, id: &str) -> Result<Response> {
    managed::take_over(&v.state.registry, author, id).await?;
    Ok(v.done("It can be edited here, unless the controller claims it again."))
}
