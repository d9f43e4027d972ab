//! `notahuman-server check`: one real verification against a running deployment.
//!
//! Its site and agent are made in the database, so it works with sign-up closed and with either provider of accounts.

use anyhow::{Context, Result};
use notahuman_accounts::{
    User,
    users::{self, Credential},
};
use notahuman_protocol::{
    Code, Timestamp,
    challenge::Challenge,
    id::{AgentId, KeyId},
    key::PrivateKey,
};
use notahuman_registry::{
    Author, Registry,
    agents::{self, NewAgent},
    registration_tokens,
    sites::{self, NewSite},
};
use serde_json::json;
use sqlx::PgPool;
use uuid::Uuid;

use crate::{
    components::Components,
    settings::Settings,
    smoke::{Signer, SmokeTest, Step},
};

const ORIGIN: &str = "https://check.invalid";
/// It has no password, and no Supabase user has this id, so nobody can sign in to it.
const ACCOUNT: Uuid = Uuid::from_u128(1);
/// In seconds. What is older than this was left by a check that was killed.
const LONGEST_CHECK: i64 = 600;

#[derive(clap::Args)]
pub struct Check {
    /// Where to send requests, by default the public URL. `{service}` in it stands for each service's name
    #[arg(long)]
    url: Option<String>,
}

impl Check {
    pub async fn run(self, settings: &Settings) -> Result<()> {
        let Components { issuer, db, registry, feeds, .. } = &Components::new(settings)?;
        let (url, owner) = (self.url.unwrap_or_else(|| issuer.to_string()), account(db).await?.id);
        let author = &Author::operator(owner);
        let (site, secret) = sites::create(registry, author, NewSite::parse("Check", &[ORIGIN])?).await?;
        let agent = agents::create(registry, author, NewAgent::parse("Check", None, None)?, None).await?;
        let test = SmokeTest { url: &url, feeds, owner, site: &site, secret: &secret, origin: ORIGIN };
        let outcome = register_and_verify(registry, &test, &agent.id).await;

        let is_stale = |made: Timestamp| Timestamp::now().seconds() - made.seconds() > LONGEST_CHECK;
        let tidy = async {
            for old in sites::list(registry, owner).await?.iter().filter(|s| s.id == site.id || is_stale(s.created_at))
            {
                sites::delete(registry, author, &old.id).await?;
            }
            for old in
                agents::list(registry, owner).await?.iter().filter(|a| a.id == agent.id || is_stale(a.created_at))
            {
                agents::delete(registry, author, &old.id).await?;
            }
            anyhow::Ok(())
        };
        outcome.and(tidy.await.context("could not delete the check's site and agent"))
    }
}

async fn account(db: &PgPool) -> Result<User> {
    match users::add(db, &"check@notahuman.invalid".parse()?, Credential::Supabase(ACCOUNT)).await {
        Err(error) if error.code() == Code::Conflict => Ok(users::find(db, &ACCOUNT.to_string()).await?),
        added => Ok(added?),
    }
}

async fn register_and_verify(registry: &Registry, test: &SmokeTest<'_>, agent_id: &AgentId) -> Result<()> {
    #[derive(serde::Deserialize)]
    struct Upload {
        key: Uploaded,
        challenge: Challenge,
    }
    #[derive(serde::Deserialize)]
    struct Uploaded {
        id: KeyId,
    }

    let token = registration_tokens::issue(registry, &Author::operator(test.owner), agent_id).await?.registration_token;
    let key = &PrivateKey::random();
    let body = json!({ "public_key": key.public().encode() });
    let upload: Upload = test.post("management", "/registration/keys", Some(&token), &body).await?;
    let signer = Signer { agent_id, key_id: &upload.key.id, key };
    test.prove(&signer, &upload.challenge).await?;
    println!("management: the agent {agent_id} registered a key.");

    let report = |step| match step {
        Step::Challenged => println!("challenge:  the site asked which agent this is."),
        Step::Proved => println!("verify:     the agent signed, and got a token."),
        Step::Spent => {}
        Step::ReplayRefused => println!("token:      the site spent the token, and could not spend it again."),
        Step::Recorded(_) => println!("events:     the proof is on record."),
    };
    test.run(&signer, report).await
}
