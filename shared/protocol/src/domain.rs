//! Domain names, taken as people type them and kept in ASCII.

use std::str::FromStr;

use url::Host;

use crate::{Invalid, Origin, checked::checked_string};

const EXPECTED: &str = "expected a domain such as acme.example";

checked_string! {
    /// A domain name in lower case. It is always punycode, so one that only looks like another does not here.
    Domain
}

impl FromStr for Domain {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let host = bare_host(text)?;
        match Host::parse(&host) {
            Ok(Host::Domain(_)) if host.contains('.') => Ok(Self(host)),
            _ => Err(Invalid::new(EXPECTED)),
        }
    }
}

checked_string! {
    /// A domain, or `*.acme.example` for every subdomain and not the domain itself.
    DomainPattern
}

impl DomainPattern {
    /// `domain` is in normal form.
    pub fn covers(&self, domain: &str) -> bool {
        self.0.strip_prefix('*').map_or(self.0 == domain, |suffix| domain.ends_with(suffix))
    }
}

impl FromStr for DomainPattern {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let pattern = match text.trim().strip_prefix("*.") {
            Some(parent) => parent.parse::<Domain>().ok().map(|parent| format!("*.{parent}")),
            // A key directory's host is its domain, and may be an address or this machine.
            None => bare_host(text).ok().filter(|host| host.contains(['.', ':']) || host == "localhost"),
        };
        pattern.map(Self).ok_or(Invalid::new("expected a domain such as acme.example, or *.acme.example"))
    }
}

/// The host that `text` names, perhaps as a pasted address. A port or a path would seem to narrow it, so is refused.
fn bare_host(text: &str) -> Result<String, Invalid> {
    let text = text.trim().trim_end_matches('/');
    let origin: Origin = text.parse().map_err(|_| Invalid::new(EXPECTED))?;
    let has_more = text.split_once("://").map_or(text, |(_, rest)| rest).contains(['/', '\\', '?', '#']);
    if has_more || origin.authority() != origin.host() {
        return Err(Invalid::new("expected a domain alone, with no port or path"));
    }
    Ok(origin.host().to_owned())
}
