//! Web origins, taken as people type them and kept in the form that browsers send.

use std::str::FromStr;

use url::{Host, Position, Url};

use crate::{Invalid, checked::checked_string};

checked_string! {
    /// A scheme, host and port, such as `https://example.com`.
    Origin
}

impl Origin {
    /// Parses an `Origin` header, which unlike typed input must name its scheme: `null` is no host.
    pub fn from_header(value: &str) -> Option<Self> {
        value.contains("://").then(|| value.parse().ok()).flatten()
    }

    pub fn scheme(&self) -> &str {
        self.0.split_once("://").unwrap_or_default().0
    }

    /// The host, and the port unless it is the scheme's own.
    pub fn authority(&self) -> &str {
        self.0.split_once("://").unwrap_or_default().1
    }

    pub fn host(&self) -> &str {
        host_of(&self.0)
    }

    pub fn port(&self) -> u16 {
        let given = self.authority()[self.host().len()..].strip_prefix(':').and_then(|port| port.parse().ok());
        given.unwrap_or(if self.scheme() == "https" { 443 } else { 80 })
    }

    pub fn is_loopback(&self) -> bool {
        Url::parse(&self.0).is_ok_and(|url| is_local(&url))
    }
}

/// The host of an origin that is in normal form.
pub fn host_of(origin: &str) -> &str {
    let authority = origin.split_once("://").unwrap_or_default().1;
    authority.rsplit_once(':').filter(|(_, port)| !port.ends_with(']')).map_or(authority, |(host, _)| host)
}

impl FromStr for Origin {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let invalid = || Invalid::new("expected an origin such as https://example.com");
        let text = text.trim();
        let has_scheme = text.split_once("://").is_some_and(|(scheme, _)| !scheme.contains(['/', '?', '#']));
        let with_scheme = |scheme| Url::parse(&format!("{scheme}{text}")).map_err(|_| invalid());
        let mut url = with_scheme(if has_scheme { "" } else { "https://" })?;
        if !has_scheme && is_mistyped(text, &url) {
            return Err(invalid());
        }
        if !has_scheme && is_local(&url) {
            url = with_scheme("http://")?;
        }
        if !matches!(url.scheme(), "http" | "https") || !url.username().is_empty() || url.password().is_some() {
            return Err(invalid());
        }
        let host = url.host_str().ok_or_else(invalid)?;
        let host = host.strip_suffix('.').unwrap_or(host);
        let is_label = |label: &str| {
            !label.is_empty() && label.bytes().all(|c| c.is_ascii_alphanumeric() || c == b'-' || c == b'_')
        };
        if url.domain().is_some() && (host.len() > 253 || !host.split('.').all(is_label)) {
            return Err(invalid());
        }
        Ok(Self([url.scheme(), "://", host, &url[Position::AfterHost..Position::AfterPort]].concat()))
    }
}

/// Whether putting a scheme before `text` made a host of something else: a misspelt scheme, as in `https//x.com` and
/// `https:/x.com`, or a bare number, which the URL parser takes for an address.
fn is_mistyped(text: &str, url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain("http" | "https")) => true,
        Some(Host::Domain(name)) => {
            let is_before_slashes = url.path().starts_with("//") || text.contains(":/");
            is_before_slashes && !name.contains('.') && !is_local(url)
        }
        Some(Host::Ipv4(address)) => !text.starts_with(&address.to_string()),
        _ => false,
    }
}

fn is_local(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name == "localhost" || name.ends_with(".localhost"),
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    }
}

checked_string! {
    /// An origin, or `*.example.com` for every subdomain and not the apex.
    OriginPattern
}

impl OriginPattern {
    /// `origin` is in normal form.
    pub fn covers(&self, origin: &str) -> bool {
        match self.0.split_once('*') {
            Some((scheme, rest)) => origin.strip_prefix(scheme).is_some_and(|host| host.ends_with(rest)),
            None => self.0 == origin,
        }
    }

    /// Whether it is a wildcard over a public suffix, where strangers own the names.
    pub fn covers_strangers(&self) -> bool {
        // A made-up subdomain is then its own registrable domain, or none.
        let is_shared =
            |domain: &str| psl::domain_str(&format!("any.{domain}")).is_none_or(|owned| owned.len() > domain.len());
        self.wildcard_domain().is_some_and(is_shared)
    }

    /// The domain whose subdomains a wildcard covers.
    pub fn wildcard_domain(&self) -> Option<&str> {
        host_of(&self.0).strip_prefix("*.")
    }
}

impl FromStr for OriginPattern {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        match text.trim().split_once("*.") {
            // A stand-in label lets the URL parser judge the rest, and makes it refuse a wildcard over an address.
            Some((scheme, rest)) if scheme.is_empty() || scheme.ends_with("://") => {
                let origin: Origin = format!("{scheme}any.{rest}").parse()?;
                match origin.0.split_once("://any.") {
                    Some((scheme, rest)) => Ok(Self(format!("{scheme}://*.{rest}"))),
                    None => Err(Invalid::new("expected a wildcard such as *.example.com")),
                }
            }
            _ => text.parse().map(|origin: Origin| Self(origin.0)),
        }
    }
}
