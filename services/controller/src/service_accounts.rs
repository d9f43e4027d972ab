//! The trust by which the pods of a service account become an agent.

use kube::Client;
use notahuman_protocol::Code;
use notahuman_registry::trusts::{Conditions, NewTrust};
use serde_json::Value;

use crate::failure::{Failure, Result};

/// It lists the cluster's keys, which few clusters publish outside. Kubernetes lets every service account read them.
pub async fn trust(kube: &Client, namespace: &str, name: &str) -> Result<Conditions> {
    let subject = subject(namespace, name)?;
    let configuration = read(kube, "/.well-known/openid-configuration").await?;
    let issuer = configuration["issuer"].as_str().unwrap_or_default().to_owned();
    let jwks = Some(read(kube, "/openid/v1/jwks").await?);
    NewTrust { issuer, subject, claims: None, jwks }.check().map_err(|refusal| undiscoverable(refusal.message))
}

/// Only a plain name, so that a resource cannot trust more than one account of its own namespace.
fn subject(namespace: &str, name: &str) -> Result<String> {
    let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || "-.".contains(c);
    if name.is_empty() || !name.chars().all(is_plain) {
        return Err(Code::ValidationFailed.at("serviceAccountName", "expected a name of a-z, 0-9, `-` and `.`").into());
    }
    Ok(format!("system:serviceaccount:{namespace}:{name}"))
}

async fn read(kube: &Client, path: &str) -> Result<Value> {
    let request = http::Request::get(path).body(Vec::new()).map_err(undiscoverable)?;
    kube.request(request).await.map_err(|error| undiscoverable(format!("{path}: {}", Failure::from(error).message)))
}

fn undiscoverable(why: impl std::fmt::Display) -> Failure {
    Failure::new("ClusterKeysUnreadable", format!("The cluster's issuer and keys could not be read. {why}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_stands_for_one_account() {
        assert_eq!(subject("apps", "crawler-2").unwrap(), "system:serviceaccount:apps:crawler-2");
        for name in ["", "*", "a:*", "other:crawler"] {
            assert!(subject("apps", name).is_err(), "{name}");
        }
    }
}
