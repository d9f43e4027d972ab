//! Reading an organisation's entries, page by page.

use notahuman_common::{Result, stores::postgres::delete_in_batches};
use notahuman_protocol::{Code, Timestamp, text::Description};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use sqlx::{PgPool, QueryBuilder};
use tracing::instrument;
use utoipa::{IntoParams, ToSchema};
use uuid::Uuid;

use crate::Action;

const KEPT_DAYS: u32 = 730;

#[derive(Serialize, ToSchema, sqlx::FromRow)]
#[schema(as = AuditEntry)]
pub struct Entry {
    pub id: Uuid,
    pub created_at: Timestamp,
    #[sqlx(flatten)]
    pub actor: NamedActor,
    pub action: String,
    /// The id of what was changed. For a key or a registration token, that of its agent.
    pub target: String,
    /// Its name now. Null once it is gone.
    pub target_name: Option<String>,
    /// The fields that changed, as they were.
    pub before: Option<Value>,
    pub after: Option<Value>,
}

#[derive(Serialize, ToSchema, sqlx::FromRow)]
#[schema(as = AuditActor)]
pub struct NamedActor {
    /// `user`, `api_key`, `agent`, `controller`, `operator`, `system` or `anonymous`.
    #[serde(rename = "type")]
    #[sqlx(rename = "actor_type")]
    pub kind: String,
    #[sqlx(rename = "actor_id")]
    pub id: Option<String>,
    /// A user's address, or a key's or an agent's name. Null once it is gone.
    #[sqlx(rename = "actor_name")]
    pub name: Option<String>,
}

#[derive(Serialize, ToSchema)]
#[schema(as = AuditPage)]
pub struct Page {
    /// Newest first.
    pub entries: Vec<Entry>,
    /// Null on the last page.
    pub next_cursor: Option<Uuid>,
}

#[derive(Debug, Clone, Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
pub struct Filter {
    /// Such as `site.updated`.
    pub action: Option<String>,
    /// The id of a site, agent, member or anything else that was changed.
    #[param(value_type = Option<String>)]
    pub target: Option<Description>,
    /// The id of a user, API key or agent.
    #[param(value_type = Option<String>)]
    pub actor: Option<Description>,
    /// Entries from this time on.
    pub since: Option<Timestamp>,
    /// Entries before this time.
    pub until: Option<Timestamp>,
    /// The `next_cursor` of the page before.
    pub cursor: Option<Uuid>,
    /// Clamped to 1 to 200; 50 by default.
    pub limit: Option<i64>,
}

/// Whose log is read, and how much of it.
#[derive(Clone, Copy)]
pub struct Reader {
    pub organization: Uuid,
    /// A personal organisation's log also has its account's sign-ins and their networks, which only owners see.
    pub is_owner: bool,
}

impl Reader {
    fn select(self) -> QueryBuilder<sqlx::Postgres> {
        let mut query = QueryBuilder::new(
            "select *, audit_name(organization_id, actor_id) as actor_name, audit_name(organization_id, target) as target_name
             from audit_entries where organization_id = ",
        );
        query.push_bind(self.organization).push(if self.is_owner {
            ""
        } else {
            " and not starts_with(action, 'account.')"
        });
        query
    }

    #[instrument(name = "audit.list", skip_all, fields(otel.kind = "client", db.system.name = "postgresql"))]
    pub async fn list(self, db: &PgPool, filter: &Filter) -> Result<Page> {
        let (mut query, limit) = (self.select(), filter.limit.unwrap_or(50).clamp(1, 200));
        if let Some(name) = &filter.action {
            let action = Action::ALL.iter().find(|action| action.as_str().eq_ignore_ascii_case(name.trim()));
            let action =
                action.ok_or_else(|| Code::ValidationFailed.at("action", "expected one such as site.updated"))?;
            query.push(" and action = ").push_bind(action.as_str());
        }
        for (condition, id) in [(" and target = ", &filter.target), (" and actor_id = ", &filter.actor)] {
            if let Some(id) = id {
                // A controller's resource is the only id with a capital, and the only one with a space.
                let id = if id.as_str().contains(' ') { id.to_string() } else { id.as_str().to_lowercase() };
                query.push(condition).push_bind(id);
            }
        }
        for (condition, time) in [(" and created_at >= ", filter.since), (" and created_at < ", filter.until)] {
            if let Some(time) = time {
                query.push(condition).push_bind(time);
            }
        }
        if let Some(cursor) = filter.cursor {
            let unknown = || Code::ValidationFailed.at("cursor", "expected the `next_cursor` of a page");
            let last = self.find(db, cursor).await?.ok_or_else(unknown)?;
            query.push(" and (created_at, id) < (").push_bind(last.created_at).push(", ").push_bind(last.id).push(")");
        }
        query.push(" order by created_at desc, id desc limit ").push_bind(limit + 1);
        // Not a prepared statement, whose one plan would have to suit both a rare action and a frequent one.
        let mut entries: Vec<Entry> = query.build_query_as().persistent(false).fetch_all(db).await?;
        let has_more = entries.len() > limit as usize;
        entries.truncate(limit as usize);
        Ok(Page { next_cursor: entries.last().filter(|_| has_more).map(|last| last.id), entries })
    }

    pub async fn find(self, db: &PgPool, id: Uuid) -> Result<Option<Entry>> {
        Ok(self.select().push(" and id = ").push_bind(id).build_query_as().fetch_optional(db).await?)
    }
}

pub async fn sweep(db: &PgPool) -> Result<()> {
    Ok(delete_in_batches(db, "audit_entries", &format!("created_at < now() - interval '{KEPT_DAYS} days'")).await?)
}
