//! Whether an issuer that a stranger has named is on the internet, and not on the agent's own network.

use notahuman_protocol::{Origin, address::is_public};

/// The connection is not tied to this lookup, and need not be: a host inside has no certificate for a stranger's name.
/// A name that is unknown here passes, as only a proxy can then reach it.
pub(crate) async fn is_public_https(origin: &Origin) -> bool {
    if origin.scheme() != "https" || origin.is_loopback() {
        return false;
    }
    let found = tokio::net::lookup_host((origin.host().trim_matches(['[', ']']), 0)).await;
    found.into_iter().flatten().all(|address| is_public(address.ip()))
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
