//! A token that this issuer made.

use jsonwebtoken::{Algorithm, DecodingKey, Validation};
use notahuman_common::{Result, fair::Tenant};
use notahuman_protocol::{
    Code, Status, Timestamp,
    id::SiteId,
    secret::is_same,
    token::Claims,
    verification::{CheckedToken, Circumstances, Subject, SubjectType},
};
use notahuman_registry::Registry;

use crate::{Challenges, Claimant, Record, signing_keys::Ring};

pub struct GenuineToken {
    pub claims: Claims,
    /// `None` for an expired token whose record is gone.
    pub record: Option<Record>,
}

impl GenuineToken {
    /// Matching the record proves more than the signature does, which is checked only to tell one refusal from another.
    pub async fn recognise(
        challenges: &Challenges,
        ring: &Ring,
        token: &str,
        is_spend: bool,
        now: Timestamp,
    ) -> Result<Self> {
        let unverified = Claims::unverified(token).ok_or(Code::TokenInvalid)?;
        let is_unspent = |record: &Record| record.grant.is_some() && record.spent_by.is_none();
        let record = match is_spend {
            true => challenges.store.read_to_decide(unverified.jti.clone(), is_unspent).await?,
            false => challenges.store.read(unverified.jti.clone(), false).await?,
        };
        if let Some((claims, issued)) = record.as_ref().and_then(|record| record.token(&challenges.issuer))
            && is_same(&issued, token)
        {
            return Ok(Self { claims, record });
        }
        let is_over = now.seconds() >= unverified.exp || record.is_some_and(|record| record.stale);
        if is_over && unverified.iss == challenges.issuer.as_str() && is_signed_by(ring, token).is_some() {
            return Ok(Self { claims: unverified, record: None });
        }
        Err(Code::TokenInvalid.into())
    }

    pub fn check_signing_key(&self, ring: &Ring) -> Result<()> {
        let parts = self.record.as_ref().and_then(|record| record.grant.as_ref()?.token.as_ref());
        if parts.is_some_and(|parts| ring.is_revoked(&parts.kid)) {
            let why = "The key that signed this token is revoked. Have the agent verify again.";
            return Err(Code::TokenInvalid.because(why).into());
        }
        Ok(())
    }

    pub fn check_unexpired(&self, now: Timestamp) -> Result<&Record> {
        let record = self.record.as_ref().filter(|record| !record.stale && now.seconds() < self.claims.exp);
        Ok(record.ok_or(Code::TokenExpired)?)
    }

    /// Saves a trip to Redis, which checks again when it decides.
    pub fn check_unspent(&self) -> Result<()> {
        if self.spent_by().is_some() { Err(Code::TokenAlreadyUsed.into()) } else { Ok(()) }
    }

    pub fn spent_by(&self) -> Option<&[u8]> {
        self.record.as_ref()?.spent_by.as_deref()
    }

    pub async fn site_id(&self, registry: &Registry) -> Result<Option<SiteId>> {
        Ok(match &self.record {
            Some(record) => record.site_id().cloned(),
            None => registry.site(&self.claims.aud).await?.map(|site| site.id.clone()),
        })
    }

    /// Its agent, with `tenant` paying for the event.
    pub fn claimant(&self, tenant: Tenant) -> Claimant {
        let Claims { sub, agent_name, agent_domain, .. } = &self.claims;
        let agent = Subject { id: sub.clone(), name: agent_name.clone(), domain: agent_domain.clone() };
        let key_id = self.record.as_ref().and_then(|record| record.grant.as_ref()?.key_id.clone());
        Claimant { method: self.claims.method, agent: Some(agent), key_id, thumbprint: None, tenant }
    }

    pub fn into_answer(self, consumed: bool) -> CheckedToken {
        let claims = self.claims;
        CheckedToken {
            verified: true,
            status: Status::Verified,
            subject_type: SubjectType::Agent,
            mode: claims.mode,
            site_key: claims.aud,
            agent: Subject { id: claims.sub, name: claims.agent_name, domain: claims.agent_domain },
            verification: Circumstances {
                method: claims.method,
                verified_at: Timestamp::from_seconds(claims.iat),
                challenge_id: claims.jti,
                origin: claims.origin,
                action: claims.action,
                intent: claims.intent,
            },
            consumed,
            expires_at: Timestamp::from_seconds(claims.exp),
        }
    }
}

fn is_signed_by(ring: &Ring, token: &str) -> Option<()> {
    let key = ring.find(&jsonwebtoken::decode_header(token).ok()?.kid?)?;
    let mut signature_only = Validation::new(Algorithm::EdDSA);
    (signature_only.validate_exp, signature_only.validate_aud) = (false, false);
    let key = DecodingKey::from_ed_components(&key.key.public().encode()).ok()?;
    jsonwebtoken::decode::<Claims>(token, &key, &signature_only).ok().map(drop)
}
