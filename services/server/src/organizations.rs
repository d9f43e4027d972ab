//! `notahuman-server organizations`.

use anyhow::{Context, Result, bail};
use notahuman_accounts::users;
use notahuman_audit::{self as audit, Action, Author, Change};
use notahuman_events::heaviest;
use notahuman_management_service::erasure;
use notahuman_organizations::operator::{self, Listed};
use notahuman_registry::{Registry, owners};
use sqlx::PgPool;
use uuid::Uuid;

use crate::{
    settings::Settings,
    stores,
    users::{disable as disable_account, registry},
};

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the organisations, with their owners
    List,
    /// Show the organisation that has a site or an agent
    Owner {
        /// The site's or the agent's id
        id: String,
    },
    /// List those with the most events and requests
    Heaviest {
        #[arg(long, default_value_t = 24, value_parser = clap::value_parser!(i32).range(1..=87_600))]
        hours: i32,
        /// How many to list
        #[arg(long, default_value_t = 20, value_parser = clap::value_parser!(i64).range(1..))]
        top: i64,
    },
    /// Shut organisations out, and disable their sites and agents. For a personal one, this disables its account
    Disable {
        #[arg(required = true, value_parser = id)]
        ids: Vec<Uuid>,
    },
    /// Let their members in again
    Enable {
        #[arg(required = true, value_parser = id)]
        ids: Vec<Uuid>,
    },
    /// Erase an organisation, with its sites, agents and history
    Delete {
        #[arg(value_parser = id)]
        id: Uuid,
    },
    /// Let an organisation's invitations admit new people, although sign-up is closed
    AllowInvitations {
        #[arg(value_parser = id)]
        id: Uuid,
    },
    /// Let it invite only people who have an account
    ForbidInvitations {
        #[arg(value_parser = id)]
        id: Uuid,
    },
}

fn id(text: &str) -> Result<Uuid, uuid::Error> {
    text.trim().parse()
}

fn name(listed: &Listed) -> String {
    format!("{} ({})", listed.name.escape_debug(), listed.owners.join(", ").escape_debug())
}

fn describe(listed: &Listed) -> String {
    let status = if listed.is_enabled { "active" } else { "disabled" };
    let newcomers = if listed.admits_newcomers { "admits-newcomers" } else { "-" };
    let Listed { id, created_at, members, .. } = listed;
    format!("{id}  {created_at}  {status:8}  {newcomers:16}  {members:4}  {}", name(listed))
}

/// All of them or an error, so that a slip in one id changes nothing.
async fn find(db: &PgPool, ids: &[Uuid]) -> Result<Vec<Listed>> {
    let found = operator::list(db, Some(ids)).await?;
    match ids.iter().find(|id| !found.iter().any(|listed| listed.id == **id)) {
        Some(id) => bail!("no organisation has this id, {id}: `organizations list` shows them all"),
        None => Ok(found),
    }
}

async fn disable(db: &PgPool, registry: &Registry, listed: &Listed) -> Result<()> {
    if listed.personal {
        return disable_account(registry, &users::find(db, &listed.id.to_string()).await?).await;
    }
    let mut write = registry.write(&Author::operator(listed.id)).await?;
    operator::set_disabled(write.db(), listed.id, true).await?;
    owners::disable_all(&mut write, listed.id).await?;
    write.commit(Change::new(Action::OrganizationDisabled, listed.id)).await?;
    println!("Disabled {}, with its sites and agents.", name(listed));
    Ok(())
}

async fn enable(db: &PgPool, listed: &Listed) -> Result<()> {
    if listed.personal {
        users::enable(db, &users::find(db, &listed.id.to_string()).await?).await?;
    } else {
        let mut transaction = db.begin().await?;
        operator::set_disabled(&mut transaction, listed.id, false).await?;
        audit::commit(transaction, &Author::operator(listed.id), Change::new(Action::OrganizationEnabled, listed.id))
            .await?;
    }
    if find(db, &[listed.id]).await?[0].is_enabled {
        println!("Enabled {}. Its members can enable its sites and agents.", name(listed));
    } else {
        println!("Enabled {}, but its owners are disabled: `users enable` one.", name(listed));
    }
    Ok(())
}

pub async fn run(command: Command, settings: &Settings) -> Result<()> {
    let db = settings.database()?;
    stores::wait_for_schema(&db).await?;
    match command {
        Command::List => operator::list(&db, None).await?.iter().for_each(|listed| println!("{}", describe(listed))),
        Command::Owner { id } => {
            let owner = owners::of(&registry(&db, settings)?, &id.trim().to_lowercase()).await?;
            let owner = owner.context("no site or agent here has this id; it may have been deleted")?;
            println!("{}", describe(&find(&db, &[owner]).await?[0]));
        }
        Command::Heaviest { hours, top } => {
            let loads = heaviest::list(&db, hours, top).await?;
            let named =
                operator::list(&db, Some(&loads.iter().map(|load| load.organization).collect::<Vec<_>>())).await?;
            // Apart from the rows, so that those can be piped into `disable`.
            eprintln!("{:36}  {:>12}  {:>12}  {:>12}  name (owners)", "id", "site events", "agent events", "requests");
            for heaviest::Load { organization, site_events, agent_events, requests } in loads {
                let name = named.iter().find(|listed| listed.id == organization).map(name).unwrap_or_default();
                println!("{organization}  {site_events:12}  {agent_events:12}  {requests:12}  {name}");
            }
        }
        Command::Disable { ids } => {
            let registry = registry(&db, settings)?;
            for listed in find(&db, &ids).await? {
                disable(&db, &registry, &listed).await?;
            }
        }
        Command::Enable { ids } => {
            for listed in find(&db, &ids).await? {
                enable(&db, &listed).await?;
            }
        }
        Command::Delete { id } => {
            let name = name(&find(&db, &[id]).await?[0]);
            erasure::erase_organization(&registry(&db, settings)?, &Author::operator(id)).await?;
            println!("Deleted {name}. The management service now removes its history.");
        }
        Command::AllowInvitations { id } | Command::ForbidInvitations { id } => {
            let admits = matches!(command, Command::AllowInvitations { .. });
            find(&db, &[id]).await?;
            operator::set_admits_newcomers(&db, id, admits).await?;
            println!(
                "The invitations of {id} admit {}.",
                if admits { "new people" } else { "only people who have an account" }
            );
        }
    }
    Ok(())
}
