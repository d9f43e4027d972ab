//! A site's response, as a model is given it.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use encoding_rs::{Encoding, UTF_8};
use reqwest::{Response, header::CONTENT_TYPE};
use serde_json::{Value, json};

const MAX_BODY: usize = 100_000;

pub async fn describe(mut response: Response) -> Result<Value> {
    let mut body = Vec::new();
    while body.len() <= MAX_BODY
        && let Some(chunk) = response.chunk().await.context("the answer was cut short")?
    {
        body.extend(chunk);
    }
    let truncated = body.len() > MAX_BODY;
    body.truncate(MAX_BODY);
    let (text, ..) = charset(&response).unwrap_or(UTF_8).decode(&body);
    let lines = |name| response.headers().get_all(name).iter().map(|line| String::from_utf8_lossy(line.as_bytes()));
    let headers = response.headers().keys().map(|name| (name.as_str(), Vec::from_iter(lines(name)).join(", ")));
    Ok(json!({
        "status": response.status().as_u16(),
        "headers": BTreeMap::from_iter(headers),
        // The cut may have gone through a character.
        "body": text.strip_suffix(char::REPLACEMENT_CHARACTER).filter(|_| truncated).unwrap_or(&text),
        "truncated": truncated,
    }))
}

fn charset(response: &Response) -> Option<&'static Encoding> {
    let media_type: mime::Mime = response.headers().get(CONTENT_TYPE)?.to_str().ok()?.parse().ok()?;
    Encoding::for_label(media_type.get_param(mime::CHARSET)?.as_str().as_bytes())
}
