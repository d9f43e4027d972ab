//! Registering a new key. It is on disk before it can become active, and an older one stays in use until it has.

use notahuman_protocol::{id::KeyId, key::PrivateKey, secret::Secret};
use reqwest::Method;
use serde::Serialize;

use crate::{
    Error, IdentityFile, Issuer, KeyState, Result, StoredKey,
    upload::{Upload, activate},
};

#[derive(Serialize)]
struct NewKey<'a> {
    public_key: String,
    label: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    replaces: Option<&'a KeyId>,
}

/// Registers a key with `token`, or finishes a registration that was cut short. Gives the key that is now active.
pub async fn register(
    file: &mut IdentityFile,
    issuer: &Issuer,
    token: &Secret,
    label: Option<&str>,
    replace: bool,
) -> Result<StoredKey> {
    if let Some(key) = active_key(file, issuer).filter(|_| !replace) {
        let (agent, issuer) = (&key.agent_id, &issuer.origin);
        return Err(Error::Identity(format!(
            "already registered at {issuer} as {agent}; add --replace to use a new key"
        )));
    }
    add_key(file, issuer, token, label, None).await
}

/// Like [`register`] with `replace`, but the issuer revokes the old key as it activates the new one.
pub async fn register_and_retire(
    file: &mut IdentityFile,
    issuer: &Issuer,
    token: &Secret,
    label: Option<&str>,
) -> Result<StoredKey> {
    let replaces = active_key(file, issuer).map(|key| key.key_id.clone());
    add_key(file, issuer, token, label, replaces).await
}

fn active_key<'a>(file: &'a IdentityFile, issuer: &Issuer) -> Option<&'a StoredKey> {
    file.identity.issuers.get(&issuer.origin)?.newest(KeyState::Active)
}

async fn add_key(
    file: &mut IdentityFile,
    issuer: &Issuer,
    token: &Secret,
    label: Option<&str>,
    replaces: Option<KeyId>,
) -> Result<StoredKey> {
    let registration = file.identity.issuers.get(&issuer.origin).cloned().unwrap_or_default();
    // Finding out now that the file cannot be written costs no token.
    file.save()?;

    let private_key = PrivateKey::random();
    let body = NewKey { public_key: private_key.public().encode(), label, replaces: replaces.as_ref() };
    let upload = issuer.request(Method::POST, "/registration/keys").bearer_auth(token.expose()).json(&body);
    let (key, challenge) = match issuer.send::<Upload>(upload).await {
        Ok(upload) => {
            let key = upload.stored(private_key, replaces);
            file.identity.set_published(&issuer.origin, &key.agent_id, upload.agent.directory_url.is_some());
            file.identity.issuers.entry(issuer.origin.clone()).or_default().keys.push(key.clone());
            file.save()?;
            (key, upload.challenge)
        }
        // The token may have been used up by the run that was cut short.
        Err(refusal) => match registration.keys.last().and_then(|key| Some((key, key.challenge_id.as_ref()?))) {
            Some((key, id)) => (key.clone(), issuer.challenge(id).await.map_err(|_| refusal)?),
            None => return Err(refusal),
        },
    };
    activate(issuer, &challenge, &key).await?;

    for stored in &mut file.identity.issuers.entry(issuer.origin.clone()).or_default().keys {
        if stored.key_id == key.key_id {
            (stored.state, stored.challenge_id) = (KeyState::Active, None);
        } else if stored.state == KeyState::Active {
            stored.state = KeyState::Replaced;
        }
    }
    file.save()?;
    Ok(StoredKey { state: KeyState::Active, challenge_id: None, ..key })
}
