//! `notahuman`, the agent's program.

mod allow;
mod curl;
mod directory;
mod mcp;
mod oauth_client;

use std::{process::ExitCode, time::Duration};

use crate::{Fetcher, Identity, IdentityFile, Issuer, KeyState, ProveOptions};
use anyhow::{bail, ensure};
use clap::Parser;
use notahuman_protocol::{Code, Origin, directory::DirectoryUrl, origin::OriginPattern};
use serde_json::json;

/// Prove which agent you are to a site that uses notahuman.
///
/// The identity is in the file that NOTAHUMAN_IDENTITY names (by default notahuman/identity.json in your config
/// folder), or in NOTAHUMAN_IDENTITY_JSON. A pod or a CI job needs none: set NOTAHUMAN_ISSUER, NOTAHUMAN_AGENT_ID and,
/// outside GitHub Actions, NOTAHUMAN_WORKLOAD_TOKEN_FILE.
#[derive(Parser)]
#[command(name = "notahuman", version)]
enum Command {
    /// Make a key and register it at an issuer
    Register(NewKey),
    /// Answer a challenge, and print the token
    Prove {
        /// The challenge's URL or id
        challenge: String,
        /// The site that you know you are on. Take it from your own address bar, never from the page's text
        #[arg(long)]
        origin: Origin,
        #[command(flatten)]
        signer: Signer,
        /// Print the whole answer, or the refusal, as JSON
        #[arg(long)]
        json: bool,
    },
    /// Request a URL as this agent, and print the body
    Fetch {
        #[command(flatten)]
        request: curl::Options,
        #[command(flatten)]
        signer: Signer,
        #[command(flatten)]
        waiting: Waiting,
    },
    /// Show who this identity is at each issuer
    Whoami {
        /// Print it as JSON
        #[arg(long)]
        json: bool,
        /// First ask each issuer whether the agent is published, and save that
        #[arg(long)]
        refresh: bool,
    },
    /// Print or serve the key directory to publish at /.well-known/http-message-signatures-directory
    Directory(directory::Options),
    /// Print the client id for a stock OAuth or MCP client that uses private_key_jwt
    OauthClient {
        #[command(flatten)]
        signer: Signer,
        /// Print the private key instead. Whoever has it is this agent
        #[arg(long, value_name = "FORMAT", ignore_case = true)]
        private_key: Option<oauth_client::KeyFormat>,
    },
    /// Let `notahuman mcp` deal with these origins unasked, and print the list
    Allow {
        /// An origin, or *.example.com for its subdomains. NOTAHUMAN_ALLOWED_ORIGINS adds more
        #[arg(value_name = "ORIGIN")]
        origins: Vec<OriginPattern>,
        /// Take them off the list
        #[arg(long, requires = "origins")]
        remove: bool,
    },
    /// Serve prove, fetch and whoami to an MCP host, on standard input and output
    Mcp {
        #[command(flatten)]
        signer: Signer,
        #[command(flatten)]
        waiting: Waiting,
    },
}

#[derive(clap::Args)]
struct NewKey {
    /// The issuer's public URL
    #[arg(long, value_name = "URL")]
    issuer: Origin,
    /// A registration token (reg_…) from the agent's owner
    #[arg(long, env = "NOTAHUMAN_REGISTRATION_TOKEN", hide_env_values = true)]
    token: String,
    /// A name for the key, shown to the agent's owner
    #[arg(long)]
    label: Option<String>,
    /// Use a new key although one is registered already. Copies of the old one go on working
    #[arg(long)]
    replace: bool,
    /// Replace the key, and have the issuer revoke the old one as it activates the new
    #[arg(long)]
    retire: bool,
}

#[derive(clap::Args)]
struct Signer {
    /// The issuer to use: one of several, or for a published agent one that is not at a public HTTPS address
    #[arg(long, value_name = "URL")]
    issuer: Option<Origin>,
    /// Sign by Web Bot Auth, as the agent that publishes `notahuman directory` here
    #[arg(long = "as", value_name = "URL")]
    directory: Option<DirectoryUrl>,
}

#[derive(clap::Args)]
struct Waiting {
    /// After a 429 or 503 that says when to come back, send the request again, for up to this long
    #[arg(long, value_name = "SECONDS", default_value_t = 0)]
    max_wait: u64,
}

impl From<Waiting> for Fetcher {
    fn from(Waiting { max_wait }: Waiting) -> Self {
        Self::waiting_up_to(Duration::from_secs(max_wait))
    }
}

impl From<Signer> for ProveOptions {
    fn from(Signer { issuer, directory }: Signer) -> Self {
        Self { issuer, directory }
    }
}

#[tokio::main(flavor = "current_thread")]
pub async fn main() -> ExitCode {
    match run(Command::parse()).await {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            // It may quote a stranger's issuer.
            eprintln!("notahuman: {}", format!("{error:#}").replace(char::is_control, " "));
            ExitCode::FAILURE
        }
    }
}

async fn run(command: Command) -> anyhow::Result<()> {
    match command {
        Command::Register(new_key) => register(new_key).await,
        Command::Prove { challenge, origin, signer, json } => {
            let answer = crate::prove(&Identity::load()?, &challenge, &origin, &signer.into()).await;
            match &answer {
                Ok(verification) if json => println!("{}", serde_json::to_string_pretty(verification)?),
                Ok(verification) => println!("{}", verification.token.as_deref().unwrap_or_default()),
                Err(crate::Error::Refused(refusal)) if json => println!("{:#}", json!({ "error": refusal })),
                Err(_) => {}
            }
            Ok(answer.map(drop)?)
        }
        Command::Whoami { json, refresh } => whoami(json, refresh).await,
        Command::Directory(options) => directory::run(options).await,
        Command::OauthClient { signer, private_key } => oauth_client::run(&signer.into(), private_key).await,
        Command::Fetch { request, signer, waiting } => curl::run(request, &waiting.into(), &signer.into()).await,
        Command::Allow { origins, remove } => allow::run(origins, remove),
        Command::Mcp { signer, waiting } => mcp::serve(waiting.into(), signer.into()).await,
    }
}

async fn register(NewKey { issuer, token, label, replace, retire }: NewKey) -> anyhow::Result<()> {
    let (mut file, issuer) = (IdentityFile::open_default()?, Issuer::new(issuer)?);
    let registered = match retire {
        true => crate::register_and_retire(&mut file, &issuer, &token.into(), label.as_deref()).await,
        false => crate::register(&mut file, &issuer, &token.into(), label.as_deref(), replace).await,
    };
    let key = match registered {
        Err(crate::Error::Refused(refusal)) if refusal.code == Code::KeyLimit && replace && !retire => {
            bail!("{refusal} Or add --retire, which revokes the key that it replaces.")
        }
        registered => registered?,
    };
    println!("Registered at {} as {}, with key {}.", issuer.origin, key.agent_id, key.key_id);
    if let Some(url) = file.identity.directory_url_at(&issuer.origin) {
        println!("Other issuers know it as {url}.");
    }
    println!("The private key is in {}.", file.path().display());
    if let Some(old) = &key.replaces {
        println!("The old key, {old}, is revoked.");
    } else if let Some(old) = file.identity.issuers[&issuer.origin].newest(KeyState::Replaced) {
        println!("The old key, {}, works until the agent's owner revokes it.", old.key_id);
    }
    Ok(())
}

async fn whoami(as_json: bool, refresh: bool) -> anyhow::Result<()> {
    if refresh {
        crate::refresh_published(&mut IdentityFile::open_default()?).await?;
    }
    let identity = allow::load_identity()?;
    let identity = identity.current().await?;
    let directory_key = identity.directory_key.as_ref().map(|key| key.public().thumbprint());
    let has_keys = identity.signing_keys().next().is_some() || directory_key.is_some();
    ensure!(has_keys, "there is no identity yet; run `notahuman register`");
    if as_json {
        println!("{:#}", identity.summary());
        return Ok(());
    }
    for (issuer, key) in identity.signing_keys() {
        let remark = match key.state {
            KeyState::Active if identity.is_workload() => " (a workload's, in memory)",
            KeyState::Active => "",
            _ => " (unconfirmed: run `notahuman register` again)",
        };
        println!("{} at {issuer}, with key {}{remark}", key.agent_id, key.key_id);
        if let Some(url) = identity.directory_url_at(issuer) {
            println!("published as {url}");
        }
    }
    if let Some(thumbprint) = directory_key {
        println!("directory key {thumbprint}");
    }
    Ok(())
}
