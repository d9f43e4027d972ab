//! The demo of `dev`: an account, a site and an agent, one real verification, and what to try next.

use std::{fs, path::Path};

use anyhow::{Context, Result, anyhow};
use notahuman::{Identity, IdentityFile, Issuer, Registration};
use notahuman_accounts::{
    Password, User,
    users::{self, Credential},
};
use notahuman_dev_stores::write_private;
use notahuman_protocol::{
    Code,
    id::{self, SiteId},
    secret::Secret,
};
use notahuman_registry::{
    Author, Registry,
    agents::{self, NewAgent},
    registration_tokens,
    sites::{self, NewSite, Site},
};
use serde::{Deserialize, Serialize};
use sqlx::PgPool;
use uuid::Uuid;

use super::quoted;
use crate::{
    components::Components,
    smoke::{ACTION, Signer, SmokeTest, Step},
};

const EMAIL: &str = "demo@example.com";
const ORIGIN: &str = "http://localhost:3000";

/// What the server keeps only as hashes.
#[derive(Default, Serialize, Deserialize)]
struct Saved {
    password: String,
    site: Option<(SiteId, Secret)>,
}

pub async fn run(Components { issuer, db, registry, feeds, .. }: &Components, folder: &Path) -> Result<()> {
    let (saved_file, identity_file) = (folder.join("demo.json"), folder.join("identity.json"));
    let mut saved: Saved =
        fs::read(&saved_file).ok().and_then(|json| serde_json::from_slice(&json).ok()).unwrap_or_default();
    let owner = account(db, &mut saved).await?.id;
    let (site, secret) = site(registry, owner, &mut saved).await?;
    write_private(&saved_file, &serde_json::to_string_pretty(&saved)?)?;
    let identity = agent(registry, owner, &Issuer::new(issuer.clone())?, &identity_file).await?;
    let key = identity.issuers.get(issuer).and_then(Registration::signing_key).context("the agent has no key")?;

    println!("\nOne real verification:");
    let (agent_id, site_key) = (&key.agent_id, &site.site_key);
    let report = |step| match step {
        Step::Challenged => println!("  1. The site {ORIGIN} asks which agent this is, for \"{ACTION}\"."),
        Step::Proved => println!("  2. The agent {agent_id} signs the challenge, and gets a token."),
        Step::Spent => println!("  3. The site spends the token: verified, {agent_id}."),
        Step::ReplayRefused => println!("  4. A second spend is refused: {}.", Code::TokenAlreadyUsed.as_str()),
        Step::Recorded(event) => println!("  5. The event {event} is in Postgres."),
    };
    let test = SmokeTest { url: issuer.as_str(), feeds, owner, site: &site, secret: &secret, origin: ORIGIN };
    test.run(&Signer { agent_id, key_id: &key.key_id, key: &key.private_key }, report).await?;

    let (api, secret, password) = (format!("{issuer}/api/v1"), secret.expose(), &saved.password);
    let cli = std::env::current_exe()?.with_file_name("notahuman");
    let cli = if cli.is_file() { quoted(cli.display()) } else { "notahuman".to_owned() };
    let (identity_file, env_file) = (quoted(identity_file.display()), quoted(folder.join("env").display()));
    println!(
        r#"
Try it yourself, in another terminal:

  export NOTAHUMAN_IDENTITY={identity_file}
  challenge=$(curl -s {api}/challenges -H 'origin: {ORIGIN}' \
    -H 'content-type: application/json' -d '{{"site_key":"{site_key}","action":"checkout"}}' | cut -d'"' -f4)
  token=$({cli} prove "$challenge" --origin {ORIGIN})
  curl -s {api}/tokens/verify \
    -H 'content-type: application/json' -d '{{"token":"'"$token"'","secret":"{secret}","action":"checkout","consume":true}}'

Or watch each step in a browser: {issuer}/playground
The demo account is {EMAIL}, with the password {password}
For `notahuman-server users` and `keys`, first run: . {env_file}

notahuman is running at {issuer}. Press Ctrl-C to stop it."#
    );
    Ok(())
}

async fn account(db: &PgPool, saved: &mut Saved) -> Result<User> {
    let existing = users::find(db, EMAIL).await;
    if existing.is_ok() && !saved.password.is_empty() {
        return Ok(existing?);
    }
    saved.password = id::random("", 16);
    let password = Password::new(&saved.password).map_err(|why| anyhow!("{}", why.message()))?;
    Ok(match existing {
        Ok(user) => users::set_password(db, &user, &password).await.map(|()| user)?,
        Err(_) => users::add(db, &EMAIL.parse()?, Credential::Password(&password)).await?,
    })
}

async fn site(registry: &Registry, owner: Uuid, saved: &mut Saved) -> Result<(Site, Secret)> {
    if let Some((id, secret)) = &saved.site
        && let Ok(site) = sites::find(registry, owner, id).await
    {
        return Ok((site, secret.clone()));
    }
    let (site, secret) =
        sites::create(registry, &Author::operator(owner), NewSite::parse("Demo shop", &[ORIGIN])?).await?;
    saved.site = Some((site.id.clone(), secret.clone()));
    Ok((site, secret))
}

async fn agent(registry: &Registry, owner: Uuid, issuer: &Issuer, path: &Path) -> Result<Identity> {
    let mut file = IdentityFile::open(path)?;
    let owned = agents::list(registry, owner).await?;
    let is_ours =
        |key: &notahuman::StoredKey| owned.iter().any(|agent| agent.id == key.agent_id && agent.revoked_at.is_none());
    let earlier = file.identity.issuers.iter().find(|(_, entry)| entry.signing_key().is_some_and(is_ours));
    // With another port this is another issuer, but the same agent.
    if let Some((_, entry)) =
        earlier.map(|(origin, _)| origin.clone()).and_then(|origin| file.identity.issuers.remove_entry(&origin))
    {
        file.identity.issuers.insert(issuer.origin.clone(), entry);
        file.save()?;
    } else {
        let new = NewAgent::parse("Demo", None, None)?;
        let token =
            registration_tokens::issue_for_new_agent(registry, &Author::operator(owner), new).await?.registration_token;
        notahuman::register(&mut file, issuer, &token, Some("demo"), true).await?;
    }
    Ok(file.identity)
}
