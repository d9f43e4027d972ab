//! What a trust says, and the checks on it.

use std::{collections::BTreeMap, str::FromStr};

use notahuman_protocol::{Code, Invalid, Refusal, parse_field};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use url::Url;
use utoipa::ToSchema;

use super::KeySet;

const MAX_TEXT_BYTES: usize = 500;
const MAX_CLAIMS: usize = 10;
const MAX_JWKS_BYTES: usize = 8000;

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewTrust {
    /// The tokens' `iss`, such as `https://token.actions.githubusercontent.com`.
    pub issuer: String,
    /// The tokens' `sub`: exact, or a prefix of at least two segments that ends in `:*` or `/*`.
    pub subject: String,
    /// Up to 10 more claims that a token must have, with their exact values.
    pub claims: Option<BTreeMap<String, Value>>,
    /// The issuer's public keys. Without them, they come from its OpenID discovery.
    #[schema(value_type = Option<KeySet>)]
    pub jwks: Option<Value>,
}

/// Which tokens a trust accepts.
#[derive(Debug, PartialEq, Serialize, ToSchema, sqlx::FromRow)]
#[schema(as = TrustConditions)]
pub struct Conditions {
    pub issuer: String,
    #[schema(value_type = String)]
    pub subject: SubjectPattern,
    #[sqlx(json)]
    pub claims: BTreeMap<String, String>,
    /// Null if the keys come from the issuer's OpenID discovery.
    #[sqlx(json(nullable))]
    pub jwks: Option<KeySet>,
}

#[derive(Debug, PartialEq, Serialize, sqlx::Type)]
#[sqlx(transparent)]
pub struct SubjectPattern(String);

impl NewTrust {
    pub fn check(self) -> Result<Conditions, Refusal> {
        let issuer = line(&self.issuer).map_err(invalid("issuer"))?;
        if self.jwks.is_none() && web_address(issuer).is_none() {
            let why = "expected a URL that starts with https:// and has no query, or else the issuer's keys in `jwks`";
            return Err(Code::ValidationFailed.at("issuer", why));
        }
        Ok(Conditions {
            issuer: normalise_issuer(issuer),
            subject: parse_field("subject", &self.subject)?,
            claims: claims(self.claims.unwrap_or_default()).map_err(invalid("claims"))?,
            jwks: self.jwks.as_ref().map(key_set).transpose().map_err(invalid("jwks"))?,
        })
    }
}

fn invalid(path: &str) -> impl Fn(Invalid) -> Refusal {
    move |why| Code::ValidationFailed.at(path, why)
}

/// The text without the space around it, if it is one short line.
pub(super) fn line(text: &str) -> Result<&str, Invalid> {
    match text.trim() {
        "" => Err(Invalid::new("must not be empty")),
        text if text.len() > MAX_TEXT_BYTES => Err(Invalid::new("must have at most 500 bytes")),
        text if text.contains(char::is_control) => Err(Invalid::new("must not have control characters")),
        text => Ok(text),
    }
}

fn web_address(issuer: &str) -> Option<Url> {
    let url = Url::parse(issuer).ok().filter(|url| matches!(url.scheme(), "https" | "http"))?;
    let has_more = url.query().or(url.fragment()).or(url.password()).is_some() || !url.username().is_empty();
    (!has_more).then_some(url)
}

/// The form in which issuers are compared: a URL's host has no case, and a trailing slash does not count.
pub fn normalise_issuer(issuer: &str) -> String {
    web_address(issuer).map_or_else(|| issuer.to_owned(), |url| url.as_str().trim_end_matches('/').to_owned())
}

/// A claim's value as text, since platforms disagree on whether `true` and `7` are strings.
pub(super) fn claim_text(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Bool(_) | Value::Number(_) => Some(value.to_string()),
        _ => None,
    }
}

fn claims(given: BTreeMap<String, Value>) -> Result<BTreeMap<String, String>, Invalid> {
    if given.len() > MAX_CLAIMS {
        return Err(Invalid::new("must have at most 10 members"));
    }
    let claim = |(name, value): (&String, &Value)| {
        let value = claim_text(value).ok_or(Invalid::new("each value must be a string, a number or a boolean"))?;
        let checked =
            |text| line(text).map(str::to_owned).map_err(|why| Invalid::new(format!("each name and value {why}")));
        Ok((checked(name)?, checked(&value)?))
    };
    given.iter().map(claim).collect()
}

fn key_set(given: &Value) -> Result<KeySet, Invalid> {
    let keys = KeySet::parse(given)?;
    if keys.bytes() > MAX_JWKS_BYTES { Err(Invalid::new("its keys must take at most 8,000 bytes")) } else { Ok(keys) }
}

impl FromStr for SubjectPattern {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let text = line(text)?;
        let prefix = text.strip_suffix('*').filter(|prefix| prefix.ends_with([':', '/']));
        if prefix.unwrap_or(text).contains('*') {
            return Err(Invalid::new("`*` may only be the end, after `:` or `/`"));
        }
        if prefix.is_some_and(|prefix| prefix.split([':', '/']).filter(|segment| !segment.is_empty()).count() < 2) {
            return Err(Invalid::new("that would trust all of the platform's users; name yours, as in `repo:acme/*`"));
        }
        Ok(Self(text.to_owned()))
    }
}

impl SubjectPattern {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn covers(&self, subject: &str) -> bool {
        self.0.strip_suffix('*').map_or(subject == self.0, |prefix| subject.starts_with(prefix))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_prefix_names_two_segments_and_ends_with_one() {
        for refused in ["", "*", ":*", "repo:*", "repo::*", "spiffe://*", "repo:acme*", "repo:*/shop:*", "repo:a/*:b"] {
            assert!(refused.parse::<SubjectPattern>().is_err(), "{refused}");
        }
        let covers = |pattern: &str, subject| pattern.parse::<SubjectPattern>().unwrap().covers(subject);
        assert!(covers(" repo:acme/* ", "repo:acme/shop:ref:refs/heads/main"));
        assert!(!covers("repo:acme/*", "repo:acme-fans/shop:ref:refs/heads/main"));
        assert!(covers("1234", "1234") && !covers("1234", "12345"));
    }
}
