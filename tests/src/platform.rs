//! A stand-in for a cluster or a CI service, which gives its workloads signed tokens.

use std::sync::Arc;

use aws_lc_rs::{
    rand::SystemRandom,
    rsa::{KeyPair as RsaKeyPair, KeySize},
    signature::{ECDSA_P256_SHA256_FIXED_SIGNING, EcdsaKeyPair, KeyPair, RSA_PKCS1_SHA256},
};
use notahuman_protocol::{
    Timestamp,
    httpsig::{self, Message},
    id,
    key::{PrivateKey, base64url},
};
use reqwest::{Method, header::HeaderMap};
use serde_json::{Value, json};

use crate::{Account, Agent, Client, ORIGIN, Reply, Site, text};

/// The subject of a token, unless a test changes it.
pub const JOB: &str = "repo:acme/shop:ref:refs/heads/main";

#[derive(Clone)]
pub struct Platform {
    pub issuer: String,
    /// The origin of the deployment that its tokens are for.
    pub audience: String,
    pub kid: String,
    algorithm: &'static str,
    key: Arc<SigningKey>,
}

enum SigningKey {
    Rsa(RsaKeyPair),
    Ecdsa(EcdsaKeyPair),
    Ed25519(PrivateKey),
}

impl Platform {
    pub fn new(algorithm: &'static str, audience: &str) -> Self {
        let key = match algorithm {
            "RS256" => SigningKey::Rsa(RsaKeyPair::generate(KeySize::Rsa2048).unwrap()),
            "ES256" => SigningKey::Ecdsa(EcdsaKeyPair::generate(&ECDSA_P256_SHA256_FIXED_SIGNING).unwrap()),
            _ => SigningKey::Ed25519(PrivateKey::random()),
        };
        let (issuer, kid) = ("https://ci.example".to_owned(), id::random("", 8));
        Self { issuer, audience: audience.to_owned(), kid, algorithm, key: Arc::new(key) }
    }

    pub fn jwk(&self) -> Value {
        match &*self.key {
            SigningKey::Rsa(key) => {
                let (n, e) = (key.public_key().modulus(), key.public_key().exponent());
                let [n, e] = [n.big_endian_without_leading_zero(), e.big_endian_without_leading_zero()].map(base64url);
                json!({ "kid": self.kid, "kty": "RSA", "use": "sig", "n": n, "e": e })
            }
            SigningKey::Ecdsa(key) => {
                let (x, y) = key.public_key().as_ref()[1..].split_at(32);
                json!({ "kid": self.kid, "kty": "EC", "crv": "P-256", "x": base64url(x), "y": base64url(y) })
            }
            SigningKey::Ed25519(key) => json!(key.public().jwk(self.kid.clone())),
        }
    }

    /// A trust for all of acme's repositories, which lists this platform's key.
    pub fn trust(&self) -> Value {
        json!({ "issuer": self.issuer, "subject": "repo:acme/*", "jwks": { "keys": [self.jwk()] } })
    }

    /// The id of a new agent that has [`Self::trust`].
    pub async fn trusted_by(&self, owner: &Account) -> String {
        let agent = owner.bare_agent().await;
        owner.api.post(&format!("agents/{agent}/trusts"), self.trust()).await.expect(201);
        agent
    }

    pub fn token(&self) -> String {
        self.token_with(json!({}))
    }

    /// A token with these claims put in.
    pub fn token_with(&self, changes: Value) -> String {
        let end = Timestamp::now().seconds() + 600;
        let mut claims = json!({ "iss": self.issuer, "sub": JOB, "aud": self.audience, "exp": end });
        claims.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
        let header = json!({ "alg": self.algorithm, "kid": self.kid });
        let signed = [header, claims].map(|part| base64url(part.to_string())).join(".");
        let signature = match &*self.key {
            SigningKey::Rsa(key) => {
                let mut signature = vec![0; key.public_modulus_len()];
                key.sign(&RSA_PKCS1_SHA256, &SystemRandom::new(), signed.as_bytes(), &mut signature).unwrap();
                base64url(signature)
            }
            SigningKey::Ecdsa(key) => base64url(key.sign(&SystemRandom::new(), signed.as_bytes()).unwrap()),
            SigningKey::Ed25519(key) => base64url(key.sign(&signed).to_bytes()),
        };
        format!("{signed}.{signature}")
    }
}

pub async fn send_key(client: &Client, token: &str, agent_id: &str, key: &PrivateKey) -> Reply {
    let body = json!({ "agent_id": agent_id, "public_key": key.public().encode() });
    client.with_bearer(token).post("registration/keys", body).await
}

/// A worker with a new key that is pending, and its challenge.
pub async fn pending_worker(client: &Client, token: &str, agent_id: &str) -> (Agent, Value) {
    let key = PrivateKey::random();
    let made = despite_load(async || send_key(client, token, agent_id, &key).await).await.expect(201);
    let worker = Agent { client: client.clone(), id: agent_id.to_owned(), key_id: text(&made["key"]["id"]), key };
    (worker, made["challenge"].clone())
}

/// A worker with a new, active key.
pub async fn start_worker(client: &Client, token: &str, agent_id: &str) -> Agent {
    let (worker, challenge) = pending_worker(client, token, agent_id).await;
    let proved = despite_load(async || worker.prove(&challenge).await).await;
    // The proof that got a 503 may have won.
    assert!(proved.status == 200 || proved.code() == "CHALLENGE_CONSUMED", "{}", proved.body);
    worker
}

/// What `site`'s gate says to a request that `worker` has signed.
pub async fn visit_gate(worker: &Agent, site: &Site) -> Reply {
    let (origin, headers) = (ORIGIN.parse().unwrap(), HeaderMap::new());
    let request = Message { method: "GET", origin: &origin, target: "/", headers: &headers };
    let visit = async || {
        let signature = httpsig::sign_request(&request, None, &worker.key, None, Timestamp::now().seconds()).unwrap();
        let question = worker.client.request(Method::GET, &format!("gate/{}?origin={ORIGIN}", site.key));
        Reply::to(question.header("x-forwarded-method", "GET").header("x-forwarded-uri", "/").headers(signature)).await
    };
    despite_load(visit).await
}

/// Sends it again after a 503, as a signer does.
async fn despite_load(send: impl AsyncFn() -> Reply) -> Reply {
    for _ in 0..20 {
        match send().await {
            Reply { status: 503, .. } => tokio::time::sleep(std::time::Duration::from_secs(1)).await,
            reply => return reply,
        }
    }
    send().await
}
