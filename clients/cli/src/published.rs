//! Published identities: an issuer serves an agent's keys as a directory, whose URL is the agent's id elsewhere.

use notahuman_protocol::{Origin, directory::DirectoryUrl, id::AgentId, key::PrivateKey};

use crate::{Error, Identity, IdentityFile, Issuer, Result, StoredKey};

/// Where `issuer` would publish the agent. It is never taken from an answer, so no issuer can name another's.
pub(crate) fn url_of(issuer: &Origin, agent_id: &AgentId) -> Option<DirectoryUrl> {
    format!("{issuer}/a/{agent_id}").parse().ok()
}

impl Identity {
    /// The directory that `issuer` was last known to serve for this agent.
    pub fn directory_url_at(&self, issuer: &Origin) -> Option<DirectoryUrl> {
        let key = self.issuers.get(issuer)?.signing_key()?;
        url_of(issuer, &key.agent_id).filter(|url| self.directory_urls.contains(url))
    }

    /// The key in `directory`: a registered one if its issuer serves that, and otherwise the agent's own.
    pub fn key_in(&self, directory: &DirectoryUrl) -> Result<&PrivateKey> {
        self.registered_key_in(directory).or(self.directory_key.as_ref()).ok_or_else(|| {
            Error::Identity(
                "there is no directory key yet; run `notahuman directory` and publish what it prints".into(),
            )
        })
    }

    pub(crate) fn registered_key_in(&self, directory: &DirectoryUrl) -> Option<&PrivateKey> {
        let is_there =
            |(issuer, key): &(&Origin, &StoredKey)| url_of(issuer, &key.agent_id).as_ref() == Some(directory);
        self.signing_keys().find(is_there).map(|(_, key)| &key.private_key)
    }

    pub(crate) fn set_published(&mut self, issuer: &Origin, agent_id: &AgentId, is_published: bool) {
        if let Some(url) = url_of(issuer, agent_id) {
            match is_published {
                true => self.directory_urls.insert(url),
                false => self.directory_urls.remove(&url),
            };
        }
    }
}

/// The directory by which the agent is known at `elsewhere`, an issuer where it is not registered. Its own issuers are
/// asked, as its owner may publish or withdraw it at any time. For one that does not answer, the identity's word stands.
pub async fn find_published(identity: &Identity, elsewhere: &Origin) -> Result<DirectoryUrl> {
    let advice = match identity.is_workload() {
        true => "a workload's key works only at its own issuer",
        false => "have its owner publish it, or run `notahuman register`",
    };
    let mut failure = Error::Identity(format!("this identity is not registered at {elsewhere}; {advice}"));
    for (issuer, key) in identity.signing_keys().filter(|_| !identity.is_workload()) {
        let found = ask(issuer, key).await.unwrap_or_else(|error| {
            failure = error;
            identity.directory_url_at(issuer)
        });
        if let Some(url) = found {
            return Ok(url);
        }
    }
    Err(failure)
}

/// Asks each issuer whether it publishes the agent, and saves the answers.
pub async fn refresh_published(file: &mut IdentityFile) -> Result<()> {
    for (issuer, key) in file.identity.clone().signing_keys() {
        file.identity.set_published(issuer, &key.agent_id, ask(issuer, key).await?.is_some());
        file.save()?;
    }
    Ok(())
}

async fn ask(issuer: &Origin, key: &StoredKey) -> Result<Option<DirectoryUrl>> {
    let Some(url) = url_of(issuer, &key.agent_id) else { return Ok(None) };
    Ok(Issuer::new(issuer.clone())?.publishes(&url, &key.private_key.public()).await?.then_some(url))
}
