//! One real verification over HTTP, from the challenge to its event in Postgres. `dev` and `check` both perform it.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use notahuman::Issuer;
use notahuman_events::feed::{Feeds, Filter};
use notahuman_protocol::{
    Code, Timestamp,
    challenge::Challenge,
    id::{AgentId, EventId, KeyId},
    key::PrivateKey,
    proof::Proof,
    secret::Secret,
    verification::{CheckedToken, Verification},
};
use notahuman_registry::sites::Site;
use reqwest::Method;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use uuid::Uuid;

pub const ACTION: &str = "checkout";

/// What has just worked.
pub enum Step {
    Challenged,
    Proved,
    Spent,
    ReplayRefused,
    Recorded(EventId),
}

pub struct Signer<'a> {
    pub agent_id: &'a AgentId,
    pub key_id: &'a KeyId,
    pub key: &'a PrivateKey,
}

pub struct SmokeTest<'a> {
    /// Where to send requests. `{service}` in it stands for each service's name.
    pub url: &'a str,
    pub feeds: &'a Feeds,
    pub owner: Uuid,
    pub site: &'a Site,
    pub secret: &'a Secret,
    pub origin: &'a str,
}

impl SmokeTest<'_> {
    pub async fn run(&self, signer: &Signer<'_>, report: impl Fn(Step)) -> Result<()> {
        let body = json!({ "site_key": self.site.site_key, "secret": self.secret, "action": ACTION });
        let challenge: Challenge = self.post("challenge", "/challenges", None, &body).await?;
        report(Step::Challenged);
        let token = self.prove(signer, &challenge).await?.token;
        report(Step::Proved);

        let body = json!({ "token": token, "secret": self.secret, "action": ACTION });
        let spend = || self.post::<CheckedToken>("token", "/tokens/verify", None, &body);
        ensure!(spend().await?.agent.id == signer.agent_id.as_str(), "the token names another agent");
        report(Step::Spent);
        let Err(replay) = spend().await else { bail!("a token was spent twice") };
        if !matches!(replay.downcast_ref(), Some(notahuman::Error::Refused(why)) if why.code == Code::TokenAlreadyUsed)
        {
            return Err(replay);
        }
        report(Step::ReplayRefused);

        let late = "the event did not reach Postgres: see to NATS and the events service";
        let event = tokio::time::timeout(Duration::from_secs(60), self.event_of(&challenge)).await.context(late)??;
        report(Step::Recorded(event));
        Ok(())
    }

    pub async fn prove(&self, signer: &Signer<'_>, challenge: &Challenge) -> Result<Verification> {
        let proof = Proof::sign(challenge, signer.agent_id, signer.key_id, signer.key, Timestamp::now().seconds());
        self.post("verify", "/verify", None, &json!(proof)).await
    }

    pub async fn post<T: DeserializeOwned>(
        &self,
        service: &str,
        path: &str,
        bearer: Option<&Secret>,
        body: &Value,
    ) -> Result<T> {
        let issuer = Issuer::new(self.url.replace("{service}", service).parse().context("--url is not valid")?)?;
        let request = issuer.request(Method::POST, path).header("origin", self.origin).json(body);
        let request = bearer.into_iter().fold(request, |request, token| request.bearer_auth(token.expose()));
        issuer.send(request).await.with_context(|| format!("the {service} service failed"))
    }

    async fn event_of(&self, challenge: &Challenge) -> Result<EventId> {
        let filter = Filter { site_id: Some(self.site.id.to_string()), ..Filter::default() };
        loop {
            let events = self.feeds.list(self.owner, &filter).await?.events;
            if let Some(event) =
                events.into_iter().find(|event| event.challenge_id.as_ref() == Some(&challenge.challenge_id))
            {
                return Ok(event.id);
            }
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    }
}
