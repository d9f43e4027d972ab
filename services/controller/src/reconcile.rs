//! The life of a resource, which is the same for a `Site` and an `Agent`.

use std::{collections::BTreeMap, fmt::Debug, sync::Arc, time::Duration};

use futures_util::StreamExt;
use k8s_openapi::{
    ByteString, NamespaceResourceScope,
    api::core::v1::Secret,
    apimachinery::pkg::apis::meta::v1::{Condition, Time},
    jiff::Timestamp,
};
use kube::{
    Api, Resource, ResourceExt,
    api::{Patch, PatchParams},
    core::object::HasStatus,
    runtime::{
        Controller,
        controller::{Action, Config},
        finalizer::{self, Event, finalizer},
        watcher,
    },
};
use notahuman_accounts::users;
use notahuman_audit::{Actor, Author};
use notahuman_protocol::Code;
use notahuman_registry::{Registry, managed};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::json;
use sqlx::PgPool;
use uuid::Uuid;

use crate::{
    context::Context,
    failure::{Failure, Result},
    owner,
    resources::Status,
    secrets::{self, MANAGED_BY},
};

const FINALIZER: &str = "notahuman.dev/revoke";
/// The registry cannot be watched, so a change made through the API or the dashboard is noticed this late.
const RESYNC: Duration = Duration::from_secs(60);

/// The contents of a Secret.
pub type Credentials = BTreeMap<String, ByteString>;

/// A resource that stands for something in the registry.
pub trait Registered:
    Resource<DynamicType = (), Scope = NamespaceResourceScope>
    + HasStatus<Status = Status>
    + Clone
    + Debug
    + Serialize
    + DeserializeOwned
    + Send
    + Sync
    + 'static
{
    fn secret_name(&self) -> Option<&str>;

    fn needs_secret(&self) -> bool {
        true
    }

    fn organization(&self) -> Option<&str>;

    /// Gives the new id. Until `sync`, nobody has a credential for it.
    fn create(&self, registry: &Registry, author: &Author) -> impl Future<Output = Result<String>> + Send;

    /// Makes the registry match the spec. Gives what the Secret must hold, keeping what is good of what it `has`.
    fn sync(
        &self,
        context: &Context,
        author: &Author,
        id: &str,
        has: &Credentials,
    ) -> impl Future<Output = Result<Credentials>> + Send;

    fn delete(registry: &Registry, author: &Author, id: &str) -> impl Future<Output = Result<()>> + Send;
}

pub async fn watch<R: Registered>(namespace: &str, context: Arc<Context>) {
    let ours = watcher::Config::default().labels(&format!("{}={}", MANAGED_BY.0, MANAGED_BY.1));
    Controller::new(Api::<R>::namespaced(context.kube.clone(), namespace), watcher::Config::default())
        .owns(Api::<Secret>::namespaced(context.kube.clone(), namespace), ours)
        // Writers to the registry take turns anyway.
        .with_config(Config::default().concurrency(1))
        .shutdown_on_signal()
        .run(reconcile, |_, _, _| Action::requeue(Duration::from_secs(5)), context)
        .for_each(async |outcome| match outcome {
            Ok(_) | Err(kube::runtime::controller::Error::ObjectNotFound(_)) => {}
            Err(cause) => tracing::warn!(cause = format!("{:#}", anyhow::Error::new(cause)), "will try again"),
        })
        .await;
}

async fn reconcile<R: Registered>(cached: Arc<R>, context: Arc<Context>) -> Result<Action, finalizer::Error<Failure>> {
    let api = Api::<R>::namespaced(context.kube.clone(), &cached.namespace().unwrap_or_default());
    // The cached copy may be from before its id was recorded, and acting on that would register it twice.
    let fresh = api.get_opt(&cached.name_any()).await.map_err(|cause| finalizer::Error::ApplyFailed(cause.into()))?;
    let Some(resource) = fresh else { return Ok(Action::await_change()) };
    finalizer(&api, FINALIZER, Arc::new(resource), async |event| match event {
        Event::Apply(resource) => {
            let mut resource = Arc::unwrap_or_clone(resource);
            let outcome = apply(&api, &mut resource, &context).await;
            report(&api, &resource, outcome.as_ref().err()).await
        }
        Event::Cleanup(resource) => match clean_up(&*resource, &context).await {
            Ok(()) => Ok(Action::await_change()),
            Err(failure) => report(&api, &*resource, Some(&failure)).await.and(Err(failure)),
        },
    })
    .await
}

async fn apply<R: Registered>(api: &Api<R>, resource: &mut R, context: &Context) -> Result<()> {
    let secrets = Api::<Secret>::namespaced(context.kube.clone(), &resource.namespace().unwrap_or_default());
    let name = resource.secret_name().map_or_else(|| resource.name_any(), str::to_owned);
    let existing = secrets.get_opt(&name).await?;
    let is_ours = |secret: &Secret| secret.owner_references().iter().any(|by| Some(&by.uid) == resource.uid().as_ref());
    if resource.needs_secret() && existing.as_ref().is_some_and(|secret| !is_ours(secret)) {
        let why = format!("The Secret {name} belongs to something else. Delete it, or set spec.secretName.");
        return Err(Failure::new("SecretTaken", why));
    }
    let existing = existing.filter(is_ours);
    let (author, id) = match registration(resource, &context.db).await? {
        Some(registration) => registration,
        None => register(api, resource, context).await?,
    };
    check_unmoved(resource, &context.db, &author).await?;
    managed::claim(&context.registry, &id, &title(resource)).await?;

    let has = existing.as_ref().and_then(|secret| secret.data.clone()).unwrap_or_default();
    let wanted = resource.sync(context, &author, &id, &has).await?;
    if wanted != has {
        let mut secret = existing.unwrap_or_else(|| secrets::blank(&name));
        secret.metadata.owner_references = resource.controller_owner_ref(&()).map(|owner| vec![owner]);
        secret.data = Some(wanted);
        secrets::save(&secrets, &secret).await?;
    }
    Ok(())
}

fn title<R: Registered>(resource: &R) -> String {
    format!("{} {}/{}", R::kind(&()), resource.namespace().unwrap_or_default(), resource.name_any())
}

fn author<R: Registered>(resource: &R, organization: Uuid) -> Author {
    Author::new(organization, Actor::Controller(title(resource)))
}

/// The author of its changes and its id, once it has been registered.
async fn registration<R: Registered>(resource: &R, db: &PgPool) -> Result<Option<(Author, String)>> {
    let Some(Status { id: Some(id), account: Some(account), organization, .. }) = resource.status() else {
        return Ok(None);
    };
    let account = users::find(db, account).await?;
    let owner = match organization {
        Some(organization) => owner::organization(db, &account, organization).await?,
        None => account.id,
    };
    Ok(Some((author(resource, owner), id.clone())))
}

/// Refuses a spec that has come to name another organisation.
async fn check_unmoved<R: Registered>(resource: &R, db: &PgPool, author: &Author) -> Result<()> {
    let account =
        users::find(db, resource.status().and_then(|status| status.account.as_deref()).unwrap_or_default()).await?;
    let named = match resource.organization() {
        Some(named) => owner::organization(db, &account, named).await?,
        None => account.id,
    };
    let why = "spec.organization cannot be changed. Change it back, or delete this resource and make a new one.";
    if named == author.organization { Ok(()) } else { Err(Failure::new("OrganizationChanged", why)) }
}

async fn register<R: Registered>(api: &Api<R>, resource: &mut R, context: &Context) -> Result<(Author, String)> {
    let Context { db, registry, .. } = context;
    let account = owner::active_account(db, &context.account).await?;
    let organization = match resource.organization() {
        Some(named) => Some(owner::organization(db, &account, named).await?),
        None => None,
    };
    let author = author(resource, organization.unwrap_or(account.id));
    let id = resource.create(registry, &author).await?;
    // With the version, so that of two controllers only one can record an id.
    let record = json!({
        "metadata": { "resourceVersion": resource.resource_version() },
        "status": { "id": id, "account": account.id, "organization": organization },
    });
    match api.patch_status(&resource.name_any(), &PatchParams::default(), &Patch::Merge(record)).await {
        Ok(recorded) => *resource = recorded,
        Err(error) => {
            // After any other error, the id may have been recorded.
            if matches!(&error, kube::Error::Api(status) if status.code < 500) {
                R::delete(registry, &author, &id).await?;
            }
            return Err(error.into());
        }
    }
    tracing::info!(kind = %R::kind(&()), namespace = resource.namespace(), name = resource.name_any(), id, "registered");
    Ok((author, id))
}

/// The Secret goes with its owner, by garbage collection. What the account may no longer change stays in the registry.
async fn clean_up<R: Registered>(resource: &R, Context { db, registry, .. }: &Context) -> Result<()> {
    let delete = async {
        let Some(id) = resource.status().and_then(|status| status.id.as_ref()) else { return Ok(()) };
        managed::release(registry, id).await?;
        let Some((author, id)) = registration(resource, db).await? else { return Ok(()) };
        R::delete(registry, &author, &id).await?;
        tracing::info!(kind = %R::kind(&()), namespace = resource.namespace(), name = resource.name_any(), id, "deleted");
        Ok::<_, Failure>(())
    };
    let is_final = |failure: &Failure| failure.is(Code::NotFound) || failure.reason == owner::ORGANIZATION_UNUSABLE;
    delete.await.or_else(|failure| if is_final(&failure) { Ok(()) } else { Err(failure) })
}

/// Sets the `Ready` condition, and says when to look again.
async fn report<R: Registered>(api: &Api<R>, resource: &R, failure: Option<&Failure>) -> Result<Action> {
    let (status, reason, message) = match failure {
        None => ("True", "Registered", "It is in the registry, and any Secret that it has is up to date."),
        Some(failure) => ("False", failure.reason.as_str(), failure.message.as_str()),
    };
    let before = resource.status().and_then(|status| status.conditions.first());
    let since = before.filter(|before| before.status == status).map(|before| before.last_transition_time.0);
    let ready = Condition {
        type_: "Ready".to_owned(),
        status: status.to_owned(),
        reason: reason.to_owned(),
        message: message.to_owned(),
        observed_generation: resource.meta().generation,
        last_transition_time: Time(since.unwrap_or_else(Timestamp::now)),
    };
    if before != Some(&ready) {
        let patch = Patch::Merge(json!({ "status": { "conditions": [ready] } }));
        api.patch_status(&resource.name_any(), &PatchParams::default(), &patch).await?;
    }
    // Waiting for as long as it has been failing doubles the delay each time.
    let failing_for = Timestamp::now().duration_since(ready.last_transition_time.0).unsigned_abs();
    Ok(Action::requeue(if failure.is_some() { failing_for.clamp(Duration::from_secs(1), RESYNC) } else { RESYNC }))
}
