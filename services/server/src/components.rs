//! The parts that services and commands are made of, built once from the settings.

use std::sync::Arc;

use anyhow::Result;
use notahuman_accounts::Accounts;
use notahuman_challenges::{ChallengeStore, Challenges};
use notahuman_common::stores::Redis;
use notahuman_events::{feed::Feeds, outbox::Outbox, usage::UsageCounts};
use notahuman_protocol::Origin;
use notahuman_registry::Registry;
use sqlx::PgPool;

use crate::settings::Settings;

pub struct Components {
    pub issuer: Origin,
    pub db: PgPool,
    pub redis: Redis,
    pub registry: Arc<Registry>,
    pub outbox: Arc<Outbox>,
    pub usage: Arc<UsageCounts>,
    pub challenges: Arc<Challenges>,
    pub accounts: Arc<Accounts>,
    pub feeds: Arc<Feeds>,
}

impl Components {
    /// Nothing here connects to anything.
    pub fn new(settings: &Settings) -> Result<Self> {
        let (issuer, db, redis) = (settings.issuer()?, settings.database()?, settings.redis()?);
        let (limits, signup_is_open) = (Arc::new(settings.rate_limits(redis.clone())?), settings.signup_is_open()?);
        let registry = Arc::new(Registry::new(db.clone(), redis.clone(), limits.clone()));
        let outbox = Arc::new(Outbox::new(redis.clone(), settings.backlog()?));
        let usage = Arc::new(UsageCounts::new(outbox.clone(), limits.clone()));
        let (challenge_ttl, token_ttl) = settings.lifetimes()?;
        let challenges = Arc::new(Challenges {
            issuer: issuer.clone(),
            store: ChallengeStore::new(redis.clone(), outbox.clone()),
            registry: registry.clone(),
            limits: limits.clone(),
            challenge_ttl,
            token_ttl,
            strangers_must_be_named: !signup_is_open,
            upgraded_at: Default::default(),
        });
        let accounts = Arc::new(Accounts::new(db.clone(), limits, issuer.clone(), settings.sign_in()?));
        Ok(Self {
            feeds: Arc::new(Feeds::new(db.clone())),
            issuer,
            db,
            redis,
            registry,
            outbox,
            usage,
            challenges,
            accounts,
        })
    }
}
