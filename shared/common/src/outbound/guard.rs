//! Where a stranger's URL may lead. These rules are pure: they make no connection.

use notahuman_protocol::address::is_public;
use url::{Host, Url};

/// All that can be judged before the name is resolved. A literal address never reaches the resolver.
pub fn check_url(url: &Url) -> Result<(), &'static str> {
    match url.host() {
        _ if url.scheme() != "https" || url.port().is_some() => Err("it must be served over HTTPS on port 443"),
        Some(Host::Domain(_)) => Ok(()),
        Some(Host::Ipv4(address)) if is_public(address.into()) => Ok(()),
        Some(Host::Ipv6(address)) if is_public(address.into()) => Ok(()),
        _ => Err("its address is not public"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn urls_are_judged_however_their_address_is_spelled() {
        let check = |url| check_url(&Url::parse(url).unwrap());
        let refused =
            "http://agent.example https://agent.example:8443 https://127.1 https://2130706433 https://0x7f.0.0.1
            https://0177.0.0.1 https://[::ffff:a9fe:a9fe] https://[::1]";
        for url in refused.split_whitespace() {
            assert!(check(url).is_err(), "{url}");
        }
        for url in ["https://agent.example", "https://agent.example:443/keys", "https://1.1.1.1"] {
            assert_eq!(check(url), Ok(()), "{url}");
        }
    }
}
