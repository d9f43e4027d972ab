//! Checking an ID token, as section 3.1.3.7 of OpenID Connect Core says.

use jsonwebtoken::{AlgorithmFamily, DecodingKey, Validation, errors::ErrorKind, jwk::Jwk};
use notahuman_protocol::secret::is_same;
use serde::Deserialize;
use serde_json::Value;

/// What the provider says of someone, in the token or at its UserInfo endpoint.
#[derive(Deserialize)]
pub(crate) struct Claims {
    pub sub: String,
    pub email: Option<String>,
    #[serde(default)]
    pub email_verified: Value,
    pub name: Option<String>,
    nonce: Option<String>,
    #[serde(default)]
    aud: Value,
    azp: Option<String>,
}

impl Claims {
    /// Some providers write the boolean as a string.
    pub fn is_verified(&self) -> bool {
        self.email_verified == true || self.email_verified == "true"
    }
}

pub(super) struct Expected<'a> {
    pub issuer: &'a str,
    pub client_id: &'a str,
    pub nonce: &'a str,
}

/// An error completes "The provider's ID token …".
pub(super) fn check(token: &str, keys: &[Value], expected: &Expected) -> Result<Claims, &'static str> {
    const UNSIGNED: &str = "is not signed by one of its published keys";
    let header = jsonwebtoken::decode_header(token).map_err(|_| "cannot be read")?;
    let mut validation = Validation::new(header.alg);
    validation.set_issuer(&[expected.issuer]);
    validation.set_audience(&[expected.client_id]);
    validation.set_required_spec_claims(&["iss", "aud", "exp", "sub"]);
    validation.validate_nbf = true;

    // One by one, so that a key of a kind that we do not know spoils no other.
    let keys = keys.iter().filter_map(|key| Jwk::deserialize(key).ok());
    let named = keys.filter(|key| header.kid.is_none() || key.common.key_id == header.kid);
    let public =
        named.filter_map(|key| DecodingKey::from_jwk(&key).ok()).filter(|key| key.family() != AlgorithmFamily::Hmac);
    let mut verdicts = public.filter_map(|key| match jsonwebtoken::decode::<Claims>(token, &key, &validation) {
        Ok(token) => Some(Ok(token.claims)),
        Err(error) => match error.kind() {
            ErrorKind::InvalidAudience => Some(Err("is for another audience")),
            ErrorKind::InvalidIssuer => Some(Err("names another issuer")),
            ErrorKind::ExpiredSignature | ErrorKind::ImmatureSignature => Some(Err("has expired, or a clock is off")),
            ErrorKind::MissingRequiredClaim(_) | ErrorKind::Json(_) => Some(Err("lacks a claim")),
            _ => None,
        },
    });
    let claims = verdicts.next().ok_or(UNSIGNED)??;

    let is_ours = match &claims.azp {
        Some(party) => party == expected.client_id,
        None => claims.aud.as_array().is_none_or(|audiences| audiences.len() == 1),
    };
    if !is_ours {
        Err("is for another audience")
    } else if !claims.nonce.as_ref().is_some_and(|nonce| is_same(nonce, expected.nonce)) {
        Err("has the nonce of another sign-in")
    } else if !(1..=255).contains(&claims.sub.len()) || claims.sub.contains(char::is_control) {
        Err("has no usable subject")
    } else {
        Ok(claims)
    }
}
