//! A site as an OAuth authorization server: its URLs, and the assertion (RFC 7523) by which a client proves itself.

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use serde_json::Value;

use crate::{
    Code, Origin, Refusal,
    id::SiteKey,
    key::{PublicKey, Signature},
    policy::SubjectId,
};

pub const ASSERTION_TYPE: &str = "urn:ietf:params:oauth:client-assertion-type:jwt-bearer";
/// Two names for Ed25519: RFC 8037's, and RFC 9864's.
pub const ALGORITHMS: [&str; 2] = ["EdDSA", "Ed25519"];
/// Of an assertion, in seconds.
pub const MAX_LIFETIME: i64 = 300;
pub const SERVER_METADATA_PATH: &str = "/.well-known/oauth-authorization-server";
pub const RESOURCE_METADATA_PATH: &str = "/.well-known/oauth-protected-resource";

#[derive(Clone, Copy)]
pub struct AuthorizationServer<'a> {
    pub issuer: &'a Origin,
    pub site_key: &'a SiteKey,
}

impl AuthorizationServer<'_> {
    /// Its issuer identifier, and so the audience of an assertion.
    pub fn url(&self) -> String {
        [self.issuer.as_str(), "/oauth/", self.site_key.as_str()].concat()
    }

    pub fn token_url(&self) -> String {
        self.url() + "/token"
    }

    pub fn introspection_url(&self) -> String {
        self.url() + "/introspect"
    }

    pub fn metadata_url(&self) -> String {
        format!("{}{SERVER_METADATA_PATH}/oauth/{}", self.issuer, self.site_key)
    }

    /// Where the resource that `target` asks for is described. A strict client takes only a description of the very
    /// URL that it called, so this ends in the target's path.
    pub fn resource_metadata_url(&self, origin: &Origin, target: &str) -> String {
        let (Self { issuer, site_key }, path) = (self, resource_path(target));
        format!("{issuer}{RESOURCE_METADATA_PATH}/{site_key}/{}/{}{path}", origin.scheme(), origin.authority())
    }
}

/// The path of `target`, or nothing for the root and for a path that would not stay as it is inside a quoted URL.
pub fn resource_path(target: &str) -> &str {
    let path = target.split('?').next().unwrap_or_default();
    let is_plain = |c: u8| c.is_ascii_alphanumeric() || b"/-._~%!$&'()*+,;=:@".contains(&c);
    let is_dots = |segment: &str| matches!(&*segment.to_ascii_lowercase().replace("%2e", "."), "." | "..");
    let is_fit = (2..=512).contains(&path.len()) && path.starts_with('/') && path.bytes().all(is_plain);
    if is_fit && !path.split('/').any(is_dots) { path } else { "" }
}

/// A well-formed client assertion that nothing has verified yet.
#[derive(Debug)]
pub struct Assertion<'a> {
    pub client: SubjectId,
    pub kid: Option<String>,
    pub jti: String,
    /// The first second in which it can pass.
    pub starts_at: i64,
    expires_at: i64,
    signing_input: &'a str,
    signature: Signature,
}

fn malformed(fault: impl std::fmt::Display) -> Refusal {
    Code::SignatureMalformed.because(format!("The client assertion {fault}."))
}

impl<'a> Assertion<'a> {
    /// Reads an assertion that is meant for `audience`.
    ///
    /// `jsonwebtoken` cannot: it does not know the name `Ed25519`, nor check a signature as strictly as our keys do.
    pub fn parse(text: &'a str, audience: &str) -> Result<Self, Refusal> {
        let not_a_jwt = || malformed("is not a signed JWT");
        let (signing_input, signature) = text.trim().rsplit_once('.').ok_or_else(not_a_jwt)?;
        let (header, claims) = signing_input.split_once('.').ok_or_else(not_a_jwt)?;
        let (header, claims) = object(header).zip(object(claims)).ok_or_else(not_a_jwt)?;
        if !header["alg"].as_str().is_some_and(|name| ALGORITHMS.contains(&name)) {
            return Err(malformed("has another `alg` than EdDSA or Ed25519. Sign it with the agent's Ed25519 key"));
        }
        if !header["crit"].is_null() {
            return Err(malformed("has a `crit` header, and no extension is supported"));
        }
        let signature = URL_SAFE_NO_PAD.decode(signature).ok().and_then(|bytes| Signature::from_slice(&bytes).ok());
        let signature = signature.ok_or_else(|| malformed("has no signature of 64 bytes"))?;
        // With a second audience, that one could use it here.
        let audiences = claims["aud"].as_array().map_or(std::slice::from_ref(&claims["aud"]), Vec::as_slice);
        if !matches!(audiences, [only] if only == audience) {
            return Err(malformed(format_args!("must have the `aud` {audience}, and no other")));
        }
        let client = |name| claims[name].as_str().and_then(|id| id.parse::<SubjectId>().ok());
        let client = client("sub").filter(|sub| client("iss").as_ref() == Some(sub)).ok_or_else(|| {
            malformed("must have the client id as both `iss` and `sub`: an agent's id, or its key directory's URL")
        })?;
        let jti = claims["jti"].as_str().filter(|jti| !jti.is_empty()).ok_or_else(|| malformed("has no `jti`"))?;
        let (starts_at, expires_at) = lifetime(&claims)?;
        let kid = header["kid"].as_str().map(str::to_owned);
        Ok(Self { client, kid, jti: jti.to_owned(), starts_at, expires_at, signing_input, signature })
    }

    pub fn check_unexpired(&self, now: i64) -> Result<(), Refusal> {
        if now < self.expires_at {
            return Ok(());
        }
        let why = "The client assertion's `exp` has passed. Check your clock, and sign a new one.";
        Err(Code::SignatureExpired.because(why).with("server_time", now))
    }

    pub fn is_signed_by(&self, key: &PublicKey) -> bool {
        key.verifies(self.signing_input, &self.signature)
    }
}

fn object(part: &str) -> Option<Value> {
    serde_json::from_slice(&URL_SAFE_NO_PAD.decode(part).ok()?).ok().filter(Value::is_object)
}

/// Its first second, and its `exp`. One that does not say when it begins has the longest life allowed.
fn lifetime(claims: &Value) -> Result<(i64, i64), Refusal> {
    let seconds = |name| match &claims[name] {
        Value::Null => Ok(None),
        time => match time.as_f64().filter(|time| (0.0..1e11).contains(time)) {
            Some(time) => Ok(Some(time as i64)),
            None => Err(malformed(format_args!("has an `{name}` that is not in Unix seconds"))),
        },
    };
    let expires_at = seconds("exp")?.ok_or_else(|| malformed("has no `exp`"))?;
    let starts_at = seconds("iat")?.max(seconds("nbf")?).unwrap_or(expires_at - MAX_LIFETIME);
    if !(1..=MAX_LIFETIME).contains(&(expires_at - starts_at)) {
        return Err(malformed("must have its `exp` at most five minutes after its `iat`"));
    }
    Ok((starts_at, expires_at))
}
