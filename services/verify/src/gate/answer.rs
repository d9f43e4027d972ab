//! The gate's answers: for a proxy, an SDK's guard, an agent and a browser.

use askama::Template;
use axum::{
    Json,
    body::{Body, to_bytes},
    http::{HeaderValue, StatusCode, header},
    response::{AppendHeaders, IntoResponse, Response},
};
use notahuman_common::{
    Error, Result,
    http::Call,
    limits::{Limit, QuotaUse},
};
use notahuman_protocol::{
    Code, Origin, Refusal, Status,
    challenge::Challenge,
    httpsig::accept_signature,
    verification::{CheckedToken, Circumstances, SubjectType},
};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Serialize;
use serde_json::json;
use utoipa::ToSchema;

use super::{
    options::{AnswerForm, Options},
    request::{Admitted, GateRequest, SECRET_HEADER},
};

const AGENT_HEADERS: [&str; 4] = ["x-agent-id", "x-agent-name", "x-agent-method", "x-agent-domain"];
/// The example for nginx has 16 kB for all of an answer's headers.
const MAX_BODY_IN_HEADER: usize = 12_000;

/// The challenge of a 401.
#[derive(Serialize, ToSchema)]
pub struct GateChallenge {
    #[serde(flatten)]
    challenge: Challenge,
    /// Why the token, pass or signature was refused, if the request had one.
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<Refusal>,
}

/// What a browser is shown in the application's place.
#[derive(Template)]
#[template(path = "gate.html")]
struct Page<'a> {
    issuer: &'a Origin,
    /// Its site key and action are the widget's.
    challenge: Option<&'a Challenge>,
    has_widget: bool,
    error: Option<&'a Refusal>,
}

/// Lets a request through with no identity. The headers are empty and not absent, so that a proxy replaces the client's.
pub fn anonymous(call: &Call, options: &Options) -> Response {
    let headers = AGENT_HEADERS.map(|name| (name, ""));
    if wants_verdict(call, options) {
        (headers, Json(json!({ "verified": false }))).into_response()
    } else {
        headers.into_response()
    }
}

/// Tells a browser that it has its cookie. It is a 401 because every proxy hands that back, and keeps it from the application.
pub fn cookie_is_set(cookie: Option<String>) -> Response {
    let done = [(header::WWW_AUTHENTICATE, "NotAHuman cookie=\"set\"")];
    (StatusCode::UNAUTHORIZED, done, AppendHeaders(cookie.map(|cookie| (header::SET_COOKIE, cookie)))).into_response()
}

/// Repeats a refusal's body in a header, as nginx's `auth_request` reads no body.
pub async fn with_body_in_header(response: Response) -> Response {
    if response.status().is_success() {
        return response;
    }
    let (mut head, body) = response.into_parts();
    let mut body = to_bytes(body, usize::MAX).await.unwrap_or_default();
    if body.len() > MAX_BODY_IN_HEADER {
        // Only the details, which may quote a signature's base, can be so long.
        let mut json: serde_json::Value = serde_json::from_slice(&body).unwrap_or_default();
        let code: Code =
            json["error"]["code"].as_str().and_then(|code| code.parse().ok()).unwrap_or(Code::InternalError);
        json["error"] = json!(Refusal::from(code));
        body = json.to_string().into();
    }
    head.headers.extend(HeaderValue::from_maybe_shared(body).ok().map(|body| (BODY_HEADER, body)));
    // With no body to read, nginx keeps the connection.
    Response::from_parts(head, Body::empty())
}

const BODY_HEADER: header::HeaderName = header::HeaderName::from_static("notahuman-body");

impl GateRequest<'_> {
    pub(super) fn admit(&self, admitted: Admitted) -> Response {
        const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
        let (agent, method) = match &admitted {
            Admitted::ByToken(token) => (&token.agent, token.verification.method),
            Admitted::Directly { agent, method, .. } => (agent, *method),
        };
        let name = utf8_percent_encode(&agent.name, ESCAPED).to_string();
        let values = [agent.id.clone(), name, method.as_str().into(), agent.domain.clone().unwrap_or_default()];
        let headers = AppendHeaders(AGENT_HEADERS.into_iter().zip(values).chain(self.quota_headers()));
        if wants_verdict(self.call, &self.question.options) {
            (headers, Json(self.verdict(admitted))).into_response()
        } else {
            (headers, ()).into_response()
        }
    }

    /// A refusal that a challenge would not help with.
    pub(super) fn refuse(&self, error: Error) -> Response {
        let response = (AppendHeaders(self.quota_headers()), error.clone()).into_response();
        self.shown_to_a_browser(response, None, Some(&error.0))
    }

    pub(super) async fn challenge(&self, refused: Option<Error>, takes_signature: bool) -> Result<Response> {
        let challenges = &self.state.challenges;
        if !self.has_live_secret() {
            challenges.limits.by_network(Limit::ChallengesNetwork, &self.call.network).await?;
        }
        let challenge = challenges.issue(self.protected.clone(), None, &self.caller).await?;
        let link = ("www-authenticate", format!("NotAHuman challenge=\"{}\"", challenge.challenge_url));
        let invitation = takes_signature.then(|| ("accept-signature", accept_signature(&challenge.nonce)));
        let body = GateChallenge { challenge, error: refused.map(|Error(refusal)| refusal) };
        let response = (StatusCode::UNAUTHORIZED, [link], AppendHeaders(invitation), Json(&body)).into_response();
        Ok(self.shown_to_a_browser(response, Some(&body.challenge), body.error.as_ref()))
    }

    /// Replaces the JSON with a page, if a browser is about to show it.
    fn shown_to_a_browser(
        &self,
        mut response: Response,
        challenge: Option<&Challenge>,
        error: Option<&Refusal>,
    ) -> Response {
        // Some HTTP libraries ask for HTML by default, and at a gate without passes their programs rely on the JSON.
        let is_browser = notahuman_web::accepts(self.call, header::ACCEPT, "text/html")
            && (self.question.options.takes_passes() || self.call.header("sec-fetch-dest") == Some("document"));
        let page = Page { issuer: &self.state.challenges.issuer, challenge, has_widget: self.gives_passes(), error };
        let Some(Ok(html)) = is_browser.then(|| page.render()) else { return response };
        response.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static("text/html; charset=utf-8"));
        // On one line, so that it can go in a header.
        response.map(|_| html.replace('\n', " ").into())
    }

    pub(super) fn gives_passes(&self) -> bool {
        self.question.options.takes_passes() && self.protected.site.policy.pass_lifetime() > 0
    }

    /// As in the IETF's draft "RateLimit header fields for HTTP".
    fn quota_headers(&self) -> impl Iterator<Item = (&'static str, String)> {
        self.quota.get().into_iter().flat_map(|QuotaUse { quota, left, resets_in, .. }| {
            [
                ("ratelimit-policy", format!("\"quota\";q={};w={}", quota.requests, quota.per.seconds())),
                ("ratelimit", format!("\"quota\";r={left};t={resets_in}")),
            ]
        })
    }

    fn verdict(&self, admitted: Admitted) -> CheckedToken {
        match admitted {
            Admitted::ByToken(token) => *token,
            Admitted::Directly { agent, method, challenge_id, verified_at, expires_at } => {
                let (origin, action) = (self.protected.origin.to_string(), self.protected.action.clone());
                CheckedToken {
                    verified: true,
                    status: Status::Verified,
                    subject_type: SubjectType::Agent,
                    mode: self.mode(),
                    site_key: self.protected.site_key.clone(),
                    agent,
                    verification: Circumstances { method, verified_at, challenge_id, origin, action, intent: None },
                    consumed: true,
                    expires_at,
                }
            }
        }
    }
}

fn wants_verdict(call: &Call, options: &Options) -> bool {
    options.answer == Some(AnswerForm::Verdict) || call.headers.contains_key(SECRET_HEADER)
}
