//! A challenge's record, and the answers that are built from it.
//!
//! The stored fields of [`Terms`] and [`Grant`] must never change: [`crate::packing`] says how to add one.

use std::time::Duration;

use notahuman_common::Result;
use notahuman_protocol::{
    Mode, Origin, Status, Timestamp,
    challenge::{Challenge, Nonce, Purpose, challenge_url, verify_url},
    id::{ChallengeId, KeyId, SiteId, SiteKey},
    token::{Claims, DOMAIN_CLAIM, ExtraClaims, with_signature},
    verification::{Circumstances, Method, Subject, SubjectType, Verification},
};
use serde::{Deserialize, Serialize};

use crate::packing::{Additions, id_and_name, pack, unpack};

/// What a challenge asks, fixed when it is made.
#[derive(Debug, Serialize, Deserialize)]
pub struct Terms {
    /// `None` for a registration, whose intent is the key's id.
    pub site: Option<(SiteId, SiteKey)>,
    pub origin: String,
    pub action: String,
    pub intent: Option<String>,
    pub nonce: Nonce,
    pub created_at: i64,
    pub ttl: u32,
}

/// What the winning proof earned.
#[derive(Debug, Serialize, Deserialize)]
pub struct Grant {
    /// Its domain is stored among the extra claims.
    #[serde(with = "id_and_name")]
    pub agent: Subject,
    /// `None` unless the key is in the registry.
    pub key_id: Option<KeyId>,
    pub method: Method,
    pub verified_at: Timestamp,
    pub token: Option<TokenParts>,
    /// Tells two copies of one proof apart, even in the same millisecond.
    pub salt: [u8; 6],
    /// Stored as additions, so that every replica rebuilds the token with them, whether or not it knows their meaning.
    #[serde(skip)]
    pub extra_claims: ExtraClaims,
    /// Of a directory's key, for a pass. It is a field of the record by itself, as it is no claim.
    #[serde(skip)]
    pub thumbprint: Option<String>,
}

/// What rebuilds the token from the rest of the record.
#[derive(Debug, Serialize, Deserialize)]
pub struct TokenParts {
    pub kid: String,
    pub ttl: u32,
    pub signature: Vec<u8>,
}

impl Terms {
    pub fn new(
        site: Option<(SiteId, SiteKey)>,
        origin: Origin,
        action: String,
        intent: Option<String>,
        ttl: u32,
    ) -> Self {
        Self {
            site,
            origin: origin.into(),
            action,
            intent,
            nonce: Nonce::random(),
            created_at: Timestamp::now().seconds(),
            ttl,
        }
    }

    pub(crate) fn pack(&self) -> Vec<u8> {
        pack(self, &Additions::new())
    }
}

#[derive(Debug)]
pub struct Record {
    pub id: ChallengeId,
    pub terms: Terms,
    pub grant: Option<Grant>,
    pub spent_by: Option<Vec<u8>>,
    pub attempts: u32,
    rejected: bool,
    /// From another Redis history, so nothing in it can be relied on to be the latest.
    pub stale: bool,
}

/// The fields that make a [`Record`], in the order of [`Fields`].
pub(crate) const FIELDS: [&str; 7] = ["h", "c", "g", "u", "a", "r", "k"];
pub(crate) type Fields =
    (Option<String>, Option<Vec<u8>>, Option<Vec<u8>>, Option<Vec<u8>>, Option<u32>, Option<u8>, Option<String>);

impl Grant {
    pub(crate) fn pack(&self) -> Vec<u8> {
        pack(self, &self.extra_claims)
    }

    fn unpack(bytes: &[u8], thumbprint: Option<String>) -> Result<Self> {
        let (mut grant, extra_claims) = unpack::<Self>(bytes)?;
        grant.agent.domain = extra_claims.get(DOMAIN_CLAIM).and_then(|domain| domain.as_str()).map(str::to_owned);
        Ok(Self { extra_claims, thumbprint, ..grant })
    }
}

impl Record {
    pub(crate) fn new(id: ChallengeId, terms: Terms) -> Self {
        Self { id, terms, grant: None, spent_by: None, attempts: 0, rejected: false, stale: false }
    }

    /// `history` is Redis's present one.
    pub(crate) fn unpack(id: ChallengeId, fields: Fields, history: &str) -> Result<Option<Self>> {
        let (Some(made_in), Some(terms), grant, spent_by, attempts, rejected, thumbprint) = fields else {
            return Ok(None);
        };
        Ok(Some(Self {
            id,
            terms: unpack(&terms)?.0,
            grant: grant.map(|grant| Grant::unpack(&grant, thumbprint)).transpose()?,
            spent_by,
            attempts: attempts.unwrap_or(0),
            rejected: rejected.is_some(),
            stale: made_in != history,
        }))
    }

    pub fn expires_at(&self) -> i64 {
        self.terms.created_at + i64::from(self.terms.ttl)
    }

    pub fn site_id(&self) -> Option<&SiteId> {
        self.terms.site.as_ref().map(|(id, _)| id)
    }

    pub fn site_key(&self) -> Option<&SiteKey> {
        self.terms.site.as_ref().map(|(_, key)| key)
    }

    pub fn mode(&self) -> Mode {
        self.site_key().map_or(Mode::Live, SiteKey::mode)
    }

    pub fn status(&self, now: Timestamp) -> Status {
        match self {
            Self { stale: true, .. } => Status::Expired,
            Self { grant: Some(_), .. } => Status::Verified,
            Self { rejected: true, .. } => Status::Rejected,
            _ if now.seconds() >= self.expires_at() => Status::Expired,
            _ => Status::Pending,
        }
    }

    /// How long the challenge can still be proven, or its token spent.
    pub fn time_left(&self, now: Timestamp) -> Option<Duration> {
        let end = match (self.status(now), &self.grant) {
            (Status::Pending, _) => self.expires_at(),
            (Status::Verified, Some(grant)) if self.spent_by.is_none() => {
                grant.verified_at.seconds() + i64::from(grant.token.as_ref()?.ttl)
            }
            _ => return None,
        };
        u64::try_from(end * 1000 - now.millis()).ok().filter(|left| *left > 0).map(Duration::from_millis)
    }

    pub fn challenge(&self, issuer: &Origin, now: Timestamp) -> Challenge {
        let result = self.grant.as_ref().filter(|_| !self.stale).map(|grant| {
            let usable = |(claims, _): &(Claims, _)| self.spent_by.is_none() && now.seconds() < claims.exp;
            self.verification(grant, self.token(issuer).filter(usable).map(|(_, token)| token))
        });
        Challenge {
            challenge_id: self.id.clone(),
            status: self.status(now),
            purpose: if self.terms.site.is_some() { Purpose::Verification } else { Purpose::Registration },
            mode: self.mode(),
            issuer: issuer.as_str().to_owned(),
            site_key: self.site_key().cloned(),
            origin: self.terms.origin.clone(),
            action: self.terms.action.clone(),
            intent: self.terms.intent.clone(),
            nonce: self.terms.nonce.text(),
            created_at: self.terms.created_at,
            expires_at: self.expires_at(),
            challenge_url: challenge_url(issuer, &self.id),
            verify_url: verify_url(issuer),
            result,
            refusal: None,
        }
    }

    /// The claims of a token that lives `ttl` seconds; `None` for a registration.
    pub fn claims(&self, issuer: &Origin, grant: &Grant, ttl: u32) -> Option<Claims> {
        Some(Claims {
            aud: self.site_key()?.clone(),
            iss: issuer.as_str().to_owned(),
            sub: grant.agent.id.clone(),
            jti: self.id.clone(),
            iat: grant.verified_at.seconds(),
            exp: grant.verified_at.seconds() + i64::from(ttl),
            mode: self.mode(),
            method: grant.method,
            origin: self.terms.origin.clone(),
            action: self.terms.action.clone(),
            intent: self.terms.intent.clone(),
            agent_name: grant.agent.name.clone(),
            agent_domain: grant.agent.domain.clone(),
        })
    }

    /// The token that was issued, whatever has become of it.
    pub fn token(&self, issuer: &Origin) -> Option<(Claims, String)> {
        let grant = self.grant.as_ref()?;
        let parts = grant.token.as_ref()?;
        let claims = self.claims(issuer, grant, parts.ttl)?;
        let token = with_signature(claims.signing_input(&parts.kid, &grant.extra_claims), &parts.signature);
        Some((claims, token))
    }

    pub fn verification(&self, grant: &Grant, token: Option<String>) -> Verification {
        let expiry = |parts: &TokenParts| Timestamp::from_seconds(grant.verified_at.seconds() + i64::from(parts.ttl));
        Verification {
            verified: true,
            status: Status::Verified,
            subject_type: SubjectType::Agent,
            mode: self.mode(),
            agent: grant.agent.clone(),
            verification: Circumstances {
                method: grant.method,
                verified_at: grant.verified_at,
                challenge_id: self.id.clone(),
                origin: self.terms.origin.clone(),
                action: self.terms.action.clone(),
                intent: self.terms.intent.clone(),
            },
            token,
            expires_at: grant.token.as_ref().map(expiry),
        }
    }
}
