//! A pass stands for one proof over many requests. Nothing is stored: it is its claims, and a MAC over those and over
//! what it is for.

use notahuman_common::{Error, Result, fair::Tenant};
use notahuman_protocol::{
    Code, Mode, Origin, Timestamp,
    directory::DirectoryUrl,
    id::{ChallengeId, KeyId, SiteKey},
    key::{any_base64, base64url},
    secret::is_same,
    verification::{Method, Subject},
};
use notahuman_registry::CachedSite;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{
    Challenges, ProtectedAction, TokenRequest,
    packing::id_and_name,
    record::Grant,
    signing_keys::{Ring, SigningKey},
    spend::voids_token,
};

pub const PASS_PREFIX: &str = "nhp_";
/// In base64url.
const MAC_LENGTH: usize = 43;

/// Packed by position, so another layout needs another prefix.
#[derive(Serialize, Deserialize)]
pub struct Pass {
    kid: String,
    issued_at: i64,
    ttl: u32,
    pub holder: Holder,
    pub method: Method,
    pub challenge_id: ChallengeId,
    pub verified_at: Timestamp,
}

/// Whose it is, and the key whose standing it shares.
#[derive(Serialize, Deserialize)]
pub enum Holder {
    Registered { agent_id: String, key_id: KeyId },
    Directory { url: DirectoryUrl, thumbprint: String },
    Simulated(#[serde(with = "id_and_name")] Subject),
}

#[derive(Serialize, ToSchema)]
pub struct IssuedPass {
    /// Opaque. It starts with `nhp_`.
    pub pass: String,
    pub expires_at: Timestamp,
}

/// A token that is offered for a pass.
pub struct PassRequest<'a> {
    pub token: &'a str,
    pub site: &'a CachedSite,
    pub site_key: &'a SiteKey,
    /// The origin and the action that the token must be for, if any.
    pub expected: Option<(&'a Origin, &'a str)>,
    pub request_id: &'a str,
    pub caller: &'a Tenant,
}

impl Challenges {
    /// Spends the token.
    pub async fn buy_pass(&self, ring: &Ring, request: PassRequest<'_>) -> Result<IssuedPass> {
        let PassRequest { token, site, site_key, expected, request_id, caller } = request;
        let (ttl, (origin, action)) = (Pass::lifetime_at(site)?, expected.unzip());
        let spend = TokenRequest {
            token,
            site_keys: [Some(site_key), None],
            allow_test: site_key.mode() == Mode::Test,
            action,
            origin,
            allow_intent: false,
            consume: true,
            idempotency_key: None,
            request_id,
            caller,
        };
        let record = self.accept_token(ring, &spend).await?.record.ok_or(Code::TokenExpired)?;
        let (grant, now) = (record.grant.ok_or(Code::TokenInvalid)?, Timestamp::now());
        let signer = ring.signer(now);
        let pass = Pass {
            kid: signer.kid.clone(),
            issued_at: now.seconds(),
            ttl,
            method: grant.method,
            challenge_id: record.id,
            verified_at: grant.verified_at,
            holder: Holder::of(grant).ok_or(Code::TokenInvalid)?,
        };
        let claims = [PASS_PREFIX, &base64url(postcard::to_vec(&pass).expect("a pass is plain data"))].concat();
        let mac = mac(signer, site, [site_key.as_str(), &record.terms.origin, &record.terms.action, &claims]);
        Ok(IssuedPass { pass: claims + &mac, expires_at: pass.expires_at(site) })
    }
}

impl Pass {
    /// In seconds. It refuses if the site gives none.
    pub fn lifetime_at(site: &CachedSite) -> Result<u32> {
        match site.policy.pass_lifetime() {
            0 => Err(Self::not_taken()),
            ttl => Ok(ttl),
        }
    }

    pub fn not_taken() -> Error {
        let why = "This site takes no passes. Sign each request, or send a token with each.";
        Code::AgentNotAllowed.because(why).with("reason", "NO_PASSES").into()
    }

    /// The pass, if we made it for this very action and it is still in its time.
    pub fn open(unverified: &str, ring: &Ring, protected: &ProtectedAction, now: Timestamp) -> Result<Self> {
        let ProtectedAction { site, site_key, origin, action } = protected;
        let genuine = || {
            let (claims, its_mac) = unverified.split_at_checked(unverified.len().checked_sub(MAC_LENGTH)?)?;
            let pass: Self = postcard::from_bytes(&any_base64(claims.strip_prefix(PASS_PREFIX)?)?).ok()?;
            let expected = mac(ring.find(&pass.kid)?, site, [site_key.as_str(), origin.as_str(), action, claims]);
            is_same(&expected, its_mac).then_some(pass)
        };
        let why = "The pass was changed, is for another site, origin or action, or its signing key is revoked. Get a new one.";
        let pass = genuine().ok_or_else(|| Code::TokenInvalid.because(why))?;
        if now >= pass.expires_at(site) {
            return Err(Code::TokenExpired.because("The pass has expired. Get a new one.").into());
        }
        Ok(pass)
    }

    /// A site that shortens its passes shortens those that it has given too.
    pub fn expires_at(&self, site: &CachedSite) -> Timestamp {
        Timestamp::from_seconds(self.issued_at + i64::from(self.ttl.min(site.policy.pass_lifetime())))
    }

    /// What would refuse the holder's proof today makes its pass invalid.
    pub fn voided_by(error: Error) -> Error {
        if error.code() == Code::RateLimited { error } else { voids_token(error) }
    }
}

impl Holder {
    fn of(Grant { agent, key_id, thumbprint, method, .. }: Grant) -> Option<Self> {
        Some(match key_id {
            Some(key_id) => Self::Registered { agent_id: agent.id, key_id },
            None if method == Method::Simulated => Self::Simulated(agent),
            None => Self::Directory { url: agent.id.parse().ok()?, thumbprint: thumbprint? },
        })
    }
}

/// `lines` are the site's key, the origin, the action and the claims, of which none has a line break.
fn mac(signer: &SigningKey, site: &CachedSite, lines: [&str; 4]) -> String {
    signer.key.mac(site.salt.as_bytes(), &lines.join("\n"))
}
