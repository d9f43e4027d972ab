//! A request that carries its own proof: a Web Bot Auth signature for the application, good once.

use notahuman_challenges::{Claimant, EventContext, ProtectedAction, Question, Unseen};
use notahuman_common::{
    Error, Result,
    limits::{Limit, QuotaCounter},
};
use notahuman_protocol::{
    Code, Refusal, Timestamp,
    event::Kind,
    httpsig::{Message, Step},
    id::ChallengeId,
    secret::sha256,
    usage::UsageOutcome,
    verification::Method,
};

use super::request::{Admitted, GateRequest, Refused};
use crate::proofs::{
    single_use,
    web_bot_auth::{self, Binding},
};

impl GateRequest<'_> {
    pub(super) async fn judge_signature(&self) -> Result<Admitted, Refused> {
        let (challenges, ProtectedAction { site_key, origin, action, .. }) = (&self.state.challenges, &self.protected);
        let message =
            Message { method: self.question.method, origin, target: self.question.target, headers: &self.call.headers };
        let mut claimant = Claimant::unknown(Method::WebBotAuth, self.caller.clone());
        let signed =
            web_bot_auth::authenticate(self.state, self.call, &message, Binding::Gate, site_key.mode(), &mut claimant);
        let (signature, key) = signed.await.map_err(|rejection| rejection.error)?;
        single_use::wait_until(self.state, self.call, signature.created, too_early).await?;

        let id = single_use::record_id(&key, origin.authority(), signature.nonce.as_ref().unwrap_or(&signature.base));
        let asker = self.question.options.request_id.as_ref().map_or_else(rand::random, sha256);
        let subject = sha256([site_key.as_str(), origin.as_str(), action].join(" "));
        let question = Question { asker: &asker, subject: &subject[..12] };
        // A replay is turned away before the limits, which whoever had copied one request could otherwise use up.
        let unseen = challenges.store.check_unseen(&id, signature.created, question).await?;
        let verdict = self.check_policy(&claimant);
        match (unseen, &verdict) {
            (Some(unseen), verdict) => self.record(&id, &claimant, verdict, unseen).await?,
            (None, Ok(quota)) => self.recall_quota(quota.as_ref()).await?,
            (None, Err(_)) => {}
        }
        verdict.map_err(|denial| self.denied(&claimant, denial))?;
        Ok(Admitted::Directly {
            agent: claimant.agent.ok_or(Code::AgentUnknown)?,
            method: claimant.method,
            challenge_id: id,
            verified_at: Timestamp::now(),
            expires_at: Timestamp::from_seconds(signature.expires),
        })
    }

    /// Applies the limits and the quota, uses the signature up, and queues its event.
    async fn record(
        &self,
        id: &ChallengeId,
        claimant: &Claimant,
        verdict: &Result<Option<QuotaCounter>>,
        unseen: Unseen<'_>,
    ) -> Result<(), Refused> {
        let (challenges, ProtectedAction { site, site_key, origin, action }) =
            (&self.state.challenges, &self.protected);
        let context = EventContext {
            kind: Kind::Proof,
            challenge_id: id,
            site_id: Some(&site.id),
            mode: site_key.mode(),
            origin: origin.as_str(),
            action,
            intent: None,
            request_id: self.call.request_id(),
        };
        let event = claimant.event(&context, verdict.as_ref().err().map(Error::code), Timestamp::now());
        let payer = match verdict {
            Ok(quota) => {
                let storage = challenges.limits.by_bytes(Limit::EventsTenant, &claimant.tenant, event.bytes());
                self.charge(claimant, Limit::GateAgent, storage, quota.as_ref()).await?;
                &claimant.tenant
            }
            Err(denial) => {
                self.charge_denial(claimant, denial, event.bytes()).await?;
                &self.caller
            }
        };
        Ok(challenges.store.mark_seen(event, payer, unseen).await?)
    }

    /// A denial that is beyond the limit gives no event. It is counted, and is still no way to pass as anonymous.
    async fn charge_denial(&self, claimant: &Claimant, denial: &Error, bytes: usize) -> Result<(), Refused> {
        let limits = &self.state.challenges.limits;
        let charged = match self.has_live_secret() {
            true => limits.by_bytes(Limit::RefusalsTenant, &claimant.tenant, bytes).await,
            false => limits.by_network(Limit::VerifyNetwork, &self.call.network).await,
        };
        charged.map_err(|_| {
            self.count(Some(claimant), UsageOutcome::Denied);
            self.denied(claimant, denial.clone())
        })
    }
}

fn too_early() -> Refusal {
    Step::Time.refuses(Code::SignatureExpired.because("`created` is in the future. Set your clock, and sign again."))
}
