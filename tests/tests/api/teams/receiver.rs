//! A webhook's receiver, on loopback.

use std::sync::{Arc, Mutex};

use axum::{
    Router,
    http::{HeaderMap, StatusCode, Uri},
};
use notahuman_tests::{Client, directory::serve, eventually, text};
use serde_json::{Value, json};

/// At `/hang` it never answers. Anywhere else it answers with `status`.
#[derive(Clone)]
pub struct Receiver {
    pub origin: String,
    pub status: Arc<Mutex<u16>>,
    received: Arc<Mutex<Vec<Received>>>,
}

#[derive(Clone, Debug)]
pub struct Received {
    pub path: String,
    pub headers: HeaderMap,
    pub body: String,
    pub status: u16,
}

impl Received {
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap()
    }

    pub fn id(&self) -> &str {
        self.headers["webhook-id"].to_str().unwrap()
    }
}

impl Receiver {
    pub async fn start() -> Self {
        let (status, received) = (Arc::new(Mutex::new(200)), Arc::<Mutex<Vec<_>>>::default());
        let (answer, list) = (status.clone(), received.clone());
        let receive = async move |uri: Uri, headers: HeaderMap, body: String| {
            let status = *answer.lock().unwrap();
            list.lock().unwrap().push(Received { path: uri.path().to_owned(), headers, body, status });
            if uri.path() == "/hang" {
                std::future::pending::<()>().await;
            }
            StatusCode::from_u16(status).unwrap()
        };
        Self { origin: serve(Router::new().fallback(receive)).await, status, received }
    }

    /// Gives the new webhook's path in the API, and its secret.
    pub async fn subscribe(&self, owner: &Client, path: &str, types: &[&str]) -> (String, String) {
        let made = owner
            .post("webhooks", json!({ "url": format!("{}{path}", self.origin), "types": types }))
            .await
            .expect(201);
        (format!("webhooks/{}", text(&made["webhook"]["id"])), text(&made["secret"]))
    }

    pub fn at(&self, path: &str) -> Vec<Received> {
        self.received.lock().unwrap().iter().filter(|received| received.path == path).cloned().collect()
    }

    /// The first request to `path` that is `wanted`.
    pub async fn wait_for(&self, path: &str, wanted: impl Fn(&Received) -> bool) -> Received {
        eventually(&format!("{path} has its delivery"), async || self.at(path).into_iter().find(&wanted)).await
    }

    /// The items of this type that `path` has accepted, with any repeats.
    pub fn items(&self, path: &str, kind: &str) -> Vec<Value> {
        let bodies =
            self.at(path).into_iter().filter(|received| received.status == 200).map(|received| received.json());
        bodies.filter(|body| body["type"] == kind).flat_map(|body| body["data"].as_array().unwrap().clone()).collect()
    }
}
