//! One address in front of a deployment's processes, which routes by path as the chart's ingress does.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering},
};

use axum::{
    Router,
    body::Body,
    extract::{Request, State},
    http::StatusCode,
    response::{IntoResponse, Response},
};
use hyper_util::rt::TokioIo;
use tokio::{
    net::{TcpListener, TcpStream},
    sync::oneshot,
};

/// The chart's `routes.yaml`. Management has every other path.
const PREFIXES: [(&str, &[&str]); 4] = [
    ("challenge", &["/api/v1/challenges", "/c/", "/a/", "/widget.js", "/llms.txt"]),
    (
        "verify",
        &["/api/v1/verify", "/api/v1/simulate", "/api/v1/gate", "/api/v1/passes", "/oauth/", "/.well-known/oauth-"],
    ),
    ("token", &["/api/v1/tokens", "/api/v1/siteverify", "/api/v1/jwks", "/api/v1/.well-known/", "/.well-known/"]),
    ("events", &["/api/v1/events", "/api/v1/dashboard"]),
];

/// Each replica's service and port.
#[derive(Clone)]
pub struct Routes {
    pub replicas: Arc<[(&'static str, u16)]>,
    turn: Arc<AtomicUsize>,
}

impl Routes {
    pub fn new(replicas: Arc<[(&'static str, u16)]>) -> Self {
        Self { replicas, turn: Arc::default() }
    }

    /// Takes the replicas that serve `path` in turn.
    pub fn port_for(&self, path: &str) -> u16 {
        let route = PREFIXES.iter().find(|(_, prefixes)| prefixes.iter().any(|prefix| path.starts_with(prefix)));
        let wanted = route.map_or("management", |(service, _)| service);
        let replicas: Vec<_> = self.replicas.iter().filter(|(service, _)| ["all", wanted].contains(service)).collect();
        replicas[self.turn.fetch_add(1, Ordering::Relaxed) % replicas.len()].1
    }
}

/// Dropping it stops it. It has a thread of its own, as a deployment can outlive the runtime of the test that made it.
pub struct Ingress {
    _stop: oneshot::Sender<()>,
}

impl Ingress {
    pub fn start(port: u16, routes: Routes) -> std::io::Result<Self> {
        let listener = std::net::TcpListener::bind(("127.0.0.1", port))?;
        listener.set_nonblocking(true)?;
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let (stop, stopped) = oneshot::channel();
        let serve = async move {
            let app = Router::new().fallback(forward).with_state(routes);
            tokio::spawn(axum::serve(TcpListener::from_std(listener).unwrap(), app).into_future());
            let _ = stopped.await;
        };
        std::thread::spawn(move || runtime.block_on(serve));
        Ok(Self { _stop: stop })
    }
}

async fn forward(State(routes): State<Routes>, request: Request) -> Response {
    let answer = async {
        let stream = TcpStream::connect(("127.0.0.1", routes.port_for(request.uri().path()))).await?;
        let (mut sender, connection) = hyper::client::conn::http1::handshake(TokioIo::new(stream)).await?;
        tokio::spawn(connection);
        anyhow::Ok(sender.send_request(request).await?.map(Body::new))
    };
    answer.await.unwrap_or_else(|cause| (StatusCode::BAD_GATEWAY, cause.to_string()).into_response())
}
