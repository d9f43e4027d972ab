//! `notahuman-server users`.

use std::sync::Arc;

use anyhow::{Context, anyhow, bail};
use futures_util::future::try_join_all;
use notahuman_accounts::{
    Password, User,
    company::identities,
    mail::Notice,
    second_factor,
    users::{self, Credential, Details, Ensured},
};
use notahuman_audit::{Action, Actor, Author, Change};
use notahuman_management_service::erasure;
use notahuman_organizations::operator;
use notahuman_protocol::{id, text::Email};
use notahuman_registry::{Registry, owners};
use sqlx::PgPool;
use uuid::Uuid;

use crate::{components::Components, settings::Settings, stores};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Add an account, even where sign-up is closed
    Add {
        email: Email,
        /// With Supabase: its id for the user
        #[arg(long, conflicts_with = "password_stdin")]
        supabase_id: Option<Uuid>,
        /// With company sign-in: the provider's subject for the user, who then has no password
        #[arg(long, conflicts_with_all = ["password_stdin", "supabase_id"], value_parser = subject)]
        oidc_subject: Option<String>,
        #[command(flatten)]
        password: PasswordSource,
    },
    /// Make sure that an account exists, with the password in NOTAHUMAN_ACCOUNT_PASSWORD or this Supabase id
    Ensure {
        #[arg(env = "NOTAHUMAN_ACCOUNT_EMAIL")]
        email: Email,
        /// With Supabase: its id for the user
        #[arg(long, env = "NOTAHUMAN_ACCOUNT_SUPABASE_ID", value_parser = |id: &str| id.trim().parse::<Uuid>())]
        supabase_id: Option<Uuid>,
    },
    /// List the accounts, with how each came in and how it signs in
    List,
    /// Set a new password, and end the account's sessions
    ResetPassword {
        /// Its e-mail address or id
        account: String,
        #[command(flatten)]
        password: PasswordSource,
    },
    /// Let company sign-in lead to an account that exists
    Connect {
        account: String,
        /// The provider's subject for its owner
        #[arg(value_parser = subject)]
        subject: String,
    },
    /// Turn off the second factor of someone who has lost the app and the recovery codes
    RemoveSecondFactor { account: String },
    /// Shut accounts out, and disable their sites and agents
    Disable {
        #[arg(required = true)]
        accounts: Vec<String>,
    },
    /// Erase an account, with the organisations in which it is alone, and their history
    Delete { account: String },
    /// Let a disabled account sign in again
    Enable { account: String },
}

#[derive(clap::Args)]
pub struct PasswordSource {
    /// Read the password from standard input, instead of making one up and printing it
    #[arg(long)]
    password_stdin: bool,
}

impl PasswordSource {
    /// The password, and a line that shows it if it was made up.
    fn get(&self) -> anyhow::Result<(Password, String)> {
        let mut text = String::new();
        let shown = if self.password_stdin {
            std::io::stdin().read_line(&mut text)?;
            String::new()
        } else {
            text = id::random("", 24);
            format!("\nPassword: {text}")
        };
        Ok((password(without_line_end(&text))?, shown))
    }
}

fn subject(text: &str) -> Result<String, &'static str> {
    Some(text.trim().to_owned())
        .filter(|subject| (1..=255).contains(&subject.len()))
        .ok_or("expected 1 to 255 characters")
}

fn describe(user: &Details) -> String {
    let is_supabases = !user.has_password && user.company_subjects.is_empty();
    let ways = [
        ("password", user.has_password),
        ("company", !user.company_subjects.is_empty()),
        ("supabase", is_supabases),
        ("code", user.has_second_factor),
    ];
    let ways = ways.iter().filter(|(_, is_used)| *is_used).map(|(way, _)| *way).collect::<Vec<_>>().join("+");
    let status = if user.disabled { "disabled" } else { "active" };
    let address = match user.email_confirmed_at {
        Some(_) => "confirmed",
        None if is_supabases => "-",
        None => "unconfirmed",
    };
    format!(
        "{}  {}  {:10}  {ways:21}  {status:8}  {address:11}  {}",
        user.id,
        user.created_at,
        user.came_by,
        user.email.escape_debug()
    )
}

fn without_line_end(text: &str) -> &str {
    text.trim_end_matches(['\r', '\n'])
}

fn password(text: &str) -> anyhow::Result<Password> {
    Password::new(text).map_err(|why| anyhow!("{}", why.message()))
}

async fn ensure(db: &PgPool, email: &Email, credential: Credential<'_>) -> anyhow::Result<()> {
    let done = match users::ensure(db, email, credential).await? {
        Ensured::Added => "Added",
        Ensured::Kept => "Kept",
        Ensured::PasswordChanged => "Changed the password of",
        Ensured::Replaced => "Replaced the empty account that had signed up as",
    };
    println!("{done} {email}.");
    Ok(())
}

pub(crate) fn registry(db: &PgPool, settings: &Settings) -> anyhow::Result<Registry> {
    let redis = settings.redis()?;
    Ok(Registry::new(db.clone(), redis.clone(), Arc::new(settings.rate_limits(redis)?)))
}

pub(crate) async fn disable(registry: &Registry, user: &User) -> anyhow::Result<()> {
    let mut write = registry.write(&Author::operator(user.id)).await?;
    users::disable(write.db(), user).await?;
    let ended = operator::left_without_owner(write.db(), user.id).await?;
    for organization in &ended {
        owners::disable_all(&mut write, *organization).await?;
    }
    write.commit(Change::new(Action::AccountDisabled, user.id).also_in(ended.iter().copied())).await?;
    println!("Disabled {}, with its sites and agents.", user.email);
    for organization in ended.iter().filter(|organization| **organization != user.id) {
        println!("Disabled those of the organisation {organization} too, which has no other owner.");
    }
    Ok(())
}

pub async fn run(command: Command, settings: &Settings) -> anyhow::Result<()> {
    let db = settings.database()?;
    stores::wait_for_schema(&db).await?;
    match command {
        Command::Add { email, supabase_id: Some(id), .. } => {
            users::add(&db, &email, Credential::Supabase(id)).await?;
            println!("Added {email} ({id}).");
        }
        Command::Add { email, oidc_subject: Some(subject), .. } => {
            let company = settings.company()?.context("NOTAHUMAN_OIDC_ISSUER is not set")?;
            let user = users::add(&db, &email, Credential::Company(&company.client.issuer, &subject)).await?;
            println!("Added {email} ({}).", user.id);
        }
        Command::Ensure { email, supabase_id: Some(id) } => ensure(&db, &email, Credential::Supabase(id)).await?,
        Command::Add { .. } | Command::Ensure { .. } if settings.supabase()?.is_some() => {
            bail!("with Supabase, name the user with --supabase-id")
        }
        Command::Add { email, password, .. } => {
            let (password, shown) = password.get()?;
            let user = users::add(&db, &email, Credential::Password(&password)).await?;
            println!("Added {email} ({}).{shown}", user.id);
        }
        Command::Ensure { email, .. } => {
            let text = std::env::var("NOTAHUMAN_ACCOUNT_PASSWORD").context("NOTAHUMAN_ACCOUNT_PASSWORD is not set")?;
            let password = password(without_line_end(&text)).context("NOTAHUMAN_ACCOUNT_PASSWORD is not valid")?;
            ensure(&db, &email, Credential::Password(&password)).await?;
        }
        Command::List => users::list(&db).await?.iter().for_each(|user| println!("{}", describe(user))),
        Command::ResetPassword { account, password } => {
            let (user, (password, shown)) = (users::find(&db, &account).await?, password.get()?);
            users::set_password(&db, &user, &password).await?;
            println!("Changed the password of {}, and ended its sessions.{shown}", user.email);
            if settings.mailer()?.is_some() {
                let notice = async {
                    let accounts = Components::new(settings)?.accounts;
                    anyhow::Ok(accounts.notify(&mut *db.acquire().await?, &user, Notice::PasswordChanged).await?)
                };
                notice.await.context("the password is changed, but its owner could not be told")?;
            }
        }
        Command::Connect { account, subject } => {
            let (user, accounts) = (users::find(&db, &account).await?, Components::new(settings)?.accounts);
            identities::connect(&accounts, &Author::operator(user.id), &user, &subject).await?;
            println!("That company sign-in now leads to {}.", user.email);
        }
        Command::RemoveSecondFactor { account } => {
            let user = users::find(&db, &account).await?;
            second_factor::remove_lost(&Components::new(settings)?.accounts, &user).await?;
            println!("Turned off the second factor of {}.", user.email);
        }
        Command::Disable { accounts } => {
            // All are found first, so that a slip in one name changes nothing.
            let found = accounts.iter().map(async |account| users::find(&db, account).await.context(account.clone()));
            let (found, registry) = (try_join_all(found).await?, registry(&db, settings)?);
            for user in &found {
                disable(&registry, user).await?;
            }
        }
        Command::Delete { account } => {
            let user = users::find(&db, &account).await?;
            erasure::erase_account(&registry(&db, settings)?, &user, Actor::Operator).await?;
            println!("Deleted {}. The management service now removes its history.", user.email);
        }
        Command::Enable { account } => {
            let user = users::find(&db, &account).await?;
            users::enable(&db, &user).await?;
            println!("Enabled {}. Its owner can enable its sites and agents.", user.email);
        }
    }
    Ok(())
}
