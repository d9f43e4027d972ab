//! `notahuman-server users`.

use anyhow::{Context, anyhow, bail};
use argon2::{Argon2, password_hash::PasswordVerifier};
use notahuman_management::{
    auth::Password,
    users::{self, Credential},
};
use notahuman_protocol::{Code, id, text::Email};
use sqlx::PgPool;
use uuid::Uuid;

use crate::{settings::Settings, stores};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Add an account, even where sign-up is closed
    Add {
        email: Email,
        /// With Supabase: its id for the user
        #[arg(long, conflicts_with = "password_stdin")]
        supabase_id: Option<Uuid>,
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
    /// List the accounts
    List,
    /// Set a new password, and end the account's sessions
    ResetPassword {
        /// Its e-mail address or id
        account: String,
        #[command(flatten)]
        password: PasswordSource,
    },
    /// Shut an account out, and disable its sites and agents
    Disable { account: String },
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

fn without_line_end(text: &str) -> &str {
    text.trim_end_matches(['\r', '\n'])
}

fn password(text: &str) -> anyhow::Result<Password> {
    Password::new(text).map_err(|why| anyhow!("{}", why.message()))
}

/// An account that exists gets this password too: with sign-up open, a stranger may have taken the address first.
async fn ensure(db: &PgPool, email: &Email, text: &str) -> anyhow::Result<&'static str> {
    let wanted = password(text).context("NOTAHUMAN_ACCOUNT_PASSWORD is not valid")?;
    match users::add(db, email, Credential::Password(&wanted)).await {
        Err(error) if error.code() == Code::Conflict => {}
        added => return Ok(added.map(|_| "Added")?),
    }
    let stored = sqlx::query_as("select id, password_hash from users where email = $1 and password_hash is not null");
    let (id, hash): (Uuid, String) = stored.bind(email).fetch_one(db).await?;
    // Setting the same password again would end its sessions each time that a pod starts.
    if Argon2::default().verify_password(text.as_bytes(), hash.as_str()).is_ok() {
        return Ok("Kept");
    }
    users::set_password(db, &users::find(db, &id.to_string()).await?, &wanted, None).await?;
    Ok("Changed the password of")
}

pub async fn run(command: Command, settings: &Settings) -> anyhow::Result<()> {
    let db = settings.database()?;
    stores::wait_for_schema(&db).await;
    match command {
        Command::Add { email, supabase_id: Some(id), .. } => {
            users::add(&db, &email, Credential::Supabase(id)).await?;
            println!("Added {email} ({id}).");
        }
        Command::Ensure { email, supabase_id: Some(id) } => {
            match users::add(&db, &email, Credential::Supabase(id)).await {
                Err(error) if error.code() == Code::Conflict => println!("Kept {email}."),
                added => println!("Added {}.", added?.email),
            }
        }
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
            println!("{} {email}.", ensure(&db, &email, without_line_end(&text)).await?);
        }
        Command::List => {
            for user in users::list(&db).await? {
                let provider = if user.is_builtin { "built-in" } else { "supabase" };
                let status = if user.disabled { "disabled" } else { "active" };
                println!("{}  {}  {provider}  {status:8}  {}", user.id, user.created_at, user.email.escape_debug());
            }
        }
        Command::ResetPassword { account, password } => {
            let (user, (password, shown)) = (users::find(&db, &account).await?, password.get()?);
            users::set_password(&db, &user, &password, None).await?;
            println!("Changed the password of {}, and ended its sessions.{shown}", user.email);
        }
        Command::Disable { account } => {
            let (user, core) = (users::find(&db, &account).await?, settings.core_of("localhost".parse()?)?);
            users::disable(&core, &user).await?;
            println!("Disabled {}, with its sites and agents.", user.email);
        }
        Command::Enable { account } => {
            let user = users::find(&db, &account).await?;
            users::enable(&db, &user).await?;
            println!("Enabled {}. Its owner can enable its sites and agents.", user.email);
        }
    }
    Ok(())
}
