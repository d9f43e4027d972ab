//! Many sites and agents, and the whole verification between them.

use std::{fmt::Write, rc::Rc};

use anyhow::{Result, ensure};
use notahuman_common::limits::Limit;
use notahuman_protocol::{
    Mode, Origin, Timestamp,
    directory::DirectoryUrl,
    httpsig,
    id::{AgentId, KeyId, SiteId, SiteKey},
    key::PrivateKey,
    proof::Proof,
    secret::Secret,
};

use super::{Connection, ShortWindows, Worker, field, networks};
use crate::{Account, Deployment, ORIGIN, directory::KeyDirectory};

pub struct Population {
    pub owner: Account,
    /// The ids of the two accounts that own the sites and the agents.
    pub tenants: Vec<String>,
    pub sites: Vec<(SiteId, SiteKey, Secret)>,
    pub agents: Vec<(AgentId, KeyId, PrivateKey)>,
}

impl Population {
    /// Written straight to Postgres, as the API takes a tenth of a second for each and allows 50. The first 50 of each
    /// are the owner's.
    pub async fn seed(deployment: &Deployment, sites: usize, agents: usize) -> Result<Rc<Self>> {
        let (owner, other, db) = (deployment.account().await, deployment.account().await, deployment.db().await);
        let sites: Vec<_> = (0..sites)
            .map(|_| (SiteId::random(), SiteKey::random(Mode::Live), Secret::random("secret_live_")))
            .collect();
        let agents: Vec<_> =
            (0..agents).map(|_| (AgentId::random("bench", 12), KeyId::random(), PrivateKey::random())).collect();
        sqlx::query(
            r#"with owners as (select (select id from users where email = $1) as first, (select id from users where email = $2) as rest),
            sites as (
                insert into sites (id, owner_id, name, origins, site_key, test_site_key, test_secret, policy)
                select id, case when n <= 50 then first else rest end, 'Shop', array[$3], key, replace(key, 'live', 'test'), '', '{"default":"allow"}'
                from owners, unnest($4::text[], $5::text[]) with ordinality as new (id, key, n)
            ), secrets as (
                insert into site_secrets (site_id, hash, mode) select *, 'live' from unnest($4::text[], $10::bytea[])
            ), agents as (
                insert into agents (id, owner_id, name, status)
                select id, case when n <= 50 then first else rest end, 'Nova', 'active'
                from owners, unnest($6::text[]) with ordinality as new (id, n)
            )
            insert into agent_keys (agent_id, id, public_key, thumbprint, status, activated_at)
            select *, 'active', now() from unnest($6::text[], $7::text[], $8::text[], $9::text[])"#,
        )
        .bind(&owner.email)
        .bind(&other.email)
        .bind(ORIGIN)
        .bind(Vec::from_iter(sites.iter().map(|site| &site.0)))
        .bind(Vec::from_iter(sites.iter().map(|site| &site.1)))
        .bind(Vec::from_iter(agents.iter().map(|agent| &agent.0)))
        .bind(Vec::from_iter(agents.iter().map(|agent| &agent.1)))
        .bind(Vec::from_iter(agents.iter().map(|agent| agent.2.public().encode())))
        .bind(Vec::from_iter(agents.iter().map(|agent| agent.2.public().thumbprint())))
        .bind(Vec::from_iter(sites.iter().map(|site| site.2.hash())))
        .execute(&db)
        .await?;
        let tenants = sqlx::query_scalar("select id::text from users where email in ($1, $2)");
        let tenants = tenants.bind(&owner.email).bind(&other.email).fetch_all(&db).await?;
        Ok(Rc::new(Self { owner, tenants, sites, agents }))
    }

    /// The ids of the owner's agents. If there are more, no one of them is busy enough to meet a limit.
    pub fn first_agents(&self) -> Vec<String> {
        self.agents.iter().take(50).map(|agent| agent.0.to_string()).collect()
    }
}

/// One client that creates, proves and spends, for a site and an agent drawn at random each time.
pub struct Flows {
    population: Rc<Population>,
    windows: Rc<ShortWindows>,
    issuer: Origin,
    /// One for `serve all`; otherwise to challenge, verify and token.
    connections: Vec<Connection>,
    headers: String,
    /// Prove by Web Bot Auth with this directory's key, instead of as a registered agent.
    directory: Option<(DirectoryUrl, PrivateKey)>,
}

impl Flows {
    pub async fn connect(
        deployment: &Deployment,
        population: &Rc<Population>,
        count: usize,
        directory: Option<&KeyDirectory>,
    ) -> Result<Vec<Self>> {
        let (mut agents, mut tenants) = (population.first_agents(), population.tenants.clone());
        let directory =
            directory.map(|directory| (directory.origin.parse::<DirectoryUrl>().unwrap(), directory.key.clone()));
        if let Some((url, _)) = &directory {
            (agents, tenants) = (vec![url.subject().id], vec![url.host().into()]);
        }
        let sites = Vec::from_iter(population.sites.iter().take(50).map(|site| site.0.to_string()));
        let (networks, mut workers) = (networks(count), Vec::new());
        let counters: [(_, &[_]); _] = [
            (Limit::ChallengesNetwork, &networks),
            (Limit::VerifyNetwork, &networks),
            (Limit::VerifyAgent, &agents),
            (Limit::EventsTenant, &tenants),
            (Limit::VerifySite, &sites),
            (Limit::TokensSite, &sites),
        ];
        let windows = ShortWindows::new(deployment, &counters);
        for network in networks.iter().cycle().take(count) {
            let mut connections = Vec::new();
            for replica in deployment.replicas.iter().take(if deployment.replicas[0].service == "all" { 1 } else { 3 })
            {
                connections.push(Connection::to(replica.port).await?);
            }
            let headers =
                format!("content-type: application/json\r\norigin: {ORIGIN}\r\nx-forwarded-for: {network}\r\n");
            workers.push(Self {
                population: population.clone(),
                windows: windows.clone(),
                issuer: deployment.issuer.parse()?,
                connections,
                headers,
                directory: directory.clone(),
            });
        }
        Ok(workers)
    }

    /// Gives the challenge's JSON.
    pub async fn create(&mut self, site_key: &SiteKey) -> Result<String> {
        let body = format!(r#"{{"site_key":"{site_key}","action":"checkout","intent":"purchase"}}"#);
        Ok(self.connections[0].call("POST /api/v1/challenges", &self.headers, &body).await?.to_owned())
    }

    /// Gives the token.
    pub async fn prove(&mut self, challenge: &str) -> Result<String> {
        let (now, mut headers) = (Timestamp::now().seconds(), self.headers.clone());
        let body = if let Some((directory, key)) = &self.directory {
            for (name, value) in &httpsig::sign(&self.issuer, directory, key, field(challenge, r#""nonce":""#)?, now)? {
                write!(headers, "{name}: {}\r\n", value.to_str()?)?;
            }
            format!(r#"{{"challenge_id":"{}"}}"#, field(challenge, r#""challenge_id":""#)?)
        } else {
            let (agent, key_id, key) = &self.population.agents[rand::random_range(0..self.population.agents.len())];
            serde_json::to_string(&Proof::sign(&serde_json::from_str(challenge)?, agent, key_id, key, now))?
        };
        let verify = 1 % self.connections.len();
        Ok(field(self.connections[verify].call("POST /api/v1/verify", &headers, &body).await?, r#""token":""#)?
            .to_owned())
    }
}

impl Worker for Flows {
    async fn once(&mut self) -> Result<()> {
        let population = self.population.clone();
        let (_, site_key, secret) = &population.sites[rand::random_range(0..population.sites.len())];
        let challenge = self.create(site_key).await?;
        let token = self.prove(&challenge).await?;
        self.windows.advance().await?;
        let body = format!(r#"{{"token":"{token}","secret":"{}","action":"checkout"}}"#, secret.expose());
        let token_service = 2 % self.connections.len();
        let answer = self.connections[token_service].call("POST /api/v1/tokens/verify", &self.headers, &body).await?;
        ensure!(answer.contains(r#""consumed":true"#), "the token was not spent: {answer}");
        Ok(())
    }
}
