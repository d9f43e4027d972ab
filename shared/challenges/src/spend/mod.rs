//! Checking a token, and spending it once: the protocol's steps, in its order.

mod genuine;

pub(crate) use genuine::GenuineToken;
use notahuman_common::{Error, Result, fair::Tenant, limits::Limit};
use notahuman_protocol::{
    Code, Mode, Origin, Timestamp,
    event::Kind,
    id::{SiteId, SiteKey},
    secret::sha256,
    token::Claims,
    verification::CheckedToken,
};

use crate::{Challenges, Claimant, EventContext, signing_keys::Ring};

/// A token, with what its holder expects of it.
pub struct TokenRequest<'a> {
    pub token: &'a str,
    /// The token must be for every one of these.
    pub site_keys: [Option<&'a SiteKey>; 2],
    pub allow_test: bool,
    pub action: Option<&'a str>,
    pub origin: Option<&'a Origin>,
    /// A token with an intent is for that one operation, so it cannot buy a pass.
    pub allow_intent: bool,
    pub consume: bool,
    pub idempotency_key: Option<&'a str>,
    pub request_id: &'a str,
    /// Who presents it, and pays for a refusal's event.
    pub caller: &'a Tenant,
}

/// Tells one spend from another, and a retry from both.
type Spender = [u8; 16];

impl Challenges {
    pub async fn check_token(&self, ring: &Ring, request: TokenRequest<'_>) -> Result<CheckedToken> {
        Ok(self.accept_token(ring, &request).await?.into_answer(request.consume))
    }

    pub(crate) async fn accept_token(&self, ring: &Ring, request: &TokenRequest<'_>) -> Result<GenuineToken> {
        let (now, spender) = (Timestamp::now(), request.spender());
        let mut token = GenuineToken::recognise(self, ring, request.token.trim(), request.consume, now).await?;
        if request.consume && token.spent_by() == Some(&spender) {
            request.check_expectations(&token.claims)?;
            return Ok(token);
        }

        let verdict = match self.judge_token(ring, &mut token, request, now).await {
            Err(failure) if failure.code().is_server_failure() => return Err(failure),
            verdict => verdict,
        };
        let site_id = token.site_id(&self.registry).await?;
        let charge = self.charge_site(&token.claims, site_id.as_ref(), verdict.is_ok(), request.consume);
        let record = || self.record_spend(&token, site_id.as_ref(), request, &verdict, &spender);
        match (request.consume, &verdict) {
            // The count cannot refuse it, so the two share a trip to Redis.
            (true, Ok(_)) => tokio::join!(charge, record()).1?,
            (true, Err(_)) => {
                charge.await?;
                record().await?;
            }
            (false, _) => charge.await?,
        }
        verdict.map(|_| token)
    }

    /// Gives the tenant who pays for a good token's event.
    async fn judge_token(
        &self,
        ring: &Ring,
        token: &mut GenuineToken,
        request: &TokenRequest<'_>,
        now: Timestamp,
    ) -> Result<Tenant> {
        token.check_signing_key(ring)?;
        let record = token.check_unexpired(now)?;
        request.check_expectations(&token.claims)?;
        let claimant = self.check_standing(record).await.map_err(voids_token)?;
        token.check_unspent()?;
        let Some(Claimant { agent: Some(agent), tenant, .. }) = claimant else { return Ok(request.caller.clone()) };
        // Sites grant rights to a domain, so the answer has none that was lost since the proof.
        token.claims.agent_domain = agent.domain;
        Ok(tenant)
    }

    /// The site's limit spares a good token's spend and first check, since anyone who holds a token can use it up.
    async fn charge_site(&self, claims: &Claims, site: Option<&SiteId>, is_good: bool, is_spend: bool) -> Result<()> {
        let count = |limit, subject| self.limits.by_id(limit, subject, claims.mode);
        let is_spared = is_good && (is_spend || count(Limit::TokensSpare, claims.jti.as_str()).await.is_ok());
        match count(Limit::TokensSite, site.map_or(claims.aud.as_str(), SiteId::as_str)).await {
            Err(error) if error.code() == Code::RateLimited && is_spared => Ok(()),
            counted => counted,
        }
    }

    /// Spends a good token, unless another spend has come first. Either way, it queues one event.
    async fn record_spend(
        &self,
        token: &GenuineToken,
        site_id: Option<&SiteId>,
        request: &TokenRequest<'_>,
        verdict: &Result<Tenant>,
        spender: &Spender,
    ) -> Result<()> {
        let (claims, claimant) = (&token.claims, token.claimant(verdict.as_ref().unwrap_or(request.caller).clone()));
        let context = EventContext {
            kind: Kind::Token,
            challenge_id: &claims.jti,
            site_id,
            mode: claims.mode,
            origin: &claims.origin,
            action: &claims.action,
            intent: claims.intent.as_deref(),
            request_id: request.request_id,
        };
        let event = claimant.event(&context, verdict.as_ref().err().map(Error::code), Timestamp::now());
        if verdict.is_err() {
            self.limits.by_bytes(Limit::RefusalsTenant, request.caller, event.bytes()).await?;
        }
        self.store.spend(event, &claimant.tenant, spender).await
    }
}

/// What would refuse the proof today makes its token invalid.
pub(crate) fn voids_token(error: Error) -> Error {
    if error.code().is_server_failure() {
        error
    } else {
        Code::TokenInvalid.with("reason", error.code().as_str()).into()
    }
}

impl TokenRequest<'_> {
    fn spender(&self) -> Spender {
        let hash: [u8; 32] = self.idempotency_key.map_or_else(rand::random, sha256);
        *hash.first_chunk().expect("a hash is longer")
    }

    fn check_expectations(&self, claims: &Claims) -> Result<()> {
        if self.site_keys.iter().flatten().any(|key| **key != claims.aud) {
            return Err(Code::TokenSiteMismatch.into());
        }
        if claims.mode == Mode::Test && !self.allow_test {
            return Err(Code::TokenTestMode.into());
        }
        if self.action.is_some_and(|action| action != claims.action)
            || self.origin.is_some_and(|origin| origin.as_str() != claims.origin)
        {
            return Err(Code::TokenContextMismatch
                .with("action", &*claims.action)
                .with("origin", &*claims.origin)
                .into());
        }
        if claims.intent.is_some() && !self.allow_intent {
            let why = "A token with an `intent` is for that one operation, and buys no pass. Get one without.";
            return Err(Code::TokenContextMismatch.because(why).into());
        }
        Ok(())
    }
}
