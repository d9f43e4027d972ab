//! `notahuman-server organizations`.

use anyhow::anyhow;
use notahuman_organizations::operator;
use notahuman_protocol::Code;
use uuid::Uuid;

use crate::{settings::Settings, stores};

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the organisations, with their owners
    List,
    /// Let an organisation's invitations admit new people, although sign-up is closed
    AllowInvitations { id: Uuid },
    /// Let it invite only people who have an account
    ForbidInvitations { id: Uuid },
}

pub async fn run(command: Command, settings: &Settings) -> anyhow::Result<()> {
    let db = settings.database()?;
    stores::wait_for_schema(&db).await?;
    match command {
        Command::List => {
            for listed in operator::list(&db).await? {
                let status = if listed.is_enabled { "active" } else { "disabled" };
                let newcomers = if listed.admits_newcomers { "admits-newcomers" } else { "-" };
                let (name, owners) = (listed.name.escape_debug(), listed.owners.join(", "));
                let operator::Listed { id, created_at, members, .. } = listed;
                println!(
                    "{id}  {created_at}  {status:8}  {newcomers:16}  {members:4}  {name} ({})",
                    owners.escape_debug()
                );
            }
        }
        Command::AllowInvitations { id } | Command::ForbidInvitations { id } => {
            let admits = matches!(command, Command::AllowInvitations { .. });
            operator::set_admits_newcomers(&db, id, admits).await.map_err(|error| match error.code() {
                Code::NotFound => anyhow!("no organisation has this id: `organizations list` shows them all"),
                _ => error.into(),
            })?;
            println!(
                "The invitations of {id} admit {}.",
                if admits { "new people" } else { "only people who have an account" }
            );
        }
    }
    Ok(())
}
