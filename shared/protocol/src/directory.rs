//! Key directories: where an agent with no account publishes its keys.

use std::{ops::Range, str::FromStr};

use percent_encoding::percent_decode_str;
use serde::Deserialize;
use serde_json::{Value, json};
use url::Url;

use crate::{
    Invalid, Origin,
    checked::checked_string,
    id::AgentId,
    key::{PrivateKey, PublicKey, any_base64},
    origin::host_of,
    verification::Subject,
};

pub const WELL_KNOWN_PATH: &str = "/.well-known/http-message-signatures-directory";
pub const MEDIA_TYPE: &str = "application/http-message-signatures-directory+json";

checked_string! {
    /// An origin, which stands for its well-known directory, or the URL of a key set.
    ///
    /// It is in normal form, so that a deny rule cannot be dodged by another spelling. That form is also what is fetched.
    DirectoryUrl
}

impl DirectoryUrl {
    /// Where `issuer` lists a published agent's keys. It is the agent's id at every other issuer.
    pub fn published(issuer: &Origin, agent: &AgentId) -> Self {
        Self([issuer.as_str(), "/a/", agent.as_str()].concat())
    }

    /// Where the keys are fetched from.
    pub fn location(&self) -> Url {
        let mut url = Url::parse(&self.0).expect("parsed before");
        if url.path() == "/" {
            url.set_path(WELL_KNOWN_PATH);
        }
        url
    }

    pub fn is_well_known(&self) -> bool {
        self.origin().len() == self.0.len()
    }

    pub fn host(&self) -> &str {
        host_of(self.origin())
    }

    fn origin(&self) -> &str {
        self.0.match_indices('/').nth(2).map_or(&self.0, |(path_at, _)| &self.0[..path_at])
    }

    /// The agent that the directory's keys speak for. Only the well-known one speaks for its whole host.
    pub fn subject(&self) -> Subject {
        Subject {
            id: self.0.clone(),
            name: self.0.split_once("://").unwrap_or_default().1.to_owned(),
            domain: self.is_well_known().then(|| self.host().to_owned()),
        }
    }
}

impl FromStr for DirectoryUrl {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "https" | "http"));
        let url = url.ok_or(Invalid::new("a key directory is named by an https:// URL"))?;
        if url.query().is_some() || url.fragment().is_some() || !url.username().is_empty() || url.password().is_some() {
            return Err(Invalid::new("a key directory's URL has no query, fragment or credentials"));
        }
        let (origin, path) = (url.as_str().parse::<Origin>()?, normal_path(url.path()));
        let id = format!("{origin}{}", if path.eq_ignore_ascii_case(WELL_KNOWN_PATH) { "" } else { &path });
        if id.len() > 256 {
            return Err(Invalid::new("a key directory's URL has at most 256 characters"));
        }
        Ok(Self(id))
    }
}

/// The path without empty segments, and with escapes as RFC 3986 section 6.2.2 has them. It is never longer than before.
fn normal_path(path: &str) -> String {
    let segments = path.split('/').filter(|segment| !segment.is_empty());
    segments.map(|segment| format!("/{}", normal_escapes(segment).unwrap_or_else(|| segment.to_owned()))).collect()
}

/// `None` if a `%` begins no escape, as decoding what follows it could then make one.
fn normal_escapes(segment: &str) -> Option<String> {
    let mut parts = segment.split('%');
    let mut normal = parts.next()?.to_owned();
    for part in parts {
        let escape = format!("%{}", part.get(..2)?.to_ascii_uppercase());
        match percent_decode_str(&escape).collect::<Vec<_>>()[..] {
            [byte] if byte.is_ascii_alphanumeric() || b"-._~".contains(&byte) => normal.push(byte.into()),
            [_] => normal.push_str(&escape),
            _ => return None,
        }
        normal.push_str(&part[2..]);
    }
    Some(normal)
}

/// The Ed25519 keys of a directory. Keys of other types are passed over.
#[derive(Debug)]
pub struct Directory(Vec<ListedKey>);

#[derive(Debug)]
struct ListedKey {
    key: PublicKey,
    thumbprint: String,
    kid: Option<String>,
    /// The seconds in which it is good, or why it never is.
    validity: Result<Range<i64>, &'static str>,
}

impl Directory {
    /// Reads a JWK set, or one bare JWK.
    pub fn parse(body: &[u8]) -> Result<Self, Invalid> {
        let body = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body);
        let document: Value = serde_json::from_slice(body).map_err(|_| Invalid::new("it is not JSON"))?;
        let jwks = match &document["keys"] {
            Value::Array(keys) => keys.as_slice(),
            bare if bare["kty"].is_string() => std::slice::from_ref(bare),
            _ if document["kty"].is_string() => std::slice::from_ref(&document),
            _ => return Err(Invalid::new("it has no `keys` list")),
        };
        let leaked: Vec<_> = jwks.iter().chain([&document]).flat_map(leaked_by).flatten().collect();
        let listed = jwks.iter().filter_map(|jwk| {
            let key = PublicKey::from_jwk(&json!({ "kty": jwk["kty"], "crv": jwk["crv"], "x": jwk["x"] })).ok()?;
            let is_leaked = leaked.contains(&key);
            Some(ListedKey {
                key,
                thumbprint: key.thumbprint(),
                kid: jwk["kid"].as_str().map(str::to_owned),
                validity: if is_leaked {
                    Err("shows this key's private half, so anyone can sign with it")
                } else {
                    validity(jwk)
                },
            })
        });
        Ok(Self(listed.collect()))
    }

    /// The key with this thumbprint, or failing that this `kid`, if it is within its dates.
    pub fn find(&self, keyid: &str, now: i64) -> Result<PublicKey, Invalid> {
        let by_thumbprint = self.0.iter().filter(|listed| listed.thumbprint == keyid);
        let by_kid = self.0.iter().filter(|listed| listed.kid.as_deref() == Some(keyid));
        let named: Vec<_> =
            if by_thumbprint.clone().next().is_some() { by_thumbprint.collect() } else { by_kid.collect() };
        let is_current = |listed: &&&ListedKey| listed.validity.as_ref().is_ok_and(|validity| validity.contains(&now));
        named.iter().find(is_current).map(|listed| listed.key).ok_or_else(|| {
            Invalid::new(match named.first().map(|listed| &listed.validity) {
                None => "has no Ed25519 key with this thumbprint or `kid`",
                Some(Ok(_)) => "lists this key, but it is outside its `nbf` and `exp`",
                Some(Err(why)) => why,
            })
        })
    }

    /// Roughly the bytes of memory held.
    pub fn weight(&self) -> usize {
        self.0.iter().map(|listed| size_of::<ListedKey>() + 48 + listed.kid.as_ref().map_or(0, String::len)).sum()
    }
}

/// The keys that a JWK with a `d` gives away: the one that it says it is, and the one that it is.
fn leaked_by(jwk: &Value) -> [Option<PublicKey>; 2] {
    if jwk["d"].is_null() {
        return [None, None];
    }
    let stated = jwk["x"].as_str().and_then(any_base64).and_then(|x| PublicKey::from_bytes(&x).ok());
    [stated, PrivateKey::deserialize(&jwk["d"]).ok().map(|key| key.public())]
}

fn validity(jwk: &Value) -> Result<Range<i64>, &'static str> {
    // Deployed directories give dates in seconds or in milliseconds. As seconds, 1e11 would be the year 5138.
    let seconds = |name, default| match &jwk[name] {
        Value::Null => Some(default),
        date => date.as_f64().map(|date| if date >= 1e11 { date / 1000.0 } else { date } as i64),
    };
    let dates = seconds("nbf", i64::MIN).zip(seconds("exp", i64::MAX));
    dates.map(|(start, end)| start..end).ok_or("lists this key with an `nbf` or `exp` that is not a number of seconds")
}
