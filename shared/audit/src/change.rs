//! Writing an entry.

use notahuman_common::{Result, telemetry};
use serde_json::{Map, Value};
use sqlx::{Postgres, Transaction};
use tracing::instrument;
use uuid::Uuid;

use crate::{Action, Author};

/// What was done, and to what. Its maker names each field of `before` and `after`, so that no secret is among them.
pub struct Change {
    action: Action,
    target: String,
    before: Option<Value>,
    after: Option<Value>,
    also_in: Vec<Uuid>,
}

impl Change {
    pub fn new(action: Action, target: impl ToString) -> Self {
        Self { action, target: target.to_string(), before: None, after: None, also_in: Vec::new() }
    }

    pub fn before(self, before: Value) -> Self {
        Self { before: Some(before), ..self }
    }

    pub fn after(self, after: Value) -> Self {
        Self { after: Some(after), ..self }
    }

    /// Keeps, of two objects, the members that differ.
    pub fn between(self, before: &Value, after: &Value) -> Self {
        let differing = |side: &Value| {
            let members = side.as_object().into_iter().flatten().filter(|(name, _)| before[name] != after[name]);
            Value::Object(members.map(|(name, value)| (name.clone(), value.clone())).collect::<Map<_, _>>())
        };
        self.before(differing(before)).after(differing(after))
    }

    /// Other organisations that the change affects, whose logs get the entry too.
    pub fn also_in(self, organizations: impl IntoIterator<Item = Uuid>) -> Self {
        Self { also_in: organizations.into_iter().collect(), ..self }
    }

    /// Roughly what it takes to store.
    pub fn bytes(&self) -> usize {
        600 + [&self.before, &self.after].into_iter().flatten().map(|side| side.to_string().len()).sum::<usize>()
    }
}

/// Stores the entry, which queues its webhooks, and commits. The log line is what survives a restore of Postgres.
#[instrument(name = "audit.commit", skip_all, fields(otel.kind = "client", db.system.name = "postgresql"))]
pub async fn commit(mut transaction: Transaction<'_, Postgres>, author: &Author, change: Change) -> Result<()> {
    let Change { action, target, before, after, also_in } = change;
    let (action, actor_type, actor_id) = (action.as_str(), author.actor.kind(), author.actor.id());
    let others = also_in.into_iter().filter(|other| *other != author.organization);
    let new_id = || uuid::Builder::from_random_bytes(rand::random()).into_uuid();
    let entries: Vec<_> = std::iter::once(author.organization).chain(others).map(|log| (log, new_id())).collect();
    // The verify service's role has no right to the table.
    let is_activation = action == Action::KeyActivated.as_str();
    for (organization, id) in &entries {
        let entry = sqlx::query(match is_activation {
            true => "select record_key_activation($1, $2, $3, $4)",
            false => {
                "insert into audit_entries (organization_id, id, target, after, before, actor_type, actor_id, action)
                 values ($1, $2, $3, $4, $5, $6, $7, $8)"
            }
        });
        let entry = entry.bind(organization).bind(id).bind(&target).bind(&after);
        let entry =
            if is_activation { entry } else { entry.bind(&before).bind(actor_type).bind(&actor_id).bind(action) };
        entry.execute(&mut *transaction).await?;
    }
    transaction.commit().await?;
    // Without it, the line of a revocation would not say which of its agent's keys to revoke again.
    let key_id = after.as_ref().and_then(|after| after["key_id"].as_str());
    for (organization, id) in entries {
        let request_id = telemetry::request_id();
        tracing::info!(%id, %organization, actor_type, actor_id, action, subject = target, key_id, request_id, "audit");
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_what_differs_is_kept() {
        let (before, after) =
            (json!({ "name": "a", "origins": [1], "note": null }), json!({ "name": "a", "origins": [2], "note": "b" }));
        let change = Change::new(Action::SiteUpdated, "site").between(&before, &after);
        assert_eq!(change.before, Some(json!({ "origins": [1], "note": null })));
        assert_eq!(change.after, Some(json!({ "origins": [2], "note": "b" })));
    }
}
