//! `notahuman directory`: the agent's own key directory, printed or served.

use std::net::SocketAddr;

use crate::{Identity, IdentityFile};
use anyhow::{Context, Result, ensure};
use axum::{Router, http::StatusCode, routing::get};
use notahuman_protocol::{
    Origin, Timestamp,
    directory::DirectoryUrl,
    httpsig::signed_directory,
    key::{Jwks, PrivateKey},
};

/// A signature begins this many seconds ago, for a verifier whose clock is behind.
const SKEW: i64 = 60;
const DAY: i64 = 24 * 60 * 60;

#[derive(clap::Args)]
pub struct Options {
    /// The directory's public URL, which its response is signed for
    #[arg(long = "as", value_name = "URL", requires = "signed")]
    url: Option<DirectoryUrl>,
    /// Serve it, signed, on this address, for a proxy that ends TLS
    #[arg(long, value_name = "IP:PORT", group = "signed", requires = "url")]
    serve: Option<SocketAddr>,
    /// Print the headers for a static host to send with it, signed for this many days
    #[arg(long, value_name = "DAYS", group = "signed", requires = "url", value_parser = clap::value_parser!(u16).range(1..))]
    headers: Option<u16>,
}

pub async fn run(Options { url, serve, headers }: Options) -> Result<()> {
    let identity = Identity::load()?;
    let Some(url) = url else {
        let key = own_key(identity)?.public();
        println!("{}", serde_json::to_string_pretty(&Jwks { keys: vec![key.jwk(key.thumbprint())] })?);
        return Ok(());
    };
    let origin: Origin = url.as_str().parse()?;
    ensure!(!identity.issuers.contains_key(&origin), "{origin} is your issuer, which serves that directory itself");
    let key = own_key(identity)?;
    let sign = move |days: u16| {
        let now = Timestamp::now().seconds();
        signed_directory(&origin, &key, now - SKEW..now + DAY * i64::from(days))
    };
    let Some(address) = serve else {
        for (name, value) in &sign(headers.unwrap_or(1))?.0 {
            println!("{name}: {}", value.to_str()?);
        }
        return Ok(());
    };
    let listener =
        tokio::net::TcpListener::bind(address).await.with_context(|| format!("cannot listen on {address}"))?;
    let path = url.location().path().to_owned();
    eprintln!("Serving {} at http://{}{path}", url.location(), listener.local_addr()?);
    // Not as a route, whose pattern would give some of a path's characters a meaning.
    let answer = async move |uri: axum::http::Uri| match uri.path() == path {
        true => sign(1).map_err(|_| StatusCode::INTERNAL_SERVER_ERROR),
        false => Err(StatusCode::NOT_FOUND),
    };
    Ok(axum::serve(listener, Router::new().fallback(get(answer))).await?)
}

/// It is made and saved on first use.
fn own_key(identity: Identity) -> Result<PrivateKey> {
    if let Some(key) = identity.directory_key {
        return Ok(key);
    }
    let mut file = IdentityFile::open_default()?;
    let key = file.identity.directory_key.get_or_insert_with(PrivateKey::random).clone();
    file.save()?;
    Ok(key)
}
