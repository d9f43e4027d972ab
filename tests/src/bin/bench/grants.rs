//! OAuth's flow as load: a grant to an agent that signs, and an introspection by a site that sends its secret.

use std::rc::Rc;

use anyhow::{Result, ensure};
use base64::{Engine, engine::general_purpose::STANDARD};
use notahuman_protocol::{
    Timestamp, id,
    key::{PrivateKey, base64url},
    oauth::ASSERTION_TYPE,
    token::with_signature,
};
use notahuman_tests::{
    ORIGIN,
    load::{Connection, ShortWindows, Worker, field, networks},
};

/// A server, and who may call it.
pub struct Endpoints {
    pub port: u16,
    pub audience: String,
    pub token: String,
    pub introspection: String,
    /// Its id and its secret.
    pub site: (String, String),
    pub agents: Vec<(String, PrivateKey)>,
    /// Only our own server has limits.
    pub windows: Option<Rc<ShortWindows>>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Manner {
    /// The least that the peer takes: no resource, no scope, and the secret in the form.
    Bare,
    /// A resource and a scope, and the secret by Basic authentication.
    AsOurs,
}

pub struct Client {
    connection: Connection,
    endpoints: Rc<Endpoints>,
    /// The headers of a grant, and its form up to the assertion.
    grant: (String, String),
    /// The headers of an introspection, and its form up to the token.
    introspection: (String, String),
}

impl Client {
    pub async fn connect(endpoints: Endpoints, manner: Manner, count: usize) -> Result<Vec<Self>> {
        let (endpoints, mut clients) = (Rc::new(endpoints), Vec::new());
        let (site, secret) = &endpoints.site;
        let (target, basic, credentials) = match manner {
            Manner::Bare => (String::new(), String::new(), format!("client_id={site}&client_secret={secret}&")),
            Manner::AsOurs => {
                let basic = format!("authorization: Basic {}\r\n", STANDARD.encode(format!("{site}:{secret}")));
                (format!("resource={ORIGIN}/mcp&scope=access&"), basic, String::new())
            }
        };
        let grant =
            format!("{target}grant_type=client_credentials&client_assertion_type={ASSERTION_TYPE}&client_assertion=");
        for network in networks(count).iter().cycle().take(count) {
            let headers = format!("content-type: application/x-www-form-urlencoded\r\nx-forwarded-for: {network}\r\n");
            clients.push(Self {
                connection: Connection::to(endpoints.port).await?,
                endpoints: endpoints.clone(),
                grant: (headers.clone(), grant.clone()),
                introspection: (headers + &basic, format!("{credentials}token=")),
            });
        }
        Ok(clients)
    }

    /// By an agent that is drawn at random.
    fn assertion(&self) -> String {
        let Endpoints { agents, audience, .. } = &*self.endpoints;
        let (agent, key) = &agents[rand::random_range(0..agents.len())];
        let (jti, now) = (id::random("", 26), Timestamp::now().seconds());
        let exp = now + 60;
        let claims =
            format!(r#"{{"iss":"{agent}","sub":"{agent}","aud":"{audience}","jti":"{jti}","iat":{now},"exp":{exp}}}"#);
        let input = format!("{}.{}", base64url(r#"{"alg":"EdDSA"}"#), base64url(claims));
        let signature = key.sign(&input).to_bytes();
        with_signature(input, &signature)
    }
}

impl Worker for Client {
    async fn once(&mut self) -> Result<()> {
        let (line, form) = (format!("POST {}", self.endpoints.token), self.grant.1.clone() + &self.assertion());
        let grant = self.connection.call(&line, &self.grant.0, &form).await?;
        let form = self.introspection.1.clone() + field(grant, r#""access_token":""#)?;
        if let Some(windows) = &self.endpoints.windows {
            windows.advance().await?;
        }
        let line = format!("POST {}", self.endpoints.introspection);
        let answer = self.connection.call(&line, &self.introspection.0, &form).await?;
        ensure!(answer.contains(r#""active":true"#), "the token is not active: {answer}");
        Ok(())
    }
}
