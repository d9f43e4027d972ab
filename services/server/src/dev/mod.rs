//! `notahuman-server dev`: the whole product on one machine, with its own stores in a data folder.

mod demo;

use std::{
    fs::{self, File},
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result};
use notahuman_dev_stores::{Stores, write_private};

use crate::{
    keys,
    serve::{Server, Service, stop_signal},
    settings::Settings,
};

#[derive(clap::Args)]
pub struct Options {
    /// The port for all five services, on loopback
    #[arg(long, default_value_t = 8080, value_parser = clap::value_parser!(u16).range(1..))]
    port: u16,
    /// Where everything is kept [default: notahuman/dev in your data folder]
    #[arg(long)]
    data_dir: Option<PathBuf>,
}

pub async fn run(options: Options, mut settings: Settings) -> Result<()> {
    let stop = stop_signal()?;
    let folder = options.data_dir.or_else(|| Some(dirs::data_local_dir()?.join("notahuman/dev")));
    let folder = std::path::absolute(folder.context("there is no data folder: pass --data-dir")?)?;
    fs::DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(&folder)
        .with_context(|| format!("cannot make {}", folder.display()))?;
    let lock =
        File::create(folder.join("dev.lock")).with_context(|| format!("cannot write in {}", folder.display()))?;
    lock.try_lock()
        .with_context(|| format!("another `dev` is using {}: stop it, or pass --data-dir", folder.display()))?;
    let port = options.port;
    std::net::TcpListener::bind(("127.0.0.1", port)).with_context(|| format!("cannot use port {port}: pass --port"))?;

    println!("Starting Postgres, Redis and NATS in {}", folder.display());
    let mut stores = Stores::start(&folder)?;
    configure(&mut settings, &stores, &folder, port)?;
    let serve = async {
        let start = async {
            crate::stores::migrate(&settings.database()?, None).await?;
            Server::start(Service::All, &settings).await
        };
        let Some(server) = stop.run_until_cancelled(start).await.transpose()? else { return Ok(()) };
        if let Some(Err(cause)) = stop.run_until_cancelled(demo::run(&server.components, &folder)).await {
            println!("\nThe demo did not finish: {cause:#}\nnotahuman is running at {}", server.components.issuer);
        }
        server.run_until(&stop).await
    };
    let watch = async {
        loop {
            tokio::time::sleep(Duration::from_millis(500)).await;
            stores.check()?;
        }
    };
    tokio::select! {
        outcome = serve => outcome,
        outcome = watch => outcome,
    }
}

/// Points the settings at the private stores, and saves them for the operator's other commands.
fn configure(settings: &mut Settings, stores: &Stores, folder: &Path, port: u16) -> Result<()> {
    let keys_file = folder.join("keys.json");
    keys::change_file(&keys::Command::Init, &keys_file)?;
    settings.prints_mail = true;
    settings.listen = Some(format!("127.0.0.1:{port}"));
    let issuer = settings.public_url.clone().unwrap_or_else(|| format!("http://localhost:{port}"));
    let mut exports = String::new();
    for (name, setting, value) in [
        ("PUBLIC_URL", &mut settings.public_url, issuer),
        ("DATABASE_URL", &mut settings.database_url, stores.postgres.url.clone()),
        ("REDIS_URL", &mut settings.redis_url, stores.redis.url.clone()),
        ("NATS_URL", &mut settings.nats_url, stores.nats.url.clone()),
        ("KEYS_FILE", &mut settings.keys_file, keys_file.display().to_string()),
    ] {
        exports += &format!("export NOTAHUMAN_{name}={}\n", quoted(&value));
        *setting = Some(value);
    }
    write_private(&folder.join("env"), &exports)
}

/// As one word of a shell command.
fn quoted(text: impl std::fmt::Display) -> String {
    let text = text.to_string();
    let is_plain = text.bytes().all(|c| c.is_ascii_alphanumeric() || b"/._-:@".contains(&c));
    if is_plain { text } else { format!("'{}'", text.replace('\'', r"'\''")) }
}
