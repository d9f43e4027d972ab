//! `notahuman fetch`, with curl's options.

use std::io::{Read, Write};

use crate::{Fetcher, Identity, ProveOptions};
use anyhow::{Context, Result, ensure};
use notahuman_protocol::error::ErrorBody;
use reqwest::{
    Method, Request, Url,
    header::{CONTENT_TYPE, HeaderName, HeaderValue, LOCATION},
};

/// How much of a body is kept, in case it is a gate's reason for refusing.
const MAX_REFUSAL: usize = 4096;

#[derive(clap::Args)]
pub struct Options {
    /// Its origin is the only one that anything is signed for. Redirects are not followed
    url: String,
    /// The method [default: GET, or POST with --data]
    #[arg(short = 'X', long = "request", value_name = "METHOD")]
    method: Option<String>,
    /// A header, as 'Name: value'
    #[arg(short = 'H', long = "header", value_name = "HEADER")]
    headers: Vec<String>,
    /// The body, or @FILE, or @- for standard input. Several are joined with &
    #[arg(short, long, allow_hyphen_values = true)]
    data: Vec<String>,
    /// Print the status and the headers too
    #[arg(short, long)]
    include: bool,
}

pub async fn run(options: Options, fetcher: &Fetcher, signer: &ProveOptions) -> Result<()> {
    let parts = options.data.iter().map(|data| read(data)).collect::<Result<Vec<_>>>()?;
    let body = (!parts.is_empty()).then(|| parts.join(&b'&'));
    let headers = options.headers.iter().map(|line| line.split_once(':').context("write a header as 'Name: value'"));
    let (url, _) = crate::parse_url(&options.url)?;
    let request = request(url, options.method.as_deref(), headers.collect::<Result<Vec<_>>>()?, body)?;

    let mut response = fetcher.fetch(&Identity::load()?, request, signer).await?;
    let mut out = std::io::stdout().lock();
    if options.include {
        writeln!(out, "{:?} {}", response.version(), response.status())?;
        for (name, value) in response.headers() {
            writeln!(out, "{name}: {}", String::from_utf8_lossy(value.as_bytes()))?;
        }
        writeln!(out)?;
    }
    let mut start = Vec::new();
    while let Some(chunk) = response.chunk().await.context("the answer was cut short")? {
        start.extend(chunk.iter().take(MAX_REFUSAL - start.len()));
        out.write_all(&chunk)?;
        out.flush()?;
    }
    let status = response.status();
    if let Some(location) = response.headers().get(LOCATION).filter(|_| status.is_redirection()) {
        eprintln!("notahuman: not following the redirect to {location:?}");
    }
    let cause = || serde_json::from_slice(&start).map(|ErrorBody { error }| format!(": {error}")).unwrap_or_default();
    ensure!(status.as_u16() < 400, "the site answered {status}{}", cause().replace(char::is_control, " "));
    Ok(())
}

/// As with curl, a body makes it a POST of a form unless the caller says otherwise.
pub fn request<'a>(
    url: Url,
    method: Option<&str>,
    headers: impl IntoIterator<Item = (&'a str, &'a str)>,
    body: Option<Vec<u8>>,
) -> Result<Request> {
    let method = method.unwrap_or(if body.is_some() { "POST" } else { "GET" }).trim().to_ascii_uppercase();
    let method: Method = method.parse().with_context(|| format!("{method:?} is not a method"))?;
    let mut request = Request::new(method, url);
    for (name, value) in headers {
        let name: HeaderName = name.trim().parse().with_context(|| format!("{name:?} is not a header's name"))?;
        let value = value.trim().parse().with_context(|| format!("the header {name} has a control character"))?;
        request.headers_mut().append(name, value);
    }
    if let Some(body) = body {
        let form = HeaderValue::from_static("application/x-www-form-urlencoded");
        request.headers_mut().entry(CONTENT_TYPE).or_insert(form);
        *request.body_mut() = Some(body.into());
    }
    Ok(request)
}

fn read(data: &str) -> Result<Vec<u8>> {
    match data.strip_prefix('@') {
        None => Ok(data.into()),
        Some("-") => {
            let mut body = Vec::new();
            std::io::stdin().read_to_end(&mut body).context("cannot read standard input")?;
            Ok(body)
        }
        Some(path) => std::fs::read(path).with_context(|| format!("cannot read {path}")),
    }
}
