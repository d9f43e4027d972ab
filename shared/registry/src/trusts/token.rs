//! A platform's token, and whether one of an agent's trusts accepts it.

use jsonwebtoken::Algorithm;
use notahuman_protocol::{Code, Origin, Refusal, Timestamp, key::any_base64};
use serde_json::Value;

use super::{
    Conditions, KeySet, Trust,
    input::{claim_text, line, normalise_issuer},
    key_set::PlatformKey,
};

/// How far ahead of ours a platform's clock may be, in seconds.
const CLOCK_SKEW: f64 = 60.0;
/// Bounds the work that one token causes. A `kid` leaves one key to try.
const MAX_KEYS_TRIED: usize = 4;

pub struct UnverifiedToken<'a> {
    /// As [`normalise_issuer`] gives it.
    pub issuer: String,
    pub(crate) subject: String,
    algorithm: Algorithm,
    kid: Option<String>,
    claims: Value,
    signed: &'a str,
    signature: &'a str,
}

fn refusal(reason: &str, message: impl Into<String>) -> Refusal {
    Code::WorkloadTokenInvalid.because(message.into()).with("reason", reason)
}

impl<'a> UnverifiedToken<'a> {
    pub fn read(text: &'a str) -> Result<Self, Refusal> {
        let malformed =
            |fault: &str| refusal("malformed", format!("The token {fault}. Send the platform's JWT as it is."));
        let object = |part| serde_json::from_slice(&any_base64(part)?).ok().filter(Value::is_object);
        let parts = || {
            let (signed, signature) = text.trim().rsplit_once('.')?;
            let (header, claims) = signed.split_once('.')?;
            Some((object(header)?, object(claims)?, signed, signature))
        };
        let (header, claims, signed, signature) = parts().ok_or_else(|| malformed("is not a signed JWT"))?;
        let algorithm = match header["alg"].as_str() {
            Some("RS256") => Algorithm::RS256,
            Some("ES256") => Algorithm::ES256,
            Some("EdDSA" | "Ed25519") => Algorithm::EdDSA,
            _ => return Err(refusal("algorithm", "The token's algorithm must be RS256, ES256 or EdDSA.")),
        };
        if header.get("crit").is_some() {
            return Err(malformed("has a critical extension"));
        }
        let claim = |name: &str| {
            let text = claims[name].as_str().filter(|text| line(text) == Ok(text));
            text.map(str::to_owned).ok_or_else(|| malformed(&format!("has no `{name}` of 1 to 500 printable bytes")))
        };
        let (issuer, subject) = (normalise_issuer(&claim("iss")?), claim("sub")?);
        if !claims["exp"].is_number() {
            return Err(malformed("has no `exp`, and one that never expires is not accepted"));
        }
        let kid = header["kid"].as_str().map(str::to_owned);
        Ok(Self { issuer, subject, algorithm, kid, claims, signed, signature })
    }

    /// What can be refused without the trusts.
    pub fn check_audience_and_time(&self, audience: &Origin, now: Timestamp) -> Result<(), Refusal> {
        if !self.values("aud").any(|given| normalise_issuer(&given) == audience.as_str()) {
            return Err(refusal("audience", format!("The token is for another audience. Ask for one for {audience}.")));
        }
        let (time, seconds) = (|name: &str| self.claims[name].as_f64(), now.seconds() as f64);
        let untimely = if time("exp").is_none_or(|end| end <= seconds) {
            refusal("expired", "The token has expired. Get a new one from the platform.")
        } else if time("nbf").is_some_and(|start| start > seconds + CLOCK_SKEW) {
            refusal("not_yet_valid", "The token is not valid yet. Check the platform's clock.")
        } else {
            return Ok(());
        };
        Err(untimely.with("server_time", now.seconds()))
    }

    /// Whether the set has the key that this token names.
    pub fn has_key_in(&self, set: &KeySet) -> bool {
        self.keys_in(set).next().is_some()
    }

    /// The trust that accepts the token, of those for its issuer. `discovered` has the keys of any that lists none.
    ///
    /// The signature is checked first, so that only the platform's own users learn anything of subjects and claims.
    pub fn accepted_by<'t>(&self, trusts: &'t [Trust], discovered: Option<&KeySet>) -> Result<&'t Trust, Refusal> {
        if trusts.is_empty() {
            let why = format!("The agent has no trust for the issuer {}. Check `agent_id`, or add one.", self.issuer);
            return Err(refusal("issuer", why));
        }
        let mut candidates = Vec::new();
        for trust in trusts {
            let keys = trust.conditions.jwks.as_ref().or(discovered).into_iter().flat_map(|set| self.keys_in(set));
            candidates.extend(keys.map(|key| (trust, key)));
        }
        if candidates.is_empty() {
            return Err(refusal(
                "key",
                "The issuer has no key with this token's `kid` and algorithm. If the trust lists its keys, they may be out of date.",
            ));
        }
        candidates.sort_by_cached_key(|(trust, _)| {
            (!trust.conditions.subject.covers(&self.subject), self.missing_claim(&trust.conditions).is_some())
        });
        let signer = candidates.iter().take(MAX_KEYS_TRIED).find(|(_, key)| key.verifies(self.signed, self.signature));
        let (trust, _) = signer.ok_or_else(|| refusal("signature", "The token's signature is not the issuer's."))?;
        if !trust.conditions.subject.covers(&self.subject) {
            return Err(refusal("subject", format!("The agent has no trust for the subject {}.", self.subject)));
        }
        match self.missing_claim(&trust.conditions) {
            Some(name) => Err(refusal("claims", format!("The token's claim `{name}` is not what the trust requires."))),
            None => Ok(trust),
        }
    }

    fn keys_in<'k>(&self, set: &'k KeySet) -> impl Iterator<Item = &'k PlatformKey> {
        let is_named = |key: &PlatformKey| self.kid.is_none() || key.kid.is_none() || key.kid == self.kid;
        set.keys.iter().filter(move |key| key.algorithm() == self.algorithm && is_named(key))
    }

    fn missing_claim<'c>(&self, conditions: &'c Conditions) -> Option<&'c String> {
        let missing = conditions.claims.iter().find(|(name, wanted)| !self.values(name).any(|given| given == **wanted));
        missing.map(|(name, _)| name)
    }

    /// A claim's value, or each one if it is a list.
    fn values(&self, name: &str) -> impl Iterator<Item = String> {
        let claim = &self.claims[name];
        claim.as_array().map_or(std::slice::from_ref(claim), Vec::as_slice).iter().filter_map(claim_text)
    }
}

#[cfg(test)]
mod tests {
    use notahuman_protocol::key::{PrivateKey, base64url};
    use proptest::{prelude::*, test_runner::RngSeed};
    use serde_json::json;

    use super::*;
    use crate::trusts::NewTrust;

    fn accepts(token: &str, key: &PrivateKey) -> bool {
        let jwks = Some(json!({ "keys": [key.public().jwk("one".to_owned())] }));
        let new = NewTrust { issuer: "ci".into(), subject: "repo:acme/*".into(), claims: None, jwks };
        let trusts = [Trust {
            id: String::new(),
            agent_id: "agent_nova_8f2a".parse().unwrap(),
            conditions: new.check().unwrap(),
            managed: false,
            live_keys: 0,
            created_at: Timestamp::now(),
            last_used_at: None,
        }];
        UnverifiedToken::read(token).is_ok_and(|token| token.accepted_by(&trusts, None).is_ok())
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn no_change_to_a_token_is_accepted(place: prop::sample::Index, other in "[!-~é]") {
            let key = PrivateKey::random();
            let parts = [json!({ "alg": "EdDSA", "kid": "one" }), json!({ "iss": "ci", "sub": "repo:acme/shop", "exp": 1 })];
            let signed = parts.map(|part| base64url(part.to_string())).join(".");
            let token = format!("{signed}.{}", base64url(key.sign(&signed).to_bytes()));
            let (mut changed, place) = (token.clone(), place.index(token.len()));
            changed.replace_range(place..=place, &other);
            prop_assert!(accepts(&token, &key));
            prop_assert_eq!(accepts(&changed, &key), changed == token);
        }
    }
}
