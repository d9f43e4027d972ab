//! Key directories: where an agent with no account publishes its keys.

use std::str::FromStr;

use serde_json::Value;
use url::Url;

use crate::{Invalid, checked::checked_string, key::PublicKey, verification::Subject};

pub const WELL_KNOWN_PATH: &str = "/.well-known/http-message-signatures-directory";

checked_string! {
    /// An origin, which stands for its well-known directory, or the URL of a key set.
    DirectoryUrl
}

impl DirectoryUrl {
    /// Where the keys are fetched from.
    pub fn location(&self) -> Url {
        let mut url = Url::parse(&self.0).expect("parsed before");
        if url.path() == "/" {
            url.set_path(WELL_KNOWN_PATH);
        }
        url
    }

    /// The agent that the directory's keys speak for.
    pub fn subject(&self) -> Subject {
        Subject { id: self.0.clone(), name: self.0.split_once("://").unwrap_or_default().1.to_owned() }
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
        // One spelling for each host, so that a deny rule cannot be dodged with a trailing dot.
        let origin = url.as_str().parse::<crate::Origin>()?;
        let id = format!("{origin}{}", if url.path() == "/" { "" } else { url.path() });
        if id.len() > 256 {
            return Err(Invalid::new("a key directory's URL has at most 256 characters"));
        }
        Ok(Self(id))
    }
}

/// The Ed25519 keys of a directory. Keys of other types are passed over.
#[derive(Debug)]
pub struct Directory(Vec<ListedKey>);

#[derive(Debug)]
struct ListedKey {
    key: PublicKey,
    thumbprint: String,
    kid: Option<String>,
    not_before: Option<i64>,
    expires: Option<i64>,
}

impl Directory {
    /// Reads a JWK set, or one bare JWK.
    pub fn parse(body: &[u8]) -> Result<Self, Invalid> {
        let document: Value = serde_json::from_slice(body).map_err(|_| Invalid::new("it is not JSON"))?;
        let jwks = match &document["keys"] {
            Value::Array(keys) => keys.as_slice(),
            bare if bare["kty"].is_string() => std::slice::from_ref(bare),
            _ if document["kty"].is_string() => std::slice::from_ref(&document),
            _ => return Err(Invalid::new("it has no `keys` list")),
        };
        let listed = jwks.iter().filter_map(|jwk| {
            let key = PublicKey::from_jwk(jwk).ok()?;
            Some(ListedKey {
                key,
                thumbprint: key.thumbprint(),
                kid: jwk["kid"].as_str().map(str::to_owned),
                not_before: seconds(&jwk["nbf"]),
                expires: seconds(&jwk["exp"]),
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
        let current = named.iter().find(|listed| {
            listed.not_before.is_none_or(|start| start <= now) && listed.expires.is_none_or(|end| now < end)
        });
        match current {
            Some(listed) => Ok(listed.key),
            None if named.is_empty() => Err(Invalid::new("has no Ed25519 key with this thumbprint or `kid`")),
            None => Err(Invalid::new("lists this key, but it is outside its `nbf` and `exp`")),
        }
    }

    /// Roughly the bytes of memory held.
    pub fn weight(&self) -> usize {
        self.0.iter().map(|listed| size_of::<ListedKey>() + 48 + listed.kid.as_ref().map_or(0, String::len)).sum()
    }
}

/// Deployed directories give dates in seconds or in milliseconds. As seconds, 1e11 would be the year 5138.
fn seconds(date: &Value) -> Option<i64> {
    date.as_f64().map(|date| if date >= 1e11 { date / 1000.0 } else { date } as i64)
}
