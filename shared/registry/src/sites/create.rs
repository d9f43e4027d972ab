//! Adding a site.

use notahuman_audit::{Action, Author, Change};
use notahuman_common::Result;
use notahuman_protocol::{
    Code, Mode,
    id::{SiteId, SiteKey},
    parse_field,
    secret::Secret,
};
use sqlx::types::Json;
use tracing::instrument;
use uuid::Uuid;

use super::{NewSite, Site, commit_settings, input, load, secrets};
use crate::{Idempotency, Registry, Write, idempotency};

const MAX_SITES: i64 = 50;

#[instrument(name = "sites.create", skip_all)]
pub async fn create(registry: &Registry, author: &Author, new: NewSite) -> Result<(Site, Secret)> {
    let (write, secret) = (registry.write(author).await?, Secret::random(secrets::PREFIX));
    Ok((insert(registry, write, &SiteId::random(), new, &secret).await?, secret))
}

/// A repeat has no secret if it comes with another credential, or the secret has been rotated since.
#[instrument(name = "sites.create", skip_all)]
pub async fn create_once(
    registry: &Registry,
    author: &Author,
    new: NewSite,
    mut once: Idempotency,
) -> Result<(Site, Option<Secret>)> {
    let mut write = registry.write(author).await?;
    let earlier = once.earlier(&mut write).await?;
    let secret = once.secret(secrets::PREFIX);
    if let Some(id) = earlier {
        let site = load(write.db(), author.organization, &parse_field("id", &id)?).await.map_err(idempotency::gone)?;
        return Ok((site, secrets::is_current(write.db(), &secret).await?.then_some(secret)));
    }
    let id = SiteId::random();
    once.remember(&mut write, id.as_str()).await?;
    Ok((insert(registry, write, &id, new, &secret).await?, Some(secret)))
}

async fn insert(registry: &Registry, mut write: Write<'_>, id: &SiteId, new: NewSite, secret: &Secret) -> Result<Site> {
    let (owner, origins) = (write.author.organization, input::check_origins(new.origins)?);
    let test_secret = Secret::random("secret_test_");
    check_room(&mut write, owner).await?;
    let insert = sqlx::query_as(
        "insert into sites (id, owner_id, name, origins, site_key, test_site_key, test_secret, policy)
         values ($1, $2, $3, $4, $5, $6, $7, $8) returning *",
    );
    let site: Site = insert
        .bind(id)
        .bind(owner)
        .bind(new.name)
        .bind(origins)
        .bind(SiteKey::random(Mode::Live))
        .bind(SiteKey::random(Mode::Test))
        .bind(test_secret.expose())
        .bind(Json(new.policy.map(|policy| policy.0).unwrap_or_default()))
        .fetch_one(write.db())
        .await?;
    write.outdate_site(id).await?;
    secrets::add(&mut write, id, secret, Mode::Live).await?;
    secrets::add(&mut write, id, &test_secret, Mode::Test).await?;
    commit_settings(registry, write, Change::new(Action::SiteCreated, id).after(site.settings())).await?;
    Ok(site)
}

pub(crate) async fn check_room(write: &mut Write<'_>, owner: Uuid) -> Result<()> {
    let count = sqlx::query_scalar::<_, i64>("select count(*) from sites where owner_id = $1").bind(owner);
    if count.fetch_one(write.db()).await? >= MAX_SITES {
        return Err(Code::Conflict.because("An organisation has at most 50 sites. Delete one first.").into());
    }
    Ok(())
}
