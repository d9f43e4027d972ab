//! What browsers and agents read: the widget, the pages of a challenge and of a published agent, and `/llms.txt`.

use std::sync::{Arc, LazyLock};

use askama::Template;
use axum::{extract::State, response::Response};
use notahuman_common::{Error, Result, http::Call};
use notahuman_protocol::{Code, Origin, Status, Timestamp, challenge::Challenge, id};
use notahuman_web::Asset;

use crate::{ChallengeService, published::PublishedAgent};

pub async fn widget(call: Call) -> Response {
    static WIDGET: LazyLock<Asset> = LazyLock::new(|| Asset::new(Asset::JS, include_str!("../assets/widget.js")));
    WIDGET.respond(&call)
}

#[derive(Template)]
#[template(path = "llms.txt")]
struct Instructions<'a> {
    issuer: &'a Origin,
}

pub async fn instructions(State(state): State<Arc<ChallengeService>>) -> String {
    Instructions { issuer: &state.challenges.issuer }.to_string()
}

#[derive(Template)]
#[template(path = "challenge.html")]
struct ChallengePage<'a> {
    found: &'a Result<Challenge>,
    json: String,
    /// The styles are inline because the service that has the stylesheet may not be exposed.
    style_nonce: String,
}

pub fn challenge(found: &Result<Challenge>) -> Response {
    let json = found.as_ref().map(|challenge| format!("{:#}", serde_json::json!(challenge))).unwrap_or_default();
    let page = ChallengePage { found, json, style_nonce: id::random("", 26) };
    respond(&page, &page.style_nonce, found)
}

#[derive(Template)]
#[template(path = "agent.html")]
struct AgentPage<'a> {
    found: &'a Result<PublishedAgent>,
    style_nonce: String,
}

pub fn agent(found: &Result<PublishedAgent>) -> Response {
    let page = AgentPage { found, style_nonce: id::random("", 26) };
    respond(&page, &page.style_nonce, found)
}

fn respond<T>(page: &impl Template, style_nonce: &str, found: &Result<T>) -> Response {
    let page = notahuman_web::page(page, &format!("img-src data:; style-src 'nonce-{style_nonce}'"));
    match found {
        Ok(_) => page,
        Err(error) => Error::respond_with(error.code(), page),
    }
}
