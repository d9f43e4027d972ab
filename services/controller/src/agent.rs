//! An `Agent` is an agent in the registry with an active key and a Secret with its identity file, or else with a
//! trust for a service account.

use k8s_openapi::ByteString;
use kube::ResourceExt;
use notahuman::{Identity, KeyState, Registration, StoredKey};
use notahuman_audit::Author;
use notahuman_challenges::registration::{self, Upload};
use notahuman_protocol::{
    Code, Timestamp, key::PrivateKey, parse_field, proof::Proof, text::non_empty, verification::Verification,
};
use notahuman_registry::{
    AgentStatus, KeyStatus, Registry,
    agents::{self, AgentChanges, NewAgent},
    keys::{self, Key, NewKey},
    trusts,
};

use crate::{
    context::Context,
    failure::{Failure, Result},
    reconcile::{Credentials, Registered},
    resources::Agent,
    service_accounts,
};

const FILE: &str = "identity.json";
/// Tells our keys from any that the agent's owner has added.
const KEY_LABEL: &str = "kubernetes";

impl Agent {
    fn wanted(&self) -> Result<NewAgent> {
        let name = self.spec.display_name.clone().unwrap_or_else(|| self.name_any());
        Ok(NewAgent::parse(&name, self.spec.description.as_deref(), self.spec.website.as_deref())?)
    }

    /// `None` if the agent is as the spec says.
    fn changes_to(&self, agent: &agents::Agent) -> Result<Option<AgentChanges>> {
        let NewAgent { name, description, website, .. } = self.wanted()?;
        let domain = self.spec.domain.as_deref().map(|text| parse_field("domain", text)).transpose()?;
        let published = self.spec.published.unwrap_or(false);
        let is_same = name.as_str() == agent.name
            && non_empty(description.clone()) == agent.description
            && non_empty(website.clone()) == agent.website
            && (published, &domain) == (agent.published, &agent.domain);
        Ok((!is_same).then_some(AgentChanges {
            name: Some(name),
            description: Some(description),
            website: Some(website),
            published: Some(published),
            domain: Some(domain),
        }))
    }
}

impl Registered for Agent {
    fn secret_name(&self) -> Option<&str> {
        self.spec.secret_name.as_deref()
    }

    fn needs_secret(&self) -> bool {
        self.spec.service_account_name.is_none()
    }

    fn organization(&self) -> Option<&str> {
        self.spec.organization.as_deref()
    }

    async fn create(&self, registry: &Registry, author: &Author) -> Result<String> {
        Ok(agents::create(registry, author, self.wanted()?, None).await?.id.into())
    }

    async fn sync(&self, context: &Context, author: &Author, id: &str, has: &Credentials) -> Result<Credentials> {
        let registry = &context.registry;
        let agent = agents::find(registry, author.organization, &id.parse()?).await?;
        match agent.status {
            AgentStatus::Revoked => return Err(Code::AgentRevoked.into()),
            AgentStatus::Disabled => return Err(Code::AgentDisabled.into()),
            _ => {}
        }
        let trust = match &self.spec.service_account_name {
            Some(name) => {
                Some(service_accounts::trust(&context.kube, &self.namespace().unwrap_or_default(), name).await?)
            }
            None => None,
        };
        // Before the settings, so that a domain that has lapsed does not hold back the cluster's new keys.
        trusts::manage(registry, author, &agent, trust).await?;
        if let Some(changes) = self.changes_to(&agent)? {
            agents::update(registry, author, &agent.id, changes).await?;
        }
        if !self.needs_secret() {
            revoke_ours(registry, author, &agent).await?;
            return Ok(Credentials::new());
        }

        let key = match registered_key(registry, &agent, has).await? {
            Some((key, KeyStatus::Active)) => key,
            // Whoever revoked it may not want the Secret's readers to have another.
            Some((_, KeyStatus::Revoked)) => {
                return Err(Failure::new("KeyRevoked", "The key was revoked. Delete the Secret to get a new one."));
            }
            _ => replace_key(context, author, &agent).await?,
        };
        let mut identity = Identity::default();
        identity.issuers.insert(context.challenges.issuer.clone(), Registration { keys: vec![key] });
        Ok([(FILE.to_owned(), ByteString(identity.to_json().into()))].into())
    }

    async fn delete(registry: &Registry, author: &Author, id: &str) -> Result<()> {
        Ok(agents::delete(registry, author, &id.parse()?).await?)
    }
}

/// The key in the Secret. It is looked for under any issuer, as the public URL can change.
fn stored_key(has: &Credentials) -> Option<StoredKey> {
    let identity = Identity::parse(str::from_utf8(&has.get(FILE)?.0).ok()?, FILE).ok()?;
    identity.issuers.values().find_map(Registration::signing_key).cloned()
}

/// The key in the Secret, if it is one of this agent's, however long ago it was revoked.
async fn registered_key(
    registry: &Registry,
    agent: &agents::Agent,
    has: &Credentials,
) -> Result<Option<(StoredKey, KeyStatus)>> {
    let Some(stored) = stored_key(has) else { return Ok(None) };
    let known = keys::get(registry, agent, &stored.key_id).await?;
    let known = known.filter(|key| key.public_key == stored.private_key.public().encode());
    Ok(known.map(|key| (stored, key.status)))
}

async fn revoke_ours(registry: &Registry, author: &Author, agent: &agents::Agent) -> Result<()> {
    let is_ours = |key: &&Key| key.label.as_deref() == Some(KEY_LABEL) && key.status != KeyStatus::Revoked;
    for key in keys::list_permanent(registry, agent).await?.iter().filter(is_ours) {
        keys::revoke(registry, author, &agent.id, &key.id).await?;
    }
    Ok(())
}

/// Our older keys are revoked first, so a run that is cut short leaves no active key that the next one does not end.
async fn replace_key(context: &Context, author: &Author, agent: &agents::Agent) -> Result<StoredKey> {
    let Context { registry, challenges, verify, .. } = context;
    revoke_ours(registry, author, agent).await?;
    let private_key = PrivateKey::random();
    let new = NewKey::parse(&private_key.public().encode(), KEY_LABEL)?;
    let uploaded = keys::upload(registry, author, &agent.id, new).await?;
    let Upload { key, challenge, .. } = registration::begin(challenges, uploaded).await?;
    let proof = Proof::sign(&challenge, &agent.id, &key.id, &private_key, Timestamp::now().seconds());
    verify.send::<Verification>(verify.request(reqwest::Method::POST, "/verify").json(&proof)).await?;
    Ok(StoredKey {
        state: KeyState::Active,
        agent_id: key.agent_id,
        key_id: key.id,
        private_key,
        challenge_id: None,
        replaces: None,
    })
}
