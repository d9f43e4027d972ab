//! One proof for one challenge. However it ends, short of a 500 or a 503, it gives one event.

use notahuman_common::{Error, Result, http::Call, limits::Limit};
use notahuman_protocol::{
    Code, Status, Timestamp,
    event::{Kind, Outcome},
    token::{DOMAIN_CLAIM, ExtraClaims, with_signature},
    verification::{Method, Subject, Verification},
};
use notahuman_registry::CachedSite;

use crate::{
    Challenges, Claimant, EventContext, Record,
    record::{Grant, TokenParts},
    signing_keys::Ring,
    store::{MAX_ATTEMPTS, Transition},
};

/// Why a proof does not win, and what that does to its challenge. Unless it says otherwise, it is a failed attempt.
pub struct Rejection {
    pub error: Error,
    transition: Transition<'static>,
}

impl Rejection {
    /// For what is not the prover's fault, such as a limit. It costs the challenge none of its attempts.
    pub fn not_counted(error: impl Into<Error>) -> Self {
        Self { error: error.into(), transition: Transition::None }
    }

    /// Adds a member to the error's details.
    pub fn with(self, name: &str, detail: &str) -> Self {
        Self { error: self.error.0.with(name, detail).into(), ..self }
    }
}

impl<E: Into<Error>> From<E> for Rejection {
    fn from(error: E) -> Self {
        Self { error: error.into(), transition: Transition::FailedAttempt }
    }
}

pub struct ProofAttempt<'a> {
    challenges: &'a Challenges,
    call: &'a Call,
    pub record: Record,
    pub claimant: Claimant,
}

impl<'a> ProofAttempt<'a> {
    pub async fn begin(
        challenges: &'a Challenges,
        call: &'a Call,
        unverified_id: &str,
        method: Method,
    ) -> Result<Self> {
        let id = unverified_id.parse().map_err(|_| Code::ChallengeNotFound)?;
        // A registration activates its key before any script has decided.
        let record = challenges.store.read_to_decide(id, |record| record.site_key().is_some());
        let record = record.await?.ok_or(Code::ChallengeNotFound)?;
        Ok(Self { challenges, call, record, claimant: Claimant::unknown(method, call.network.tenant()) })
    }

    /// Saves judging a proof that cannot win. Redis checks again when it decides.
    pub fn check_open(&self) -> Result<(), Rejection> {
        let code = match self.record.status(Timestamp::now()) {
            Status::Pending if self.record.attempts < MAX_ATTEMPTS => return Ok(()),
            Status::Pending => return Err(Rejection::not_counted(Code::RateLimited)),
            Status::Verified => Code::ChallengeConsumed,
            Status::Rejected => Code::ChallengeNotPending,
            Status::Expired => Code::ChallengeExpired,
        };
        Err(Rejection { error: code.into(), transition: Transition::AlreadyClosed })
    }

    /// Applies the site's policy to the claimant, which has been authenticated, and then the limits and its quota.
    pub async fn admit(&self, site: &CachedSite) -> Result<(), Rejection> {
        let (challenges, claimant) = (self.challenges, &self.claimant);
        let quota = challenges.check_policy(site, self.record.mode(), claimant, &self.record.terms.action)?;
        let event = self.event(None, Timestamp::now());
        challenges.charge_proof(site, claimant, &event, quota.as_ref()).await.map_err(Rejection::not_counted)
    }

    /// Gives the challenge to the claimant, unless another proof has come first.
    pub async fn accept(self, ring: &Ring) -> Result<Verification> {
        let now = Timestamp::now();
        let agent = self.claimant.agent.clone().ok_or(Code::AgentUnknown)?;
        let mut grant = Grant {
            extra_claims: self.extra_claims(&agent, now),
            agent,
            key_id: self.claimant.key_id.clone(),
            method: self.claimant.method,
            verified_at: now,
            token: None,
            salt: rand::random(),
            thumbprint: self.claimant.thumbprint.clone(),
        };
        let token = self.sign_token(&mut grant, ring);
        // The token leaves this function only if the grant is the one that Redis keeps.
        self.settle(None, Transition::Grant(&grant), now).await?;
        Ok(self.record.verification(&grant, token))
    }

    /// Records the rejection, and gives the error to answer with.
    pub async fn refuse(self, Rejection { error, transition }: Rejection) -> Error {
        if error.code().is_server_failure() {
            return error;
        }
        self.settle(Some(error.code()), transition, Timestamp::now()).await.err().unwrap_or(error)
    }

    /// Closes the challenge as rejected.
    pub async fn reject_challenge(self, reason: Code) -> Result<()> {
        self.settle(Some(reason), Transition::Reject, Timestamp::now()).await
    }

    fn extra_claims(&self, agent: &Subject, now: Timestamp) -> ExtraClaims {
        // An operator has domains proven only once the upgrade is over.
        let has_proven_domain = self.claimant.key_id.is_some() && agent.domain.is_some();
        if self.challenges.may_have_older_replicas(now) && !has_proven_domain {
            return ExtraClaims::new();
        }
        ExtraClaims::from([(DOMAIN_CLAIM.to_owned(), agent.domain.clone().into())])
    }

    /// `None` for a registration, which earns no token.
    fn sign_token(&self, grant: &mut Grant, ring: &Ring) -> Option<String> {
        let ttl = self.challenges.token_ttl;
        let claims = self.record.claims(&self.challenges.issuer, grant, ttl)?;
        let signer = ring.signer(grant.verified_at);
        let input = claims.signing_input(&signer.kid, &grant.extra_claims);
        let signature = signer.key.sign(&input).to_bytes();
        grant.token = Some(TokenParts { kid: signer.kid.clone(), ttl, signature: signature.to_vec() });
        Some(with_signature(input, &signature))
    }

    async fn settle(&self, failure_reason: Option<Code>, transition: Transition<'_>, now: Timestamp) -> Result<()> {
        let payer = if failure_reason.is_none() { &self.claimant.tenant } else { &self.call.network.tenant() };
        let proofs_a_minute = self.challenges.limits.max(Limit::VerifyChallenge);
        self.challenges.store.settle(self.event(failure_reason, now), payer, transition, proofs_a_minute).await
    }

    fn event(&self, failure_reason: Option<Code>, now: Timestamp) -> Outcome {
        let Record { id, terms, .. } = &self.record;
        let context = EventContext {
            kind: Kind::Proof,
            challenge_id: id,
            site_id: self.record.site_id(),
            mode: self.record.mode(),
            origin: &terms.origin,
            action: &terms.action,
            intent: terms.intent.as_deref(),
            request_id: self.call.request_id(),
        };
        self.claimant.event(&context, failure_reason, now)
    }
}
