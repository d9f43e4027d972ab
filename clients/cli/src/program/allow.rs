//! The origins that `notahuman mcp` deals with unasked: `notahuman allow`, and those in the environment.

use crate::{Identity, IdentityFile};
use anyhow::{Context, Result, ensure};
use notahuman_protocol::origin::OriginPattern;

const VARIABLE: &str = "NOTAHUMAN_ALLOWED_ORIGINS";

pub fn run(origins: Vec<OriginPattern>, remove: bool) -> Result<()> {
    if !origins.is_empty() {
        let mut file = IdentityFile::open_default()?;
        for origin in origins {
            if remove {
                ensure!(
                    file.identity.allowed_origins.remove(&origin),
                    "{origin} is not on the list in the identity file"
                );
            } else {
                file.identity.allowed_origins.insert(checked(origin)?);
            }
        }
        file.save()?;
    }
    load_identity()?.allowed_origins.iter().for_each(|origin| println!("{origin}"));
    Ok(())
}

/// The identity, with the environment's origins added to its own.
pub fn load_identity() -> Result<Identity> {
    let mut identity = Identity::load()?;
    identity.allowed_origins.extend(from_environment()?);
    Ok(identity)
}

pub fn from_environment() -> Result<Vec<OriginPattern>> {
    let list = std::env::var(VARIABLE).unwrap_or_default();
    let entries = list.split(|c: char| c == ',' || c.is_whitespace()).filter(|entry| !entry.is_empty());
    let parse = |entry: &str| checked(entry.parse()?);
    entries.map(|entry| parse(entry).with_context(|| format!("{VARIABLE} has {entry:?}"))).collect()
}

fn checked(origin: OriginPattern) -> Result<OriginPattern> {
    ensure!(
        !origin.covers_strangers(),
        "{origin} is a wildcard over a public suffix, where anyone can have a site; name a domain"
    );
    Ok(origin)
}
