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
    Challenges, Claimant, ProtectedAction, TokenRequest,
    packing::id_and_name,
    record::Grant,
    signing_keys::{Ring, SigningKey},
    spend::voids_token,
};

pub const PASS_PREFIX: &str = "nhp_";
/// In base64url.
const MAC_LENGTH: usize = 43;

/// Packed by position, so another layout needs another prefix. Its origin and action follow, which only introspection reads.
#[derive(Serialize, Deserialize)]
pub struct Pass {
    kid: String,
    pub issued_at: i64,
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

/// What a pass is for.
#[derive(Clone, Copy)]
pub struct PassScope<'a> {
    site: &'a CachedSite,
    site_key: &'a SiteKey,
    origin: &'a str,
    action: &'a str,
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
        // Before the token is spent on nothing.
        Pass::lifetime_at(site)?;
        let (origin, action) = expected.unzip();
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
        let Grant { agent, key_id, thumbprint, method, verified_at, .. } = record.grant.ok_or(Code::TokenInvalid)?;
        let claimant = Claimant { method, agent: Some(agent), key_id, thumbprint, tenant: caller.clone() };
        let scope = PassScope { site, site_key, origin: &record.terms.origin, action: &record.terms.action };
        Pass::issue(ring, scope, claimant, record.id, verified_at)
    }
}

impl Pass {
    /// For a claimant that has been admitted.
    pub fn issue(
        ring: &Ring,
        scope: PassScope<'_>,
        claimant: Claimant,
        challenge_id: ChallengeId,
        verified_at: Timestamp,
    ) -> Result<IssuedPass> {
        let (now, ttl, method) = (Timestamp::now(), Self::lifetime_at(scope.site)?, claimant.method);
        let (signer, holder) = (ring.signer(now), Holder::of(claimant).ok_or(Code::TokenInvalid)?);
        let pass =
            Self { kid: signer.kid.clone(), issued_at: now.seconds(), ttl, holder, method, challenge_id, verified_at };
        let packed = postcard::to_vec(&(&pass, scope.origin, scope.action)).expect("a pass is plain data");
        let claims = [PASS_PREFIX, &base64url(packed)].concat();
        let mac = scope.mac(signer, &claims);
        Ok(IssuedPass { pass: claims + &mac, expires_at: pass.expires_at(scope.site) })
    }

    /// The origin and the action that a pass says it is for, for a caller that has only the pass.
    pub fn unverified_scope(unverified: &str) -> Option<(Origin, String)> {
        let (_, origin, action): (Self, _, _) = postcard::from_bytes(&split(unverified)?.packed).ok()?;
        Some((origin, action))
    }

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
        let genuine = || {
            let Parts { claims, packed, mac } = split(unverified)?;
            let pass: Self = postcard::from_bytes(&packed).ok()?;
            is_same(&protected.pass_scope().mac(ring.find(&pass.kid)?, claims), mac).then_some(pass)
        };
        let why = "The pass was changed, is for another site, origin or action, or its signing key is revoked. Get a new one.";
        let pass = genuine().ok_or_else(|| Code::TokenInvalid.because(why))?;
        if now >= pass.expires_at(&protected.site) {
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
    fn of(Claimant { agent, key_id, thumbprint, method, .. }: Claimant) -> Option<Self> {
        let agent = agent?;
        Some(match key_id {
            Some(key_id) => Self::Registered { agent_id: agent.id, key_id },
            None if method == Method::Simulated => Self::Simulated(agent),
            None => Self::Directory { url: agent.id.parse().ok()?, thumbprint: thumbprint? },
        })
    }
}

impl ProtectedAction {
    pub fn pass_scope(&self) -> PassScope<'_> {
        PassScope { site: &self.site, site_key: &self.site_key, origin: self.origin.as_str(), action: &self.action }
    }
}

impl PassScope<'_> {
    /// None of the lines has a line break.
    fn mac(&self, signer: &SigningKey, claims: &str) -> String {
        signer
            .key
            .mac(self.site.salt.as_bytes(), &[self.site_key.as_str(), self.origin, self.action, claims].join("\n"))
    }
}

struct Parts<'a> {
    claims: &'a str,
    /// The same, decoded.
    packed: Vec<u8>,
    mac: &'a str,
}

fn split(pass: &str) -> Option<Parts<'_>> {
    let (claims, mac) = pass.split_at_checked(pass.len().checked_sub(MAC_LENGTH)?)?;
    Some(Parts { claims, packed: any_base64(claims.strip_prefix(PASS_PREFIX)?)?, mac })
}
