//! A request that carries its own proof: a Web Bot Auth signature for the application, good once.

use std::time::Duration;

use notahuman_common::{Error, Result, limits::Limit, telemetry};
use notahuman_protocol::{
    Code, Timestamp,
    event::{Kind, Outcome},
    httpsig::{BotSignature, Message, Step},
    id::{self, ChallengeId, EventId},
    key::PublicKey,
    secret::sha256,
    verification::Method,
};

use super::{Door, Pass};
use crate::{prove::admit, providers::web_bot_auth::signer, settle::Claimant};

/// How far a signer's clock may be ahead.
const MAX_EARLY: Duration = Duration::from_secs(2);

impl Door<'_> {
    pub(super) async fn hear_signature(&self) -> Result<Pass> {
        let (state, mode) = (self.state, self.site_key.mode());
        let mut claimant = Claimant { method: Method::WebBotAuth, agent: None, key_id: None };
        let message = self.message();
        let signature = BotSignature::parse(&message, None)?;
        let checks = async {
            let key = signer(state, self.call, &message, &signature, mode, &mut claimant).await?;
            Ok(signature.verify_head(&key).map(|()| key)?)
        };
        let key = checks.await.map_err(|Error(refusal)| refusal.with("expected_base", signature.base.as_str()))?;
        self.wait_until(signature.created).await?;

        let id = self.record_id(&key, &signature.nonce);
        let asker = self.request_id.as_ref().map_or_else(rand::random, sha256);
        // A replay is turned away before the limits, which whoever had copied one request could otherwise use up.
        if let Some(unseen) = state.live.check_unseen(&id, signature.created, &asker).await? {
            let verdict = admit(state, &self.site, mode, &self.action, &claimant).await;
            match verdict.as_ref().map_err(Error::code) {
                Ok(()) => state.live.mark_seen(self.event(id, &claimant, None), unseen).await?,
                Err(reason @ Code::AgentNotAllowed) => {
                    state.limits.by_network(Limit::VerifyNetwork, &self.call.network).await?;
                    state.live.mark_seen(self.event(id, &claimant, Some(reason)), unseen).await?;
                }
                Err(_) => {}
            }
            verdict?;
        }
        Ok(Pass { agent: claimant.agent.ok_or(Code::AgentUnknown)?, method: claimant.method })
    }

    /// The request as it reached the proxy.
    fn message(&self) -> Message<'_> {
        let either = |original, forwarded| {
            [original, forwarded].into_iter().filter_map(|name| self.call.header(name)).find(|value| !value.is_empty())
        };
        Message {
            method: either("x-original-method", "x-forwarded-method").unwrap_or(self.call.method.as_str()),
            origin: &self.origin,
            target: either("x-original-uri", "x-forwarded-uri").unwrap_or("/"),
            headers: &self.call.headers,
        }
    }

    /// No signature passes before its `created`. One that did could pass again after Redis had lost its record, as it
    /// would seem to have been made since.
    async fn wait_until(&self, created: i64) -> Result<()> {
        let now = Timestamp::now();
        let Ok(early) = u64::try_from(created * 1000 - now.millis()).map(Duration::from_millis) else { return Ok(()) };
        if early > MAX_EARLY {
            let refusal = Code::SignatureExpired.because("`created` is in the future. Set your clock, and sign again.");
            return Err(Step::Time.refuses(refusal.with("server_time", now.seconds())).into());
        }
        if !self.call.wait_in(&self.state.early_room, early) {
            return Err(Error::unavailable("server", "too many signed requests have come early"));
        }
        tokio::time::sleep(early).await;
        Ok(())
    }

    /// Stands where a challenge's id would. Every copy of a signature has the same, under any site key or action.
    fn record_id(&self, key: &PublicKey, nonce: &str) -> ChallengeId {
        let hash = sha256([&key.encode(), self.origin.authority(), nonce].join(" "));
        let digits = hash[..26].iter().copied().map(id::digit);
        format!("ch_{}", String::from_iter(digits)).parse().expect("26 digits of base32 make an id")
    }

    fn event(&self, challenge_id: ChallengeId, claimant: &Claimant, failure_reason: Option<Code>) -> Outcome {
        let (agent_id, agent_name) = claimant.agent.clone().map(|agent| (agent.id, agent.name)).unzip();
        Outcome {
            failure_reason,
            id: EventId::random(),
            created_at: Timestamp::now(),
            kind: Kind::Proof,
            challenge_id,
            site_id: Some(self.site.id.clone()),
            agent_id,
            agent_name,
            key_id: claimant.key_id.clone(),
            method: claimant.method,
            mode: self.site_key.mode(),
            origin: self.origin.to_string(),
            action: self.action.clone(),
            intent: None,
            request_id: self.call.request_id().to_owned(),
            traceparent: telemetry::traceparent(),
        }
    }
}
