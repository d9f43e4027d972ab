//! The token endpoint: an assertion is a proof, and earns a pass.

use std::sync::Arc;

use axum::{Json, extract::State};
use notahuman_challenges::{Claimant, EventContext, IssuedPass, Pass, ProtectedAction, Question, Unseen};
use notahuman_common::{
    Error, Result,
    http::{Call, Param},
    limits::Limit,
};
use notahuman_events::usage::Counted;
use notahuman_protocol::{
    Code, Mode, Origin, Refusal, Timestamp,
    event::Kind,
    id::ChallengeId,
    oauth::{ASSERTION_TYPE, Assertion},
    policy::SubjectId,
    text::Action,
    usage::UsageOutcome,
    verification::Method,
};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{
    error::OauthError,
    site::{OauthSite, form},
};
use crate::{
    VerifyService,
    gate::DEFAULT_ACTION,
    proofs::{assertion, single_use},
};

#[derive(Deserialize, ToSchema)]
struct GrantRequest {
    /// `client_credentials`.
    grant_type: String,
    /// `urn:ietf:params:oauth:client-assertion-type:jwt-bearer`.
    client_assertion_type: Option<String>,
    /// A JWT that the agent has signed. It passes once.
    client_assertion: Option<String>,
    /// If it is sent, it is the assertion's `sub`.
    client_id: Option<String>,
    /// A URL under one of the site's origins. The token is good at that whole origin.
    resource: Option<String>,
    /// The action: `access` by default.
    scope: Option<String>,
}

#[derive(Serialize, ToSchema)]
pub struct AccessToken {
    /// A pass.
    access_token: String,
    /// `Bearer`.
    token_type: &'static str,
    /// In seconds.
    expires_in: u32,
    scope: String,
}

/// Get an access token
///
/// The grant `client_credentials`, with `private_key_jwt`. The site must set `policy.oauth`.
#[utoipa::path(
    post, path = "/oauth/{site_key}/token", operation_id = "getAccessToken", tag = "OAuth",
    params(("site_key" = String, Path)),
    request_body(content = GrantRequest, content_type = "application/x-www-form-urlencoded"),
    responses(
        (status = 200, description = "The assertion is used up.", body = AccessToken),
        (status = 401, description = "The assertion proves no agent.", body = OauthError),
    ),
)]
pub async fn grant(
    State(state): State<Arc<VerifyService>>,
    Param(site_key): Param<String>,
    call: Call,
) -> Result<Json<AccessToken>, OauthError> {
    state.challenges.limits.by_network(Limit::VerifyNetwork, &call.network).await?;
    let site = OauthSite::open(&state, &call, &site_key).await?;
    let request: GrantRequest = form(&call)?;
    request.check_grant_type()?;
    let audience = site.server(&state).url();
    let assertion = request.assertion(&audience).map_err(OauthError::of_client)?;
    let protected = site.protect(request.origin()?, request.action()?)?;
    let expires_in = Pass::lifetime_at(&protected.site)?;

    let (asker, mut claimant) =
        (rand::random::<[u8; 16]>(), Claimant::unknown(Method::OauthAssertion, call.network.tenant()));
    let authenticate = async {
        let key = assertion::authenticate(&state, &call, &assertion, site.key.mode(), &mut claimant).await?;
        single_use::wait_until(&state, &call, assertion.starts_at, too_early).await?;
        let id = single_use::record_id(&key, &audience, &assertion.jti);
        // A replay is turned away before the limits, which whoever had copied one assertion could otherwise use up.
        let question = Question { asker: &asker, subject: b"grant" };
        let unseen = state.challenges.store.check_unseen(&id, assertion.starts_at, question).await?;
        Ok((id, unseen.ok_or(Code::ChallengeConsumed)?))
    };
    let (id, unseen) = authenticate.await.map_err(OauthError::of_client)?;
    let verified_at = admit(&state, &call, &protected, &claimant, &id, unseen).await?;
    let IssuedPass { pass, .. } = Pass::issue(&state.keys.ring(), protected.pass_scope(), claimant, id, verified_at)?;
    Ok(Json(AccessToken { access_token: pass, token_type: "Bearer", expires_in, scope: protected.action }))
}

/// Applies the policy, the limits and the quota, uses the assertion up, and queues its event. Gives that event's time.
async fn admit(
    state: &VerifyService,
    call: &Call,
    ProtectedAction { site, site_key, origin, action }: &ProtectedAction,
    claimant: &Claimant,
    id: &ChallengeId,
    unseen: Unseen<'_>,
) -> Result<Timestamp, OauthError> {
    let (challenges, mode, now) = (&state.challenges, site_key.mode(), Timestamp::now());
    let verdict = challenges.check_policy(site, mode, claimant, action);
    let context = EventContext {
        kind: Kind::Proof,
        challenge_id: id,
        site_id: Some(&site.id),
        mode,
        origin: origin.as_str(),
        action,
        intent: None,
        request_id: call.request_id(),
    };
    let event = claimant.event(&context, verdict.as_ref().err().map(Error::code), now);
    if let Ok(quota) = &verdict
        && let Err(error) = challenges.charge_proof(site, claimant, &event, quota.as_ref()).await
    {
        // As at the gate, it is counted and not used up, so it gives its one event when it does pass.
        if error.code() == Code::RateLimited && mode == Mode::Live {
            let (agent, payer) = (Some((claimant.agent_id()?, claimant.method)), &claimant.tenant);
            state.usage.count(Counted { site_id: &site.id, agent, action, outcome: UsageOutcome::Throttled, payer });
        }
        return Err(error.into());
    }
    let payer = if verdict.is_ok() { &claimant.tenant } else { &call.network.tenant() };
    challenges.store.mark_seen(event, payer, unseen).await.map_err(OauthError::of_client)?;
    Ok(verdict.map(|_| now)?)
}

fn too_early() -> Refusal {
    let why = "The client assertion's `iat` or `nbf` is in the future, or its `exp` more than five minutes ahead. Set your \
               clock, and sign a new one.";
    Code::SignatureExpired.because(why)
}

impl GrantRequest {
    fn check_grant_type(&self) -> Result<(), OauthError> {
        if self.grant_type.trim() == "client_credentials" {
            return Ok(());
        }
        Err(OauthError::new(
            "unsupported_grant_type",
            Code::ValidationFailed.at("grant_type", "expected client_credentials"),
        ))
    }

    fn assertion(&self, audience: &str) -> Result<Assertion<'_>> {
        let is_jwt = self.client_assertion_type.as_deref().map(str::trim) == Some(ASSERTION_TYPE);
        let Some(text) = self.client_assertion.as_deref().filter(|_| is_jwt) else {
            let why = format!(
                "Use private_key_jwt: send `client_assertion`, with the `client_assertion_type` {ASSERTION_TYPE}."
            );
            return Err(Code::SignatureMalformed.because(why).into());
        };
        let assertion = Assertion::parse(text, audience)?;
        if self.client_id.as_ref().is_some_and(|id| id.parse::<SubjectId>().as_ref() != Ok(&assertion.client)) {
            return Err(Code::SignatureMalformed
                .because("`client_id` is not the client assertion's `sub`. Send one id.")
                .into());
        }
        Ok(assertion)
    }

    /// Without a resource, any server could ask a client for a token of this site, and use it here.
    fn origin(&self) -> Result<Origin, OauthError> {
        let origin = self.resource.as_deref().filter(|url| !url.contains('#')).and_then(Origin::from_header);
        let problem = "expected the URL that you will call, with no fragment";
        origin.ok_or_else(|| OauthError::new("invalid_target", Code::ValidationFailed.at("resource", problem)))
    }

    fn action(&self) -> Result<String, OauthError> {
        self.scope.as_deref().unwrap_or(DEFAULT_ACTION).parse::<Action>().map(String::from).map_err(|why| {
            let refusal = Code::ValidationFailed.at("scope", format_args!("it is one action, which {why}"));
            OauthError::new("invalid_scope", refusal)
        })
    }
}
