//! A pod or a CI job as an agent: it trades its platform's token for a short-lived key, which stays in memory.

use std::{path::PathBuf, str::FromStr, sync::OnceLock};

use notahuman_protocol::{Code, Origin, Timestamp, id::AgentId, key::PrivateKey, secret::Secret};
use reqwest::Method;
use serde::Deserialize;
use serde_json::json;
use tokio::sync::Mutex;

use crate::{
    Error, Issuer, KeyState, Result, StoredKey,
    environment::variable,
    issuer::{TIMEOUT, client_for, unreachable},
    parse_url,
    upload::{Upload, activate},
};

const RETRY_SECONDS: i64 = 30;

pub(crate) struct Workload {
    pub issuer: Origin,
    agent_id: AgentId,
    source: TokenSource,
    held: Mutex<Option<HeldKey>>,
}

enum TokenSource {
    /// It is read again each time, as the platform replaces it.
    File(PathBuf),
    GitHubActions {
        url: String,
        bearer: Secret,
    },
}

/// Its times are Unix seconds by this machine's clock.
struct HeldKey {
    key: StoredKey,
    renew_at: i64,
    expires_at: i64,
}

impl Workload {
    /// One for the process, so that all its callers share a key.
    pub fn from_environment(has_other_keys: bool) -> Result<Option<&'static Self>> {
        static WORKLOAD: OnceLock<Workload> = OnceLock::new();
        let github = variable("ACTIONS_ID_TOKEN_REQUEST_URL").zip(variable("ACTIONS_ID_TOKEN_REQUEST_TOKEN"));
        let source = match (variable("NOTAHUMAN_WORKLOAD_TOKEN_FILE"), variable("NOTAHUMAN_AGENT_ID"), github) {
            (Some(path), ..) => TokenSource::File(path.trim().into()),
            (None, Some(_), Some((url, bearer))) => TokenSource::GitHubActions { url, bearer: bearer.into() },
            (None, Some(_), None) if !has_other_keys => {
                return Err(Error::Identity(
                    "NOTAHUMAN_AGENT_ID is set, but there is no token; set NOTAHUMAN_WORKLOAD_TOKEN_FILE, or in GitHub \
                     Actions give the job the permission `id-token: write`"
                        .into(),
                ));
            }
            _ => return Ok(None),
        };
        let (issuer, agent_id) = (required("NOTAHUMAN_ISSUER")?, required("NOTAHUMAN_AGENT_ID")?);
        Ok(Some(WORKLOAD.get_or_init(|| Self { issuer, agent_id, source, held: Mutex::default() })))
    }

    /// A key is replaced in the last sixth of its life. If that fails, it serves until it ends.
    pub async fn key(&self) -> Result<StoredKey> {
        let mut held = self.held.lock().await;
        let now = || Timestamp::now().seconds();
        if let Some(held) = held.as_ref().filter(|held| now() < held.renew_at) {
            return Ok(held.key.clone());
        }
        match self.register().await {
            Ok(new) => Ok(held.insert(new).key.clone()),
            Err(error) => {
                let old = held.as_mut().filter(|old| now() < old.expires_at).ok_or(error)?;
                old.renew_at = old.expires_at.min(now() + RETRY_SECONDS);
                Ok(old.key.clone())
            }
        }
    }

    /// Drops `key` if the issuer has ended it early, as it does when a trust is replaced.
    pub async fn note_refusal(&self, key: &StoredKey, error: &Error) {
        if matches!(error, Error::Refused(refusal) if matches!(refusal.code, Code::KeyRevoked | Code::KeyUnknown)) {
            self.held.lock().await.take_if(|held| held.key.key_id == key.key_id);
        }
    }

    async fn register(&self) -> Result<HeldKey> {
        let (issuer, private_key) = (Issuer::new(self.issuer.clone())?, PrivateKey::random());
        let (token, began) = (self.source.token(&self.issuer).await?, Timestamp::now().seconds());
        let body = json!({ "agent_id": self.agent_id, "public_key": private_key.public().encode() });
        let upload = issuer.request(Method::POST, "/registration/keys").bearer_auth(token.trim()).json(&body);
        let upload: Upload = issuer.send(upload).await?;
        let key = upload.stored(private_key, None);
        activate(&issuer, &upload.challenge, &key).await?;
        // By the issuer's clock at both ends, which may differ from this one.
        let life = upload.key.expires_at.map_or(3600, |end| end.seconds() - upload.challenge.created_at);
        let key = StoredKey { state: KeyState::Active, challenge_id: None, ..key };
        Ok(HeldKey { key, renew_at: began + life * 5 / 6, expires_at: began + life })
    }
}

impl TokenSource {
    async fn token(&self, audience: &Origin) -> Result<String> {
        #[derive(Deserialize)]
        struct Answer {
            value: String,
        }

        let (token, source) = match self {
            Self::File(path) => {
                let unreadable = |cause| Error::Identity(format!("cannot read {}: {cause}", path.display()));
                (std::fs::read_to_string(path).map_err(unreadable)?, path.display().to_string())
            }
            Self::GitHubActions { url, bearer } => {
                let (mut url, origin) = parse_url(url)?;
                url.query_pairs_mut().append_pair("audience", audience.as_str());
                let request = client_for(&origin)?.get(url).bearer_auth(bearer.expose()).timeout(TIMEOUT);
                let response = request.send().await.map_err(|error| unreachable(&origin, error))?;
                let source = format!("GitHub Actions' answer ({})", response.status().as_u16());
                (response.json().await.map(|Answer { value }| value).unwrap_or_default(), source)
            }
        };
        let is_jwt = token.trim().split('.').count() == 3 && token.trim().bytes().all(|c| c.is_ascii_graphic());
        if is_jwt { Ok(token) } else { Err(Error::Identity(format!("{source} does not hold a JWT"))) }
    }
}

fn required<T: FromStr<Err: std::fmt::Display>>(name: &str) -> Result<T> {
    let value = variable(name).ok_or_else(|| Error::Identity(format!("a workload needs {name}")))?;
    value.parse().map_err(|why| Error::Identity(format!("{name} is not valid: {why}")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_key_that_cannot_be_replaced_serves_until_it_ends() {
        let (folder, now) = (tempfile::tempdir().unwrap(), Timestamp::now().seconds());
        for (expires_at, serves) in [(now + 600, true), (now, false)] {
            let key = json!({
                "state": "active", "agent_id": "agent_nova_8f2a", "key_id": "key_b7n2xq4mfc3rtw6y",
                "private_key": PrivateKey::random(),
            });
            let key: StoredKey = serde_json::from_value(key).unwrap();
            let workload = Workload {
                issuer: "http://localhost".parse().unwrap(),
                agent_id: key.agent_id.clone(),
                source: TokenSource::File(folder.path().join("absent")),
                held: Mutex::new(Some(HeldKey { key, renew_at: now - 1, expires_at })),
            };
            assert_eq!(workload.key().await.is_ok(), serves);
        }
    }
}
