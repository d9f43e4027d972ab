//! All that an erasure would remove, as one JSON document that is streamed page by page. It holds no secret.

use std::sync::Arc;

use axum::{
    body::Body,
    http::header,
    response::{IntoResponse, Response},
};
use futures_util::stream;
use notahuman_accounts::{User, sessions, users};
use notahuman_audit::{self as audit, Action, Author, Change, log::Reader};
use notahuman_common::{Error, Result, limits::Limit};
use notahuman_events::feed::Filter;
use notahuman_organizations::{
    Access, Organization, SignedInOwner, api_keys, erasure, invitations, members, memberships, organizations,
};
use notahuman_protocol::{Code, Mode, Timestamp, secret::Secret};
use notahuman_registry::{agents, domains, keys, sites, trusts};
use notahuman_webhooks::settings as webhooks;
use serde::Serialize;
use serde_json::{Value, json};
use tokio::sync::mpsc;

use crate::ManagementService;

const VERSION: u32 = 1;

/// The account, its personal organisation, and the others in which it is alone.
pub async fn of_account(state: &Arc<ManagementService>, user: &User, access_token: &Secret) -> Result<Response> {
    let (all, owned) = (memberships::list(state.db(), user).await?, erasure::owned_alone(state.db(), user.id).await?);
    let goes_with_it = |id| id == user.id || owned.iter().any(|owned| owned.id == id && !owned.has_other_members);
    let own: Vec<_> = all.iter().filter(|organization| goes_with_it(organization.id)).cloned().collect();
    own.iter().try_for_each(|organization| Access::of_member(user, organization).map(drop))?;
    let head = json!({
        "account": users::details(state.db(), user.id).await?,
        "sessions": sessions::list::list(&state.accounts, user, access_token).await?,
        "memberships": all,
    });
    begin(state, user, &Author::account(user.id), Action::AccountExported, head, own).await
}

pub async fn of_organization(state: &Arc<ManagementService>, access: &Access<SignedInOwner>) -> Result<Response> {
    let organization = organizations::read(state.db(), access).await?;
    begin(state, access.person()?, access, Action::OrganizationExported, json!({}), vec![organization]).await
}

async fn begin(
    state: &Arc<ManagementService>,
    user: &User,
    author: &Author,
    action: Action,
    mut head: Value,
    organizations: Vec<Organization>,
) -> Result<Response> {
    state.accounts.limits.by_id(Limit::ExportsUser, &user.id.to_string(), Mode::Live).await?;
    audit::commit(state.db().begin().await?, author, Change::new(action, author.organization)).await?;
    (head["version"], head["exported_at"]) = (json!(VERSION), json!(Timestamp::now()));

    let (sender, mut receiver) = mpsc::channel(1);
    let export = Export { state: state.clone(), sender };
    tokio::spawn(async move {
        // This breaks the download off, so that part of an export never passes for all of it.
        if let Err(failure) = export.document(&head, &organizations).await {
            let _ = export.sender.send(Err(failure)).await;
        }
    });
    let headers = [
        (header::CONTENT_TYPE, "application/json"),
        (header::CONTENT_DISPOSITION, "attachment; filename=\"notahuman-export.json\""),
    ];
    Ok((headers, Body::from_stream(stream::poll_fn(move |context| receiver.poll_recv(context)))).into_response())
}

struct Export {
    state: Arc<ManagementService>,
    sender: mpsc::Sender<Result<String>>,
}

impl Export {
    /// Waits for the reader, and fails once that has gone.
    async fn write(&self, text: impl Into<String>) -> Result<()> {
        self.sender.send(Ok(text.into())).await.map_err(|_| Error::from(Code::ServiceUnavailable))
    }

    /// Writes an object with these members, and leaves it open at the start of the list `name`.
    async fn open(&self, members: &Value, name: &str) -> Result<()> {
        let object = members.to_string();
        self.write(format!("{},\n\"{name}\":[", object.strip_suffix('}').unwrap_or_default())).await
    }

    /// Adds to the open list, an item a line.
    async fn items(&self, items: &[impl Serialize + Sync], is_first: &mut bool) -> Result<()> {
        let mut lines = String::new();
        for item in items {
            lines += if std::mem::take(is_first) { "\n" } else { ",\n" };
            lines += &serde_json::to_string(item).map_err(|_| Code::InternalError)?;
        }
        self.write(lines).await
    }

    async fn document(&self, head: &Value, organizations: &[Organization]) -> Result<()> {
        self.open(head, "organizations").await?;
        for (index, organization) in organizations.iter().enumerate() {
            self.write(if index == 0 { "\n" } else { ",\n" }).await?;
            self.organization(organization).await?;
        }
        self.write("]}\n").await
    }

    async fn organization(&self, organization: &Organization) -> Result<()> {
        let (db, registry, feeds, id) = (self.state.db(), &self.state.registry, &self.state.feeds, organization.id);
        let mut head = json!(organization);
        head["members"] = json!(members::list(db, id).await?);
        head["invitations"] = json!(invitations::list(db, id).await?);
        head["api_keys"] = json!(api_keys::list(db, id).await?);
        head["webhooks"] = json!(webhooks::list(db, id).await?);
        head["domains"] = json!(domains::list(registry, id).await?);

        self.open(&head, "sites").await?;
        let mut is_first = true;
        for site in sites::list(registry, id).await? {
            let usage = feeds.usage(id, &site.id, Timestamp::from_seconds(0)).await?;
            let mut site = json!(site.without_secret_if(true));
            site["usage"] = json!(usage);
            self.items(&[site], &mut is_first).await?;
        }

        self.write("],\n\"agents\":[").await?;
        let mut is_first = true;
        for agent in agents::list(registry, id).await? {
            let (keys, trusts) = (keys::list(registry, &agent).await?, trusts::list(registry, &agent).await?);
            let mut agent = json!(agent.at(&self.state.issuer));
            (agent["keys"], agent["trusts"]) = (json!(keys), json!(trusts));
            self.items(&[agent], &mut is_first).await?;
        }

        self.write("],\n\"audit\":[").await?;
        let (mut filter, mut is_first) = (audit::log::Filter { limit: Some(200), ..Default::default() }, true);
        loop {
            let page = Reader { organization: id, is_owner: true }.list(db, &filter).await?;
            self.items(&page.entries, &mut is_first).await?;
            let Some(cursor) = page.next_cursor else { break };
            filter.cursor = Some(cursor);
        }

        self.write("],\n\"events\":[").await?;
        let (mut filter, mut is_first) =
            (Filter { kind: Some("all".into()), limit: Some(200), ..Filter::default() }, true);
        loop {
            let page = feeds.list(id, &filter).await?.without_challenge_ids_if(true);
            self.items(&page.events, &mut is_first).await?;
            let Some(cursor) = page.next_cursor else { break };
            filter.cursor = Some(cursor);
        }
        self.write("]}").await
    }
}
