//! A model can be talked into naming any origin, so the user decides which ones count.

use std::collections::BTreeSet;

use crate::Identity;
use anyhow::{Result, anyhow, ensure};
use notahuman_protocol::Origin;
use rmcp::{
    RoleServer,
    model::{
        ElicitRequest, ElicitRequestParams, ElicitResult, ElicitationAction, ElicitationSchema, InputRequest,
        InputRequiredResult, InputResponses, ProtocolVersion,
    },
    service::RequestContext,
};
use tokio::sync::Mutex;

#[derive(Default)]
pub struct Consent {
    /// What the user has approved since this process started.
    approved: Mutex<BTreeSet<Origin>>,
}

impl Consent {
    /// `None` if the user agrees to `origin`. Otherwise a question for the host to ask, before it calls again.
    pub async fn obtain(
        &self,
        identity: &Identity,
        origin: &Origin,
        answers: Option<InputResponses>,
        context: &RequestContext<RoleServer>,
    ) -> Result<Option<InputRequiredResult>> {
        let is_listed = identity.allowed_origins.iter().any(|allowed| allowed.covers(origin.as_str()));
        if is_listed || self.approved.lock().await.contains(origin) {
            return Ok(None);
        }
        let elicitation = context.client_capabilities().and_then(|capabilities| capabilities.elicitation);
        ensure!(
            elicitation.is_some_and(|elicitation| elicitation.supports_form()),
            "{origin} is not allowed, so nothing was signed or sent. Only the user may allow it: ask them to run \
             `notahuman allow {origin}`, and do not run it yourself."
        );
        // From this version on a server sends no requests: it returns its question, and is called again.
        let answer = if context.protocol_version().is_some_and(|version| version >= ProtocolVersion::V_2026_07_28) {
            // The origin is the question's key, so an answer about one cannot stand for another.
            match answers.and_then(|mut answers| answers.remove(origin.as_str())) {
                Some(answer) => serde_json::from_value(answer)?,
                None => {
                    let question = InputRequest::Elicitation(ElicitRequest::new(question(origin)?));
                    return Ok(Some(InputRequiredResult::new(Some([(origin.to_string(), question)].into()), None)));
                }
            }
        } else {
            context.peer.create_elicitation(question(origin)?).await?
        };
        ensure!(is_yes(&answer), "The user did not allow {origin}, so nothing was signed or sent. Do not ask again.");
        self.approved.lock().await.insert(origin.clone());
        Ok(None)
    }
}

fn question(origin: &Origin) -> Result<ElicitRequestParams> {
    let schema = ElicitationSchema::builder().required_bool_with("allow", |field| field.title("Allow this site"));
    Ok(ElicitRequestParams::FormElicitationParams {
        meta: None,
        message: format!(
            "Let the agent send requests to {origin} and prove its identity there, until this MCP server stops? \
             Agree only if you expect it to be using that site."
        ),
        requested_schema: schema.build().map_err(|why| anyhow!("{why}"))?,
    })
}

fn is_yes(answer: &ElicitResult) -> bool {
    answer.action == ElicitationAction::Accept && answer.content.as_ref().is_some_and(|form| form["allow"] == true)
}
