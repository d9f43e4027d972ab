//! An OAuth client's assertion, by a registered key or one from the agent's own directory.

use std::sync::Arc;

use notahuman_challenges::Claimant;
use notahuman_common::{Result, http::Call};
use notahuman_protocol::{
    Code, Mode, Timestamp,
    directory::{Directory, DirectoryUrl},
    id::AgentId,
    key::PublicKey,
    oauth::Assertion,
};
use notahuman_registry::{CachedKey, Registry};

use super::web_bot_auth::check_not_published;
use crate::VerifyService;

/// Checks the assertion's time, its signature, its key and its agent. Names `claimant`, and gives the key.
pub async fn authenticate(
    state: &VerifyService,
    call: &Call,
    assertion: &Assertion<'_>,
    mode: Mode,
    claimant: &mut Claimant,
) -> Result<PublicKey> {
    let registry = &state.challenges.registry;
    // Nothing is fetched for a stale assertion.
    assertion.check_unexpired(Timestamp::now().seconds())?;
    let registered = if let Ok(agent) = assertion.client.as_str().parse() {
        registered_signer(registry, &agent, assertion).await?
    } else {
        let url: DirectoryUrl = assertion.client.as_str().parse().map_err(|_| Code::AgentUnknown)?;
        let signer =
            |keys: &Directory, now| keys.find_signer(assertion.kid.as_deref(), now, |key| assertion.is_signed_by(key));
        let key = state.directories.find(call, &url, &signer).await.map_err(|rejection| rejection.error)?;
        let thumbprint = key.thumbprint();
        // The registry decides about every key that was ever active in it.
        let Some(registered) = registry.key_by_thumbprint(&thumbprint).await? else {
            check_not_published(&key, mode)?;
            claimant.identify_by_directory(&url, &thumbprint);
            registry.keep_unregistered(&thumbprint, &claimant.tenant);
            return Ok(key);
        };
        registered
    };
    check_not_published(&registered.public, mode)?;
    registered.check().map_err(|code| registered.explain(code))?;
    claimant.identify_by_key(&registered);
    Ok(registered.public)
}

/// The agent's key that made the signature: the one that `kid` names, or failing that any of its permanent ones.
async fn registered_signer(registry: &Registry, id: &AgentId, assertion: &Assertion<'_>) -> Result<Arc<CachedKey>> {
    let named = match assertion.kid.as_deref() {
        Some(kid) if let Ok(key_id) = kid.parse() => registry.key(id.as_str(), &key_id).await?,
        Some(kid) if kid.len() == 43 => registry.key_by_thumbprint(kid).await?.filter(|key| key.agent.id == *id),
        _ => None,
    };
    let candidates = match named {
        Some(key) => vec![key],
        None => {
            let agent = registry.agent(id).await?.ok_or(Code::AgentUnknown)?;
            agent.check()?;
            registry.permanent_keys(&agent).await?
        }
    };
    let why = "No active key of this agent made the client assertion's signature. Check the key, its `kid`, and that it is \
               not revoked.";
    Ok(candidates
        .into_iter()
        .find(|key| assertion.is_signed_by(&key.public))
        .ok_or(Code::SignatureInvalid.because(why))?)
}
