//! A site's secrets: the present one, and those that it has replaced and that still work.

use notahuman_audit::{Action, Author, Change};
use notahuman_common::Result;
use notahuman_protocol::{
    Code, Mode, Timestamp,
    id::SiteId,
    secret::{Hash, Secret},
};
use serde_json::json;
use sqlx::PgExecutor;
use tracing::instrument;

use super::{Rotation, Site, edit};
use crate::{Registry, Write};

pub(super) const PREFIX: &str = "secret_";
const MAX_OLD_SECRETS: usize = 10;

/// When each old one ends, soonest first.
#[instrument(name = "sites.old_secret_ends", skip_all, fields(otel.kind = "client", db.system.name = "postgresql"))]
pub async fn old_secret_ends(registry: &Registry, site: &Site) -> Result<Vec<Timestamp>> {
    let ends =
        sqlx::query_scalar("select expires_at from site_secrets where site_id = $1 and expires_at > now() order by 1");
    Ok(ends.bind(&site.id).fetch_all(&registry.db).await?)
}

/// Makes a new secret. Every older one ends within the time asked for.
#[instrument(name = "sites.rotate_secret", skip_all)]
pub async fn rotate_secret(registry: &Registry, author: &Author, id: &SiteId, rotation: Rotation) -> Result<Secret> {
    let keep_old_for = rotation.seconds()?;
    let (mut write, _) = edit(registry, author, id).await?;
    let shorten = sqlx::query_scalar(
        "update site_secrets set expires_at = least(expires_at, now() + make_interval(secs => $2))
         where site_id = $1 and mode = 'live' returning hash",
    );
    let old: Vec<Hash> = shorten.bind(id).bind(keep_old_for).fetch_all(write.db()).await?;
    write.outdate_secrets(&old);
    // Deleted and not left to expire, so that ending a leaked secret depends on nobody's clock.
    let end = sqlx::query("delete from site_secrets where site_id = $1 and expires_at <= now()");
    if old.len() - end.bind(id).execute(write.db()).await?.rows_affected() as usize > MAX_OLD_SECRETS {
        let why = "A site has at most 10 old secrets that still work. Wait until one ends, or end them all at once.";
        return Err(Code::Conflict.because(why).into());
    }
    let secret = Secret::random(PREFIX);
    add(&mut write, id, &secret, Mode::Live).await?;
    write
        .commit(Change::new(Action::SiteSecretRotated, id).after(json!({ "keep_old_for": keep_old_for as u32 })))
        .await?;
    Ok(secret)
}

pub(super) async fn add(write: &mut Write<'_>, id: &SiteId, secret: &Secret, mode: Mode) -> Result<()> {
    let insert = sqlx::query("insert into site_secrets (hash, site_id, mode) values ($1, $2, $3)");
    insert.bind(secret.hash()).bind(id).bind(mode).execute(write.db()).await?;
    write.outdate_secrets(&[secret.hash()]);
    Ok(())
}

pub(super) async fn is_current(db: impl PgExecutor<'_>, secret: &Secret) -> Result<bool> {
    let is_current =
        sqlx::query_scalar("select exists (select from site_secrets where hash = $1 and expires_at is null)");
    Ok(is_current.bind(secret.hash()).fetch_one(db).await?)
}
