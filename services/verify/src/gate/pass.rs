//! A request on a pass, and the cookie that carries a browser's.

use axum::http::header;
use notahuman_challenges::{Claimant, Holder, IssuedPass, PASS_PREFIX, Pass, PassRequest, ProtectedAction};
use notahuman_common::{Result, limits::Limit};
use notahuman_protocol::{Code, Origin, id, secret::sha256, usage::UsageOutcome};

use super::request::{Admitted, GateRequest, Refused};
use crate::passes;

impl GateRequest<'_> {
    /// Any other `Authorization` is the application's.
    pub(super) fn pass_in_headers(&self) -> Option<&str> {
        let bearer = || {
            let (scheme, credential) = self.call.header(header::AUTHORIZATION)?.trim().split_once(' ')?;
            Some(credential.trim())
                .filter(|pass| scheme.eq_ignore_ascii_case("bearer") && pass.starts_with(PASS_PREFIX))
        };
        self.call.header("notahuman-pass").map(str::trim).filter(|pass| !pass.is_empty()).or_else(bearer)
    }

    /// A browser sends a cookie whoever made the request, so it changes nothing for another origin.
    pub(super) fn pass_in_cookie(&self) -> Option<&str> {
        let lines = self.call.headers.get_all(header::COOKIE).iter();
        let pairs = lines.flat_map(|line| line.as_bytes().split(|byte| *byte == b';'));
        let mut pairs = pairs.filter_map(|pair| str::from_utf8(pair).ok()?.trim().split_once('='));
        let (_, pass) = pairs.find(|(name, value)| value.starts_with(PASS_PREFIX) && *name == self.cookie_name())?;
        let is_own =
            || self.call.header(header::ORIGIN).and_then(Origin::from_header).as_ref() == Some(&self.protected.origin);
        (matches!(self.question.method, "GET" | "HEAD") || is_own()).then_some(pass)
    }

    pub(super) async fn judge_pass(&self, unverified: &str) -> Result<Admitted, Refused> {
        let (pass, claimant) = self.authenticate_pass(unverified).await?;
        let verdict = if let Holder::Simulated(_) = pass.holder { Ok(None) } else { self.check_policy(&claimant) };
        let quota = verdict.map_err(|denial| {
            self.count(Some(&claimant), UsageOutcome::Denied);
            self.denied(&claimant, denial)
        })?;
        if self.is_repeat() {
            self.recall_quota(quota.as_ref()).await?;
        } else {
            self.charge(&claimant, Limit::GatePass, async { Ok(()) }, quota.as_ref()).await?;
            self.count_once(Some(&claimant), UsageOutcome::Passed);
        }
        Ok(Admitted::Directly {
            agent: claimant.agent.ok_or(Code::AgentUnknown)?,
            expires_at: pass.expires_at(&self.protected.site),
            method: pass.method,
            challenge_id: pass.challenge_id,
            verified_at: pass.verified_at,
        })
    }

    pub(super) async fn authenticate_pass(&self, unverified: &str) -> Result<(Pass, Claimant)> {
        if !self.question.options.takes_passes() {
            return Err(Code::TokenInvalid.because("This gate takes no passes. Sign each request instead.").into());
        }
        passes::authenticate(self.state, self.call, unverified, &self.protected, &self.caller).await
    }

    /// Spends the token on a pass, and gives the `Set-Cookie` that holds it.
    pub(super) async fn buy_cookie(&self, token: &str) -> Result<String> {
        let ProtectedAction { site, site_key, origin, action } = &self.protected;
        let (expected, request_id) = (Some((origin, action.as_str())), self.call.request_id());
        let request = PassRequest { token, site, site_key, expected, request_id, caller: &self.caller };
        let IssuedPass { pass, .. } = self.state.challenges.buy_pass(&self.state.keys.ring(), request).await?;
        let (name, ttl) = (self.cookie_name(), site.policy.pass_lifetime());
        let secure = if origin.scheme() == "https" { "; Secure" } else { "" };
        Ok(format!("{name}={pass}; Path=/; Max-Age={ttl}; HttpOnly; SameSite=Lax{secure}"))
    }

    /// A host's ports share its cookies, so the name tells origins apart as well as actions.
    fn cookie_name(&self) -> String {
        let ProtectedAction { site_key, origin, action, .. } = &self.protected;
        let hash = sha256([site_key.as_str(), origin.as_str(), action].join(" "));
        let prefix = if origin.scheme() == "https" { "__Host-notahuman_pass_" } else { "notahuman_pass_" };
        prefix.chars().chain(hash[..10].iter().copied().map(id::digit)).collect()
    }
}
