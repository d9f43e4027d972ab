//! Starts a process, and runs it until it is told to stop.

use std::{net::SocketAddr, sync::Arc, time::Duration};

use anyhow::Context;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use notahuman_common::http::{self, Workers};
use notahuman_events::relay;
use tokio::{
    net::{TcpListener, TcpSocket},
    signal::unix::{SignalKind, signal},
    task::{JoinHandle, JoinSet},
};
use tokio_util::sync::CancellationToken;

pub use crate::wiring::Service;
use crate::{components::Components, settings::Settings, stores, telemetry, wiring::Wiring};

pub async fn run(service: Service, settings: &Settings) -> anyhow::Result<()> {
    let stop = stop_signal()?;
    match stop.run_until_cancelled(Server::start(service, settings)).await {
        Some(server) => server?.run_until(&stop).await,
        None => Ok(()),
    }
}

/// Cancelled by SIGTERM, Ctrl-C or a closed terminal.
pub fn stop_signal() -> anyhow::Result<CancellationToken> {
    let stop = CancellationToken::new();
    for kind in [SignalKind::terminate(), SignalKind::interrupt(), SignalKind::hangup()] {
        let (mut signal, stop) = (signal(kind)?, stop.clone());
        tokio::spawn(async move { signal.recv().await.map(|()| stop.cancel()) });
    }
    Ok(stop)
}

/// A process that is ready and serving.
pub struct Server {
    pub(crate) components: Arc<Components>,
    draining: CancellationToken,
    http: JoinHandle<()>,
    relay: Option<JoinHandle<()>>,
    stop_relay: CancellationToken,
    /// Loops that never return, so one that does has panicked.
    background_tasks: JoinSet<()>,
}

impl Server {
    /// Checks every setting, and then waits for the stores for as long as it takes.
    pub async fn start(service: Service, settings: &Settings) -> anyhow::Result<Self> {
        let (components, draining) = (Arc::new(Components::new(settings)?), CancellationToken::new());
        let mut wiring = Wiring::new(service, settings, &components, &draining).await?;
        let (endpoints, proxies) = (wiring.endpoints(service, components.clone()), settings.proxies()?);
        let address = settings.listen_address()?;
        let listener = listen(address).with_context(|| format!("cannot listen on {address} (NOTAHUMAN_LISTEN)"))?;
        if let Some(address) = settings.metrics_address()? {
            let listener =
                listen(address).with_context(|| format!("cannot listen on {address} (NOTAHUMAN_METRICS_LISTEN)"))?;
            wiring.run(telemetry::serve_metrics(listener)?);
        }
        // `/healthz` answers from here on, so that a process is not killed while it waits for its stores.
        let http = http::serve(endpoints, proxies, listener, Workers::start()?, draining.clone());

        let owner = stores::open(&components, wiring.bus.as_ref()).await?;
        wiring.run(stores::keep_claims(components.clone(), wiring.bus.clone(), owner));
        let stop_relay = CancellationToken::new();
        let relay = wiring.bus.filter(|_| service.has_any(&[Service::Verify, Service::Token]));
        let relay = relay.map(|bus| tokio::spawn(relay::run(components.outbox.clone(), bus, stop_relay.clone())));
        wiring.guard.open();
        let (issuer, version) = (&components.issuer, env!("CARGO_PKG_VERSION"));
        tracing::info!(service = service.name(), %address, %issuer, version, "ready");
        let background_tasks = wiring.background_tasks.into_iter().collect();
        Ok(Self { components, draining, http, relay, stop_relay, background_tasks })
    }

    /// Serves until `stop`; then finishes the requests in progress and relays their events and counts.
    pub async fn run_until(mut self, stop: &CancellationToken) -> anyhow::Result<()> {
        let relay = async {
            match &mut self.relay {
                Some(relay) => relay.await,
                None => std::future::pending().await,
            }
        };
        tokio::select! {
            () = stop.cancelled() => {}
            Some(ended) = self.background_tasks.join_next() => return ended.context("a background task failed"),
            ended = relay => return ended.context("the relay failed"),
        }
        tracing::info!("draining");
        self.draining.cancel();
        self.http.await?;
        self.components.usage.queue().await;
        self.stop_relay.cancel();
        if let Some(relay) = self.relay {
            // What it cannot send in time stays in the outbox for another replica.
            let _ = tokio::time::timeout(Duration::from_secs(2), relay).await;
        }
        Ok(())
    }
}

fn listen(address: SocketAddr) -> std::io::Result<TcpListener> {
    // The usual soft limit of 1,024 open files is far below the connections that we admit.
    if let Ok((_, hard)) = getrlimit(Resource::RLIMIT_NOFILE) {
        let _ = setrlimit(Resource::RLIMIT_NOFILE, hard.min(65_536), hard);
    }
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    socket.listen(4096)
}
