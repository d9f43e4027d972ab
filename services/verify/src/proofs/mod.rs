//! The two kinds of proof: telling them apart, and authenticating them.

mod registered_key;
pub mod web_bot_auth;

use std::time::Duration;

use notahuman_challenges::{Claimant, ProofAttempt, Rejection};
use notahuman_common::{Result, http::Call};
use notahuman_protocol::{
    Code,
    httpsig::{BotSignature, Message},
    verification::Method,
};
use notahuman_registry::CachedSite;
use serde::Deserialize;
use serde_json::Value;
use web_bot_auth::Binding;

use crate::VerifyService;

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

pub enum ProofKind {
    RegisteredKey(registered_key::Proof),
    WebBotAuth { id_is_in_path: bool },
}

pub struct UnverifiedProof {
    pub challenge_id: String,
    pub kind: ProofKind,
}

impl UnverifiedProof {
    pub fn read(call: &Call, id_in_path: Option<String>) -> Result<Self> {
        let mut body: Body = call.json()?;
        let id_in_body = body.challenge_id.take();
        let kind = if registered_key::recognises(&body) {
            ProofKind::RegisteredKey(registered_key::Proof::read(body)?)
        } else if BotSignature::is_offered(&call.headers) {
            ProofKind::WebBotAuth { id_is_in_path: id_in_path.is_some() }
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
        Ok(Self { challenge_id, kind })
    }

    pub fn method(&self) -> Method {
        match self.kind {
            ProofKind::RegisteredKey(_) => Method::Ed25519Challenge,
            ProofKind::WebBotAuth { .. } => Method::WebBotAuth,
        }
    }

    /// Checks the agent, its key, the time and the signature, and fills in the claimant as it learns who that is.
    pub async fn authenticate(
        &self,
        state: &VerifyService,
        call: &Call,
        site: &CachedSite,
        ProofAttempt { record, claimant, .. }: &mut ProofAttempt<'_>,
    ) -> Result<(), Rejection> {
        match &self.kind {
            ProofKind::RegisteredKey(proof) => {
                let key = proof.key(state, claimant).await?;
                key.check().map_err(|code| key.explain(code))?;
                Ok(proof.verify(state, record, &key)?)
            }
            ProofKind::WebBotAuth { id_is_in_path } => {
                let message = Message {
                    method: call.method.as_str(),
                    origin: &state.challenges.issuer,
                    target: call.original_uri.path_and_query().map_or("/", |target| target.as_str()),
                    headers: &call.headers,
                };
                let may_visit = *id_is_in_path && site.policy.hosted_agents;
                let binding = Binding::Challenge { nonce: &record.terms.nonce.text(), may_visit };
                web_bot_auth::authenticate(state, call, &message, binding, record.mode(), claimant).await.map(drop)
            }
        }
    }

    /// Names the agent of a proof that was refused before its key was looked up, if that takes no time to speak of.
    pub async fn name_claimant(&self, state: &VerifyService, claimant: &mut Claimant) {
        if let (ProofKind::RegisteredKey(proof), None) = (&self.kind, &claimant.agent) {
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
