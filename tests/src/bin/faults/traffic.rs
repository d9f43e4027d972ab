//! The clients: verifications with races, retries and replays among them, and revocations racing with those.

use std::{
    sync::{
        Arc, Mutex,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use notahuman_protocol::{
    challenge::Challenge,
    id::{self, AgentId, KeyId, SiteKey},
    key::PrivateKey,
    proof::Proof,
};
use notahuman_tests::{
    ORIGIN,
    load::{Connection, Population, field},
};
use tokio::{sync::RwLock, task::JoinSet, time::sleep};

use crate::{
    history::{Answer, History, Request},
    world::World,
};

/// The agents below this index are never revoked.
const STEADY: usize = 40;
const AGENTS: usize = 10_000;
const CHALLENGE: usize = 0;
const VERIFY: usize = 1;
const TOKEN: usize = 2;
const MANAGEMENT: usize = 3;

pub struct Traffic {
    replicas: Vec<Replica>,
    is_merged: bool,
    site_key: SiteKey,
    agents: Vec<(AgentId, KeyId, PrivateKey)>,
    session: String,
    /// The agent that is about to be revoked, or has just been.
    victim: AtomicUsize,
    pub verifications: AtomicUsize,
    history: Mutex<History>,
    /// Each client holds it shared while it is busy.
    pause: RwLock<()>,
    tasks: Mutex<JoinSet<()>>,
}

struct Replica {
    port: u16,
    idle: Mutex<Vec<Connection>>,
    /// When its latest successful request was sent.
    served: Mutex<Instant>,
}

#[derive(Clone)]
pub struct Flow {
    challenge: String,
    agent: usize,
    proof: String,
    token: Option<String>,
}

impl Traffic {
    pub async fn start(world: &World, clients: usize) -> Result<Arc<Self>> {
        let population = Population::seed(&world.deployment, 1, AGENTS).await?;
        let own_all = sqlx::query("update agents set owner_id = (select id from users where email = $1)");
        own_all.bind(&population.owner.email).execute(&world.deployment.db().await).await?;
        let replica = |port| Replica { port, idle: Mutex::default(), served: Mutex::new(Instant::now()) };
        let this = Arc::new(Self {
            replicas: world.deployment.replicas.iter().map(|each| replica(each.port)).collect(),
            is_merged: world.deployment.replicas[CHALLENGE].service == "all",
            site_key: population.sites[0].1.clone(),
            agents: population.agents.clone(),
            session: format!(
                "authorization: Bearer {}\r\n",
                population.owner.api.bearer.as_deref().unwrap_or_default()
            ),
            victim: AtomicUsize::new(STEADY),
            verifications: AtomicUsize::new(0),
            history: Mutex::default(),
            pause: RwLock::new(()),
            tasks: Mutex::default(),
        });
        for _ in 0..clients {
            this.tasks.lock().unwrap().spawn(this.clone().verify_for_ever());
        }
        this.tasks.lock().unwrap().spawn(this.clone().revoke_for_ever());
        this.wait_for_service(Instant::now()).await?;
        Ok(this)
    }

    pub async fn paused<T>(&self, work: impl Future<Output = T>) -> T {
        let _pause = self.pause.write().await;
        work.await
    }

    pub async fn stop(&self) -> History {
        let _pause = self.pause.write().await;
        self.tasks.lock().unwrap().abort_all();
        std::mem::take(&mut self.history.lock().unwrap())
    }

    /// How long after `since` every replica has served a request.
    pub async fn wait_for_service(&self, since: Instant) -> Result<Duration> {
        for (index, replica) in self.replicas.iter().enumerate() {
            while *replica.served.lock().unwrap() < since {
                ensure!(since.elapsed().as_secs() < 60, "replica {index} did not resume");
                if index % 5 >= MANAGEMENT {
                    self.send_to(index, "GET /readyz", "", "").await;
                }
                sleep(Duration::from_millis(10)).await;
            }
        }
        Ok(since.elapsed())
    }

    async fn verify_for_ever(self: Arc<Self>) {
        let mut earlier: Option<Flow> = None;
        loop {
            let _busy = self.pause.read().await;
            let Some(mut flow) = self.begin_flow(false).await else {
                sleep(Duration::from_millis(10)).await;
                continue;
            };
            self.finish_flow(&mut flow).await;
            if rand::random_bool(0.03)
                && let Some(earlier) = earlier.replace(flow)
            {
                self.replay(&earlier).await;
            }
        }
    }

    async fn revoke_for_ever(self: Arc<Self>) {
        for victim in STEADY..AGENTS {
            self.victim.store(victim, Relaxed);
            // Long enough for every replica to have the agent cached.
            sleep(Duration::from_millis(150)).await;
            let (_busy, (agent, key, _)) = (self.pause.read().await, &self.agents[victim]);
            let line = match victim % 4 {
                0 => format!("POST /api/v1/agents/{agent}/disable"),
                1 => format!("POST /api/v1/agents/{agent}/revoke"),
                2 => format!("POST /api/v1/agents/{agent}/keys/{key}/revoke"),
                _ => format!("DELETE /api/v1/agents/{agent}"),
            };
            if let Answer::Yes(_) = self.send(MANAGEMENT, &line, &self.session, "").await {
                self.history.lock().unwrap().revocations.insert(victim, Instant::now());
                sleep(Duration::from_millis(100)).await;
            }
        }
    }

    pub async fn begin_flow(&self, prove_too: bool) -> Option<Flow> {
        let body = format!(r#"{{"site_key":"{}"}}"#, self.site_key);
        let Answer::Yes(challenge) = self.send(CHALLENGE, "POST /api/v1/challenges", "", &body).await else {
            return None;
        };
        let challenge: Challenge = serde_json::from_str(&challenge).unwrap();
        let agent = if rand::random_bool(0.1) { self.victim.load(Relaxed) } else { rand::random_range(0..STEADY) };
        let (agent_id, key_id, key) = &self.agents[agent];
        // The server's own time, as this process's clock is not shifted with theirs.
        let proof =
            serde_json::to_string(&Proof::sign(&challenge, agent_id, key_id, key, challenge.created_at)).unwrap();
        let mut flow = Flow { challenge: challenge.challenge_id.into(), agent, proof, token: None };
        if prove_too {
            flow.token = self.prove(&flow).await;
        }
        Some(flow)
    }

    /// Proves and spends, now and then twice at once.
    pub async fn finish_flow(&self, flow: &mut Flow) {
        let races = rand::random_bool(0.1);
        if flow.token.is_none() {
            let (first, second) =
                tokio::join!(self.prove(flow), async { if races { self.prove(flow).await } else { None } });
            flow.token = first.or(second);
        }
        let (first, second) = tokio::join!(self.spend(flow), async { races && self.spend(flow).await });
        self.verifications.fetch_add(usize::from(first || second), Relaxed);
    }

    pub async fn replay(&self, flow: &Flow) {
        self.prove(flow).await;
        self.spend(flow).await;
    }

    async fn prove(&self, flow: &Flow) -> Option<String> {
        let Answer::Yes(body) = self.record(flow, None, false, &flow.proof).await else { return None };
        Some(field(&body, r#""token":""#).unwrap().to_owned())
    }

    /// Spends as a careful site does: when the outcome is unknown, it asks again with the same key.
    async fn spend(&self, flow: &Flow) -> bool {
        let (Some(token), key) = (&flow.token, id::random("", 16)) else { return false };
        let body = format!(r#"{{"token":"{token}","consume":true,"idempotency_key":"{key}"}}"#);
        let mut answer = self.record(flow, Some(&key), false, &body).await;
        if matches!(answer, Answer::Unknown | Answer::Lost) {
            answer = self.record(flow, Some(&key), true, &body).await;
        }
        matches!(answer, Answer::Yes(_))
    }

    async fn record(&self, flow: &Flow, spender: Option<&str>, is_retry: bool, body: &str) -> Answer {
        let (service, line) =
            spender.map_or((VERIFY, "POST /api/v1/verify"), |_| (TOKEN, "POST /api/v1/tokens/verify"));
        let (id, sent) = (id::random("", 16), Instant::now());
        let answer = self.send(service, line, &format!("x-request-id: {id}\r\n"), body).await;
        self.history.lock().unwrap().requests.push(Request {
            id,
            challenge: flow.challenge.clone(),
            agent: flow.agent,
            spender: spender.map(String::from),
            is_retry,
            sent,
            ended: Instant::now(),
            answer: if let Answer::Yes(_) = answer { Answer::Yes(String::new()) } else { answer.clone() },
        });
        answer
    }

    async fn send(&self, service: usize, line: &str, headers: &str, body: &str) -> Answer {
        let service = if self.is_merged && rand::random_bool(0.8) { CHALLENGE } else { service };
        self.send_to(service + 5 * rand::random_range(0..2), line, headers, body).await
    }

    async fn send_to(&self, index: usize, line: &str, headers: &str, body: &str) -> Answer {
        let (replica, sent) = (&self.replicas[index], Instant::now());
        let exchange = async {
            let idle = replica.idle.lock().unwrap().pop();
            let mut connection =
                if let Some(connection) = idle { connection } else { Connection::to(replica.port).await? };
            connection
                .send(line, &format!("{headers}content-type: application/json\r\norigin: {ORIGIN}\r\n"), body)
                .await?;
            let answer = match connection.receive().await? {
                (..300, body) => Answer::Yes(body.to_owned()),
                (503, _) => Answer::Unknown,
                (_, body) => Answer::No(field(body, r#""code":""#).unwrap().to_owned()),
            };
            replica.idle.lock().unwrap().push(connection);
            anyhow::Ok(answer)
        };
        let answer = tokio::time::timeout(Duration::from_secs(15), exchange)
            .await
            .ok()
            .and_then(Result::ok)
            .unwrap_or(Answer::Lost);
        match answer {
            Answer::Yes(_) => *replica.served.lock().unwrap() = sent,
            Answer::Lost => replica.idle.lock().unwrap().clear(),
            _ => {}
        }
        answer
    }
}
