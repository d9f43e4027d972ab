//! Erasing an account's or an organisation's part of these tables: its own queues, and its text in those of others.

use notahuman_common::{Result, stores::postgres::delete_in_batches};
use serde_json::Value;
use sqlx::PgPool;
use uuid::Uuid;

use crate::message;

/// What is gone.
pub struct Erased<'a> {
    /// Of accounts, sites and agents. None has a character that a regular expression would read.
    pub ids: &'a [String],
    pub addresses: &'a [String],
}

impl Erased<'_> {
    /// Each field that holds an id, and the fields that then hold its owner's text.
    const TEXT_OF: [(&'static str, &'static [&'static str]); 4] = [
        ("/site_id", &["/origin", "/action", "/intent"]),
        ("/agent_id", &["/agent_name"]),
        ("/actor/id", &["/actor/name"]),
        ("/target", &["/target_name"]),
    ];

    /// Whether that changed the item.
    fn blank(&self, item: &mut Value) -> bool {
        let is_in =
            |list: &[String], path: &str| item.pointer(path).is_some_and(|value| list.iter().any(|one| value == one));
        let named = Self::TEXT_OF.into_iter().filter(|(id, _)| is_in(self.ids, id)).flat_map(|(_, texts)| texts);
        let invited = ["/before/email", "/after/email"].iter().filter(|path| is_in(self.addresses, path));
        let paths: Vec<_> = named.chain(invited).collect();
        paths
            .into_iter()
            .filter_map(|path| item.pointer_mut(path).map(Value::take))
            .filter(|old| !old.is_null())
            .count()
            > 0
    }

    /// Matches at least the items that [`Self::blank`] changes.
    fn pattern(&self) -> String {
        let invitations = (!self.addresses.is_empty()).then_some(r#""email""#);
        self.ids.iter().map(String::as_str).chain(invitations).collect::<Vec<_>>().join("|")
    }
}

/// Items come first, as they turn into deliveries meanwhile.
pub async fn erase(db: &PgPool, erased: &Erased<'_>) -> Result<()> {
    for table in ["webhook_items", "webhook_deliveries"] {
        delete_in_batches(db, table, "not exists (select from webhooks w where w.id = webhook_id)").await?;
    }
    blank_items(db, erased).await?;
    blank_deliveries(db, erased).await
}

async fn blank_items(db: &PgPool, erased: &Erased<'_>) -> Result<()> {
    let mut reached = Some((Uuid::nil(), 0_i64));
    while let Some((webhook, position)) = reached.take() {
        let page = sqlx::query_as(
            "select webhook_id, position, case when item::text ~ $3 then item end from webhook_items
             where (webhook_id, position) > ($1, $2) order by 1, 2 limit 200",
        );
        let page: Vec<(Uuid, i64, Option<Value>)> =
            page.bind(webhook).bind(position).bind(erased.pattern()).fetch_all(db).await?;
        for (webhook, position, item) in page {
            reached = Some((webhook, position));
            if let Some(mut item) = item
                && erased.blank(&mut item)
            {
                let update =
                    sqlx::query("update webhook_items set item = $3::json where webhook_id = $1 and position = $2");
                update.bind(webhook).bind(position).bind(item.to_string()).execute(db).await?;
            }
        }
    }
    Ok(())
}

async fn blank_deliveries(db: &PgPool, erased: &Erased<'_>) -> Result<()> {
    let mut reached = Some(Uuid::nil());
    while let Some(id) = reached.take() {
        let page = sqlx::query_as(
            "select id, type, case when body ~ $2 then body::json -> 'data' end from webhook_deliveries where id > $1 order by id limit 20",
        );
        let page: Vec<(Uuid, String, Option<Value>)> = page.bind(id).bind(erased.pattern()).fetch_all(db).await?;
        for (id, kind, items) in page {
            reached = Some(id);
            if let Some(Value::Array(mut items)) = items
                && items.iter_mut().map(|item| erased.blank(item)).filter(|changed| *changed).count() > 0
            {
                // Made anew, since its line of text names them too.
                let update = sqlx::query("update webhook_deliveries set body = $2 where id = $1");
                update.bind(id).bind(message::body(&kind, &items)).execute(db).await?;
            }
        }
    }
    Ok(())
}
