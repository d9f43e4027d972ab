//! Whether an issuer that a stranger has named is on the internet, and not on the agent's own network.

use std::net::IpAddr;

use notahuman_protocol::Origin;

/// The connection is not tied to this lookup, and need not be: a host inside has no certificate for a stranger's name.
/// A name that is unknown here passes, as only a proxy can then reach it.
pub(crate) async fn is_public_https(origin: &Origin) -> bool {
    if origin.scheme() != "https" || origin.is_loopback() {
        return false;
    }
    let found = tokio::net::lookup_host((origin.host().trim_matches(['[', ']']), 0)).await;
    found.into_iter().flatten().all(|address| is_public(address.ip()))
}

fn is_public(address: IpAddr) -> bool {
    match address.to_canonical() {
        IpAddr::V4(address) => !matches!(
            address.octets(),
            [0 | 10 | 127 | 224.., ..]
                | [100, 64..=127, ..]
                | [169, 254, ..]
                | [172, 16..=31, ..]
                | [192, 168, ..]
                | [192, 0, 0, _]
                | [198, 18 | 19, ..]
        ),
        IpAddr::V6(address) => match (address.segments(), address.octets()) {
            // NAT64: a gateway connects to the IPv4 address inside.
            ([0x64, 0xff9b, 0, 0, 0, 0, ..], [.., a, b, c, d]) => is_public([a, b, c, d].into()),
            ([first, ..], _) => first >> 13 == 1,
        },
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The SDKs are held to the same list. A literal address is judged with no lookup and no connection.
    #[tokio::test]
    async fn only_public_https_passes() {
        let cases: std::collections::BTreeMap<Origin, bool> =
            serde_json::from_str(include_str!("../../../tests/vectors/issuers.json")).unwrap();
        for (origin, is_public) in cases {
            assert_eq!(is_public_https(&origin).await, is_public, "{origin}");
        }
    }
}
