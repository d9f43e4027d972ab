//! The yardstick: npm's `oidc-provider`, set up in `tests/peer`. Its flow is a grant to an agent that signs, and an
//! introspection by a site that sends its secret.

use std::{process::Command, time::Duration};

use anyhow::Result;
use notahuman_dev_stores::{Child, find_program, free_port};
use notahuman_protocol::key::PrivateKey;
use notahuman_tests::{eventually, load::Process, root};

use crate::{
    grants::{Client, Endpoints, Manner},
    ours::Turn,
};

const SITE_SECRET: &str = "the-secret-of-a-site-that-exists-only-in-this-benchmark";

pub struct Peer {
    clients: Vec<Client>,
    server: Option<Child>,
    redis: Option<Child>,
    _folder: tempfile::TempDir,
}

impl Peer {
    /// Starts it with 40 clients, and warms it for 10 s.
    pub async fn start(connections: usize, manner: Manner) -> Result<Self> {
        let (folder, port, redis_port) = (tempfile::tempdir()?, free_port(), free_port().to_string());
        let spawn =
            |command: &Command, log| Child::spawn(command, folder.path(), &folder.path().join(log), "TERM", None);
        let mut redis = Command::new(find_program(&["redis-server"])?);
        let redis = spawn(redis.args(["--bind", "127.0.0.1", "--port", &redis_port, "--save", ""]), "redis.log")?;
        let keys: Vec<_> = (0..40).map(|_| PrivateKey::random()).collect();
        let jwks = serde_json::to_string(&Vec::from_iter(keys.iter().map(|key| key.public().jwk("key".into()))))?;
        let mut node = Command::new("node");
        node.arg(root().join("tests/peer/server.js"))
            .args([&port.to_string(), &redis_port, &jwks, SITE_SECRET])
            .args((manner == Manner::AsOurs).then_some("as-ours"))
            .env("NODE_ENV", "production");
        let mut server = spawn(&node, "peer.log")?;
        let is_ready = async || {
            server.check().unwrap();
            std::fs::read_to_string(&server.log).ok()?.contains("all workers listen").then_some(())
        };
        eventually("the peer is ready", is_ready).await;

        let endpoints = Endpoints {
            port,
            audience: format!("http://127.0.0.1:{port}"),
            token: "/token".into(),
            introspection: "/token/introspection".into(),
            site: ("site".into(), SITE_SECRET.into()),
            agents: keys.into_iter().enumerate().map(|(index, key)| (format!("c{index}"), key)).collect(),
            windows: None,
        };
        let clients = Client::connect(endpoints, manner, connections).await?;
        let mut peer = Self { clients, server: Some(server), redis: Some(redis), _folder: folder };
        peer.turn(Duration::from_secs(10)).await?;
        Ok(peer)
    }

    pub async fn turn(&mut self, duration: Duration) -> Result<Turn> {
        let processes = [("server", Process::of(&self.server)), ("Redis", Process::of(&self.redis))];
        Turn::take(&processes, &mut self.clients, duration, async |_| Ok(())).await
    }

    pub fn memory(&self) -> f64 {
        Process::of(&self.server).memory("VmHWM")
    }
}
