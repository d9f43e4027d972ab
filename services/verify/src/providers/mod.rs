//! The kinds of proof. The first provider that recognises a request judges it.

mod registry;
pub mod web_bot_auth;

use std::time::Duration;

use notahuman_common::{Result, http::Call, live::Record, registry::Site};
use notahuman_protocol::{Code, httpsig::BotSignature, verification::Method};
use serde::Deserialize;
use serde_json::Value;

use crate::{Verify, settle::Claimant};

/// The fields take any JSON, because a mistyped one is a malformed proof and not a malformed body.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Body {
    challenge_id: Option<Value>,
    agent_id: Option<Value>,
    key_id: Option<Value>,
    signature: Option<Value>,
    created: Option<Value>,
}

pub enum Provider {
    Registry(registry::Proof),
    WebBotAuth { id_is_in_path: bool },
}

/// A request that some provider recognises.
pub struct Submission {
    pub challenge_id: String,
    pub provider: Provider,
}

impl Submission {
    pub fn read(call: &Call, id_in_path: Option<String>) -> Result<Self> {
        let mut body: Body = call.json()?;
        let id_in_body = body.challenge_id.take();
        let provider = if registry::recognises(&body) {
            Provider::Registry(registry::Proof::read(body)?)
        } else if BotSignature::is_offered(&call.headers) {
            Provider::WebBotAuth { id_is_in_path: id_in_path.is_some() }
        } else {
            return Err(Code::SignatureMalformed.into());
        };
        let challenge_id = match (id_in_path, id_in_body) {
            (Some(id), None) => id,
            (in_path, in_body) => {
                let id = string("challenge_id", in_body)?;
                if in_path.is_some_and(|in_path| !in_path.trim().eq_ignore_ascii_case(id.trim())) {
                    return Err(Code::ChallengeMismatch
                        .because("The body and the path name different challenges. Send one id.")
                        .into());
                }
                id
            }
        };
        Ok(Self { challenge_id, provider })
    }

    pub fn method(&self) -> Method {
        match self.provider {
            Provider::Registry(_) => Method::Ed25519Challenge,
            Provider::WebBotAuth { .. } => Method::WebBotAuth,
        }
    }

    /// Checks the agent, its key, the time and the signature, and fills in `claimant` as it learns who that is.
    pub async fn authenticate(
        &self,
        state: &Verify,
        call: &Call,
        record: &Record,
        site: &Site,
        claimant: &mut Claimant,
    ) -> Result<()> {
        match &self.provider {
            Provider::Registry(proof) => {
                let key = proof.key(state, claimant).await?;
                key.check()?;
                proof.verify(state, record, &key)
            }
            Provider::WebBotAuth { id_is_in_path } => {
                let may_visit = *id_is_in_path && site.policy.hosted_agents;
                Box::pin(web_bot_auth::authenticate(state, call, record, may_visit, claimant)).await
            }
        }
    }

    /// Names the agent of a proof that was refused before its key was looked up, if that takes no time to speak of.
    pub async fn attribute(&self, state: &Verify, claimant: &mut Claimant) {
        if let Provider::Registry(proof) = &self.provider {
            let _ = tokio::time::timeout(Duration::from_millis(250), proof.key(state, claimant)).await;
        }
    }
}

fn string(name: &str, field: Option<Value>) -> Result<String> {
    match field {
        Some(Value::String(text)) => Ok(text),
        _ => Err(Code::SignatureMalformed.at(name, "expected a string").into()),
    }
}
