//! What must hold of each parser for any input. The property tests and the fuzzer both call these.

use std::{fmt::Display, net::IpAddr, str::FromStr};

use http::{HeaderMap, HeaderName, HeaderValue};
use notahuman_protocol::{
    Origin,
    directory::{Directory, DirectoryUrl},
    domain::{Domain, DomainPattern},
    httpsig::{BotSignature, Message},
    key::{PrivateKey, PublicKey, base64url},
    oauth::{Assertion, MAX_LIFETIME, resource_path},
    origin::OriginPattern,
    token::Claims,
};

use crate::{Network, parse_cidr};

/// What parses has a normal form, which parses to itself.
pub fn normal_form<T: FromStr + Display + PartialEq + std::fmt::Debug>(text: &str) -> Option<T> {
    let parsed = text.parse::<T>().ok()?;
    assert_eq!(parsed.to_string().parse().ok().as_ref(), Some(&parsed), "from {text:?}");
    Some(parsed)
}

pub fn keys(text: &str) {
    if let Ok(key) = PublicKey::from_text(text) {
        assert_eq!(PublicKey::from_text(&key.encode()).ok(), Some(key));
    }
    if let Ok(directory) = Directory::parse(text.as_bytes()) {
        // Longer than a thumbprint, and than any `kid` in the document.
        assert!(directory.find(&"k".repeat(text.len() + 44), 0).is_err());
    }
}

pub fn origins(text: &str) {
    if let Some(origin) = normal_form::<Origin>(text) {
        assert!(
            origin.as_str().bytes().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || b":/._-[]".contains(&c))
        );
        assert!(origin.as_str().parse::<OriginPattern>().unwrap().covers(origin.as_str()));
    }
    if let Some(pattern) = normal_form::<OriginPattern>(text).filter(|pattern| pattern.wildcard_domain().is_some()) {
        let covers = |with| {
            pattern.as_str().replace("*.", with).parse().is_ok_and(|origin: Origin| pattern.covers(origin.as_str()))
        };
        assert!(covers("a.") && !covers("") && !covers("a"), "{pattern}");
    }
    if let Some(directory) = normal_form::<DirectoryUrl>(text) {
        assert!(directory.location().query().is_none() && directory.as_str().len() <= 256);
    }
    if let Some(domain) = normal_form::<Domain>(text) {
        assert!(domain.as_str().bytes().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || b"._-".contains(&c)));
        assert!(domain.as_str().parse::<DomainPattern>().unwrap().covers(domain.as_str()));
    }
    if let Some(pattern) = normal_form::<DomainPattern>(text).filter(|pattern| pattern.as_str().starts_with('*')) {
        let covers = |with| pattern.covers(&pattern.as_str().replace("*.", with));
        assert!(covers("a.") && !covers("") && !covers("a"), "{pattern}");
    }
    // It goes in a quoted string, and must read back as itself.
    let path = resource_path(text);
    assert!(!path.contains(['"', '\\', '?', '#', ' ']) && resource_path(path) == path);
}

/// The lines of `text` are `Signature-Input`, `Signature`, `Signature-Agent`, `Content-Digest` and the query.
pub fn signatures(text: &str) {
    static KEY: std::sync::LazyLock<PublicKey> = std::sync::LazyLock::new(|| PrivateKey::random().public());
    let names = ["signature-input", "signature", "signature-agent", "content-digest"].map(HeaderName::from_static);
    let fields = names.into_iter().zip(text.lines());
    let headers: HeaderMap =
        fields.filter_map(|(name, line)| Some((name, HeaderValue::from_bytes(line.as_bytes()).ok()?))).collect();
    let (origin, target) =
        ("verify.example".parse().unwrap(), format!("/?{}", text.lines().nth(4).unwrap_or_default()));
    let message = Message { method: "POST", origin: &origin, target: &target, headers: &headers };
    if let Ok(signature) = BotSignature::parse(&message, None) {
        // No value can add a line of its own to the base.
        assert!(signature.base.split('\n').all(|line| line.starts_with('"')));
        assert_eq!(signature.base.matches("\n\"@signature-params\": ").count(), 1);
        assert!(signature.check_time(0).is_err() || signature.created.abs() <= 300);
        assert!(signature.directory(&message).is_err() || signature.covers("signature-agent"));
        assert!(signature.verify(&KEY, &message, b"").is_err());
    }
}

/// `text` is tried as a token, and as the claims inside one.
pub fn tokens(text: &str) {
    for token in [text.to_owned(), format!("e30.{}.", base64url(text))] {
        if let Some(claims) = Claims::unverified(&token) {
            let rebuilt = claims.signing_input("kid", &Default::default());
            let token = notahuman_protocol::token::with_signature(rebuilt.clone(), &[]);
            assert_eq!(Claims::unverified(&token).unwrap().signing_input("kid", &Default::default()), rebuilt);
        }
    }
}

/// `text` is tried as an OAuth client's assertion, and its two lines as the header and the claims of one.
pub fn assertions(text: &str) {
    const AUDIENCE: &str = "https://verify.example/oauth/site";
    static KEY: std::sync::LazyLock<PublicKey> = std::sync::LazyLock::new(|| PrivateKey::random().public());
    let (header, claims) = text.split_once('\n').unwrap_or_default();
    for jwt in [text.to_owned(), [header.as_bytes(), claims.as_bytes(), &[1; 64]].map(base64url).join(".")] {
        if let Ok(assertion) = Assertion::parse(&jwt, AUDIENCE) {
            assert!(Assertion::parse(&jwt, "https://verify.example/oauth/other").is_err());
            // The replay guard remembers it for long enough only if this holds.
            assert!(assertion.check_unexpired(assertion.starts_at + MAX_LIFETIME).is_err());
            assert!(assertion.starts_at.checked_mul(1000).is_some() && !assertion.jti.is_empty());
            assert!(!assertion.is_signed_by(&KEY));
        }
    }
}

/// `text` is what a client sent as `X-Forwarded-For`.
pub fn forwarded(text: &str) {
    let [proxy, client] = ["10.0.0.1", "192.0.2.7"].map(|address| address.parse::<IpAddr>().unwrap());
    let network = |peer, header: String| {
        let headers = HeaderMap::from_iter([(HeaderName::from_static("x-forwarded-for"), header.try_into().ok()?)]);
        Some(Network::of(peer, &headers, &[parse_cidr("10.0.0.0/8").unwrap()]).address())
    };
    // Whatever it claims, the address that the proxy appends is the one that counts.
    assert!(network(proxy, format!("{text}, {client}, 10.1.1.1")).is_none_or(|address| address == client));
    assert!(network(client, text.to_owned()).is_none_or(|address| address == client));
    assert!(network(proxy, text.to_owned()).is_none_or(|address| address == address.to_canonical()));
}
