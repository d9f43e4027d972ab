//! `notahuman oauth-client`: what a stock OAuth client needs to authenticate as this agent.

use crate::{Identity, ProveOptions};
use anyhow::{Result, bail, ensure};
use base64::{Engine, engine::general_purpose::STANDARD};
use notahuman_protocol::key::{PrivateKey, any_base64};
use serde_json::json;

/// What comes before the seed in a PKCS #8 Ed25519 key (RFC 8410).
const PKCS8_PREFIX: [u8; 16] = [0x30, 0x2e, 2, 1, 0, 0x30, 5, 6, 3, 0x2b, 0x65, 0x70, 4, 0x22, 4, 0x20];

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum KeyFormat {
    Jwk,
    Pem,
}

pub async fn run(signer: &ProveOptions, private_key: Option<KeyFormat>) -> Result<()> {
    let identity = Identity::load()?;
    ensure!(
        !identity.is_workload() || signer.directory.is_some(),
        "a workload's key lives in memory for an hour; for an OAuth client, run `notahuman register`"
    );
    let (client_id, key) = client(&identity, signer).await?;
    let (public, seed) = (key.public(), json!(key));
    match private_key {
        None => println!("{client_id}"),
        Some(KeyFormat::Jwk) => {
            let mut jwk = json!(public.jwk(public.thumbprint()));
            jwk["d"] = seed;
            println!("{jwk}");
        }
        Some(KeyFormat::Pem) => {
            let seed = seed.as_str().and_then(any_base64).expect("a key is written as its seed");
            let der = STANDARD.encode([&PKCS8_PREFIX[..], &seed].concat());
            println!("-----BEGIN PRIVATE KEY-----\n{der}\n-----END PRIVATE KEY-----");
        }
    }
    Ok(())
}

async fn client<'a>(identity: &'a Identity, signer: &ProveOptions) -> Result<(String, &'a PrivateKey)> {
    let is_meant = |issuer| signer.issuer.as_ref().is_none_or(|named| named == issuer);
    let keys: Vec<_> = identity.signing_keys().filter(|(issuer, _)| is_meant(*issuer)).collect();
    let directory = match (&signer.directory, &signer.issuer, &keys[..]) {
        (Some(directory), ..) => directory.clone(),
        (None, _, [(_, key)]) => return Ok((key.agent_id.to_string(), &key.private_key)),
        (None, Some(elsewhere), _) => crate::find_published(identity, elsewhere).await?,
        (None, None, []) => bail!("there is no identity yet; run `notahuman register`"),
        (None, None, _) => bail!("this identity has several issuers; name one with --issuer"),
    };
    Ok((directory.to_string(), identity.key_in(&directory)?))
}
