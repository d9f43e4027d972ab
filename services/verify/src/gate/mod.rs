//! The gate: a reverse proxy, or an SDK's guard, asks whether to let a request through to an application.

mod answer;
mod options;
mod pass;
mod request;
mod signed;

use std::sync::Arc;

use answer::GateChallenge;
use axum::{
    extract::State,
    response::{IntoResponse, Response},
};
use notahuman_challenges::{Pass, ProtectedAction, TokenRequest};
use notahuman_common::{
    Error, Result,
    http::{Call, Param},
    limits::Limit,
};
use notahuman_protocol::{Code, Mode, httpsig::BotSignature, usage::UsageOutcome};
pub use options::PATH_FORM;
use options::{AnswerForm, Options, ProxyQuestion};
use request::{Admitted, GateRequest, Refused};

use crate::VerifyService;

/// Ask whether a request may pass
///
/// For a proxy's forward authentication. It takes any method, and a `NotAHuman-Token` header, which it spends, a pass, or
/// a Web Bot Auth signature for `origin`. A proxy that appends the request's own path, as Envoy does, asks at
/// `/api/v1/gate/SITE_KEY/SCHEME/HOST/ACTION/OPTIONS`, with options such as `mode=require,passes=on`.
#[utoipa::path(
    get, path = "/api/v1/gate/{site_key}", operation_id = "gate", tag = "Gate",
    params(("site_key" = String, Path), Options),
    responses(
        (status = 200, description = "`X-Agent-Id`, `X-Agent-Name`, `X-Agent-Method` and `X-Agent-Domain` say who passed."),
        (status = 401, description = "Answer the challenge, and send its token.", body = GateChallenge),
    ),
)]
pub async fn gate(State(state): State<Arc<VerifyService>>, Param(site_key): Param<String>, call: Call) -> Response {
    respond(&state, &call, ProxyQuestion::from_query(&call, &site_key)).await
}

pub async fn gate_by_path(State(state): State<Arc<VerifyService>>, call: Call) -> Response {
    respond(&state, &call, ProxyQuestion::from_path(&call)).await
}

async fn respond(state: &VerifyService, call: &Call, question: Result<ProxyQuestion<'_>>) -> Response {
    let question = match question {
        Ok(question) => question,
        Err(error) => return refuse_set_up(state, call, error).await,
    };
    let response = match GateRequest::open(state, call, &question).await {
        _ if claims_a_domain(call) => {
            let why = "The request has an `X-Agent-Domain` header, which only the gate may set. Send it without.";
            Error::from(Code::Forbidden.because(why)).into_response()
        }
        Ok(request) => request.decide().await.unwrap_or_else(|error| request.refuse(error)),
        // Optional mode keeps nobody out, unless it is set up wrongly.
        Err(error) if question.options.is_optional() && (is_trouble(&error) || error.code() == Code::SiteDisabled) => {
            answer::anonymous(call, &question.options)
        }
        Err(error) => refuse_set_up(state, call, error).await,
    };
    if question.options.answer == Some(AnswerForm::Headers) {
        answer::with_body_in_header(response).await
    } else {
        response
    }
}

/// A proxy that was set up for three `X-Agent-` headers would hand this fourth to the application, in either mode.
fn claims_a_domain(call: &Call) -> bool {
    // Some frameworks read _ as -.
    const SPELLINGS: [&str; 4] = ["x-agent-domain", "x-agent_domain", "x_agent-domain", "x_agent_domain"];
    call.headers.iter().any(|(name, value)| SPELLINGS.contains(&name.as_str()) && !value.is_empty())
}

async fn refuse_set_up(state: &VerifyService, call: &Call, error: Error) -> Response {
    let counted = state.challenges.limits.by_network(Limit::ChallengesNetwork, &call.network).await;
    counted.err().unwrap_or(error).into_response()
}

/// Whether it kept a proof from being checked, so that another would fare no better.
fn is_trouble(error: &Error) -> bool {
    error.code().is_server_failure() || error.code() == Code::RateLimited
}

impl GateRequest<'_> {
    async fn decide(&self) -> Result<Response> {
        let options = &self.question.options;
        if self.question.is_passing_preflight(self.call) {
            return Ok(answer::anonymous(self.call, options));
        }
        if self.call.header("notahuman-want").is_some_and(|wanted| wanted.trim().eq_ignore_ascii_case("cookie")) {
            return self.give_cookie().await;
        }
        let unproven = match self.judge().await {
            Some(Ok(admitted)) => return Ok(self.admit(admitted)),
            Some(Err(Refused::Final(error))) => return Err(error),
            Some(Err(Refused::NeedsChallenge(error))) => return self.challenge(Some(error), false).await,
            Some(Err(Refused::Unproven(error))) => Some(error),
            None => None,
        };
        if !options.is_optional() {
            return self.ask_for_proof(unproven).await;
        }
        if !self.is_repeat() {
            self.count_once(None, UsageOutcome::Anonymous);
        }
        Ok(answer::anonymous(self.call, options))
    }

    /// Tries each proof that the request has, until one is good. `None` if it has none.
    async fn judge(&self) -> Option<Result<Admitted, Refused>> {
        let mut verdict = None;
        let is_open = |verdict: &Option<Result<_, Refused>>| match verdict {
            None => true,
            Some(Err(Refused::Unproven(error))) => !is_trouble(error),
            Some(_) => false,
        };
        if let Some(token) = self.call.header("notahuman-token") {
            verdict = Some(self.judge_token(token).await);
        }
        if let Some(pass) = self.pass_in_headers().filter(|_| is_open(&verdict)) {
            verdict = Some(self.judge_pass(pass).await);
        }
        if is_open(&verdict) && BotSignature::is_offered(&self.call.headers) {
            verdict = Some(self.judge_signature().await);
        }
        if let Some(pass) = self.pass_in_cookie().filter(|_| is_open(&verdict)) {
            verdict = Some(self.judge_pass(pass).await);
        }
        verdict
    }

    /// Its proof was counted, against any quota too, so its spend is not.
    async fn judge_token(&self, token: &str) -> Result<Admitted, Refused> {
        let ProtectedAction { site_key, origin, action, .. } = &self.protected;
        let request = TokenRequest {
            token,
            site_keys: [Some(site_key), None],
            allow_test: self.mode() == Mode::Test,
            action: Some(action),
            origin: Some(origin),
            allow_intent: true,
            consume: true,
            idempotency_key: self.question.options.request_id.as_deref(),
            request_id: self.call.request_id(),
            caller: &self.caller,
        };
        let is_denial = |error: &Error| {
            error.0.details.as_ref().is_some_and(|details| details["reason"] == Code::AgentNotAllowed.as_str())
        };
        match self.state.challenges.check_token(&self.state.keys.ring(), request).await {
            Ok(checked) => Ok(Admitted::ByToken(Box::new(checked))),
            Err(error) if is_denial(&error) => Err(Refused::NeedsChallenge(error)),
            Err(error) => Err(Refused::Unproven(error)),
        }
    }

    /// For a browser that asks for its pass, in either mode. The request never reaches the application.
    async fn give_cookie(&self) -> Result<Response> {
        if !self.gives_passes() {
            return Err(Pass::not_taken());
        }
        let cookie = match (self.call.header("notahuman-token"), self.pass_in_cookie()) {
            (Some(token), _) => self.buy_cookie(token).await.map(Some),
            (None, Some(pass)) => self.authenticate_pass(pass).await.map(|_| None),
            (None, None) => return self.ask_for_proof(None).await,
        };
        match cookie {
            Ok(cookie) => Ok(answer::cookie_is_set(cookie)),
            Err(error) => self.ask_for_proof(Some(error)).await,
        }
    }

    async fn ask_for_proof(&self, refused: Option<Error>) -> Result<Response> {
        match refused {
            Some(error) if is_trouble(&error) => Err(error),
            refused => self.challenge(refused, true).await,
        }
    }
}
