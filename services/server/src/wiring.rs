//! What a process serves, and what it does in the background, for each choice of service.

use std::{sync::Arc, time::Duration};

use anyhow::{Context, Result};
use axum::{Router, routing::get};
use futures_util::{FutureExt, future::BoxFuture};
use notahuman_challenge_service::ChallengeService;
use notahuman_challenges::signing_keys::SigningKeys;
use notahuman_common::{
    Error,
    http::{Endpoints, LoadGuard, ServiceRoutes},
    outbound::Outbound,
    stores::nats::Bus,
};
use notahuman_events_service::{EventsService, Projection};
use notahuman_management_service::{Lookups, ManagementService, shape_auth_errors};
use notahuman_protocol::Code;
use notahuman_token_service::TokenService;
use notahuman_verify_service::{VerifyService, shape_oauth_errors};
use notahuman_webhooks::Sender;
use tokio_util::sync::CancellationToken;

use crate::{components::Components, openapi, settings::Settings};

#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Service {
    Challenge,
    Verify,
    Token,
    Management,
    Events,
    All,
}

impl Service {
    pub fn name(self) -> &'static str {
        ["challenge", "verify", "token", "management", "events", "all"][self as usize]
    }

    pub(crate) fn has_any(self, services: &[Self]) -> bool {
        self == Self::All || services.contains(&self)
    }
}

pub struct Wiring {
    routes: Router,
    pub guard: Arc<LoadGuard>,
    /// Loops that never return. They start once the stores are ready.
    pub background_tasks: Vec<BoxFuture<'static, ()>>,
    pub bus: Option<Bus>,
}

impl Wiring {
    pub async fn new(
        service: Service,
        settings: &Settings,
        components: &Components,
        draining: &CancellationToken,
    ) -> Result<Self> {
        use Service as S;
        let Components { issuer, db, redis, registry, usage, challenges, accounts, feeds, .. } = components;
        let mut this =
            Self { routes: Router::new(), guard: LoadGuard::closed(), background_tasks: Vec::new(), bus: None };
        this.run(redis.clone().report_history_changes());
        if service.has_any(&[S::Verify, S::Token, S::Events]) {
            let (url, replicas) = settings.nats()?;
            this.bus = Some(Bus::connect(&url, replicas).await?);
        }
        if service.has_any(&[S::Challenge, S::Verify, S::Token]) {
            this.run(registry.clone().follow());
        }
        if service.has_any(&[S::Challenge]) {
            let state = ChallengeService::new(challenges.clone(), draining.clone());
            this.run(state.clone().listen(redis.clone()));
            this.run(this.guard.clone().follow_load(redis.clone()));
            this.serve(notahuman_challenge_service::routes(), state);
        }
        if service.has_any(&[S::Verify, S::Token]) {
            let keys = SigningKeys::open(settings.keys_path()?);
            let keys = Arc::new(keys.context("NOTAHUMAN_KEYS_FILE is not valid (`keys init` makes one)")?);
            this.run(keys.clone().follow());
            if service.has_any(&[S::Verify]) {
                // At once, so that the first signed request is not taken for one from before Redis's history.
                let (watcher, draining) = (challenges.clone(), draining.clone());
                tokio::spawn(async move { draining.run_until_cancelled(watcher.store.watch_history()).await });
                this.run(this.guard.clone().report_load(redis.clone()));
                this.run(usage.clone().queue_each_second());
                let outbound = Outbound::new(settings.outbound_origins()?);
                this.serve(
                    notahuman_verify_service::routes(),
                    VerifyService::new(challenges.clone(), keys.clone(), usage.clone(), outbound),
                );
            }
            if service.has_any(&[S::Token]) {
                this.serve(
                    notahuman_token_service::routes(),
                    Arc::new(TokenService { challenges: challenges.clone(), keys }),
                );
            }
        }
        if service.has_any(&[S::Management]) {
            let state = Arc::new(ManagementService {
                issuer: issuer.clone(),
                accounts: accounts.clone(),
                registry: registry.clone(),
                challenges: challenges.clone(),
                feeds: feeds.clone(),
                receivers: Outbound::new(settings.webhook_origins()?),
                lookups: Lookups::new(Outbound::new(settings.outbound_origins()?), settings.resolvers()?),
            });
            this.run(state.clone().recheck_domains());
            this.run(state.clone().serve_accounts());
            this.run(state.clone().sweep());
            this.serve(notahuman_management_service::routes(accounts.supabase.is_none()), state);
            this.serve(openapi::routes(), ());
        }
        if let Some(bus) = this.bus.clone().filter(|_| service.has_any(&[S::Events])) {
            this.run(Projection { db: db.clone(), bus, retention_days: settings.retention()? }.run());
            this.run(Sender::new(db.clone(), Outbound::new(settings.webhook_origins()?)).run());
            let state = EventsService { accounts: accounts.clone(), feeds: feeds.clone() };
            this.serve(notahuman_events_service::routes(), Arc::new(state));
        }
        Ok(this)
    }

    pub fn run(&mut self, task: impl Future<Output = ()> + Send + 'static) {
        self.background_tasks.push(task.boxed());
    }

    fn serve<S: Clone + Send + Sync + 'static>(&mut self, routes: ServiceRoutes<S>, state: S) {
        self.routes = std::mem::take(&mut self.routes).merge(routes.into_router(state, &self.guard));
    }

    pub fn endpoints(&self, service: Service, components: Arc<Components>) -> Endpoints {
        Endpoints {
            routes: self.routes.clone().fallback(async || Error::from(Code::NotFound)).with_state(()),
            shape: |call, response| {
                let response = shape_oauth_errors(&call.uri, shape_auth_errors(&call.uri, response));
                notahuman_web::show_errors_as_pages(call, response)
            },
            probes: probes(service, components, self.guard.clone()),
            is_probe: |request| matches!(request.uri().path(), "/healthz" | "/readyz"),
        }
    }
}

/// They are never shed: taking a busy replica out of service would only load the others more.
fn probes(service: Service, components: Arc<Components>, guard: Arc<LoadGuard>) -> Router {
    let check = async move || {
        guard.check_open()?;
        components.redis.ping().await?;
        // Verification needs only Redis to be of use, so a Postgres outage must not take it out of service.
        if matches!(service, Service::Management | Service::Events) {
            let asked =
                tokio::time::timeout(Duration::from_millis(1500), sqlx::query("select").execute(&components.db));
            asked.await.map_err(|cause| Error::unavailable("postgres", cause))??;
        }
        Ok::<_, Error>("ok\n")
    };
    Router::new().route("/healthz", get("ok\n")).route("/readyz", get(check))
}
