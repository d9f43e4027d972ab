//! The one client that fetches a stranger's URL, with every guard.

mod guard;

use std::{
    sync::{Arc, OnceLock},
    time::Duration,
};

use notahuman_protocol::{Origin, address::is_public};
use reqwest::{
    Client, RequestBuilder, Response,
    dns::{Addrs, Name, Resolve, Resolving},
};
use url::Url;

pub const TIMEOUT: Duration = Duration::from_secs(3);

/// Its clients are built on first use, because loading the system's certificates takes time and memory.
pub struct Outbound {
    allowed: Vec<Origin>,
    guarded: OnceLock<Result<Client, String>>,
    for_allowed: OnceLock<Result<Client, String>>,
}

impl Outbound {
    /// `allowed` lists the origins that may be fetched although the guards would refuse them.
    pub fn new(allowed: Vec<Origin>) -> Self {
        Self { allowed, guarded: OnceLock::new(), for_allowed: OnceLock::new() }
    }

    pub fn get(&self, url: &Url) -> Result<RequestBuilder, String> {
        Ok(self.client(url)?.get(url.clone()))
    }

    pub fn post(&self, url: &Url) -> Result<RequestBuilder, String> {
        Ok(self.client(url)?.post(url.clone()))
    }

    /// Refuses what can be told from the URL alone.
    pub fn check(&self, url: &Url) -> Result<(), &'static str> {
        if self.allows(url) { Ok(()) } else { guard::check_url(url) }
    }

    fn allows(&self, url: &Url) -> bool {
        url.as_str().parse().is_ok_and(|origin| self.allowed.contains(&origin))
    }

    fn client(&self, url: &Url) -> Result<Client, String> {
        let client = if self.allows(url) {
            self.for_allowed.get_or_init(|| build(Client::builder()))
        } else {
            guard::check_url(url)?;
            self.guarded.get_or_init(|| build(Client::builder().dns_resolver(Arc::new(PublicOnly))))
        };
        client.clone()
    }
}

fn build(builder: reqwest::ClientBuilder) -> Result<Client, String> {
    let builder = builder
        .user_agent(concat!("notahuman/", env!("CARGO_PKG_VERSION")))
        .no_proxy()
        .redirect(reqwest::redirect::Policy::none())
        .timeout(TIMEOUT)
        .pool_max_idle_per_host(0);
    builder.build().map_err(|error| describe(&error))
}

/// The body, unless it has more than `max_bytes`.
pub async fn read_body(response: &mut Response, max_bytes: usize) -> Result<Vec<u8>, String> {
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(|error| describe(&error))? {
        body.extend_from_slice(&chunk);
        if body.len() > max_bytes {
            return Err(format!("it is larger than {} kB", max_bytes / 1000));
        }
    }
    Ok(body)
}

/// Why a request failed, in words for whoever named the URL.
pub fn describe(error: &reqwest::Error) -> String {
    if error.is_timeout() {
        return "it did not answer within 3 seconds".to_owned();
    }
    let causes = std::iter::successors(Some(error as &dyn std::error::Error), |error| error.source());
    causes.last().map(ToString::to_string).unwrap_or_default()
}

/// The client connects to exactly the addresses given here, so a second lookup cannot change the answer.
struct PublicOnly;

impl Resolve for PublicOnly {
    fn resolve(&self, name: Name) -> Resolving {
        Box::pin(async move {
            // One message for a private name and an unknown one, so that nobody can map the network behind us.
            let found = tokio::net::lookup_host((name.as_str(), 0)).await.into_iter().flatten();
            let public: Vec<_> = found.filter(|address| is_public(address.ip())).collect();
            if public.is_empty() {
                Err("its name has no public address".into())
            } else {
                Ok(Box::new(public.into_iter()) as Addrs)
            }
        })
    }
}
