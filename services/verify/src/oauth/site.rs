//! What each OAuth route begins with.

use std::sync::Arc;

use notahuman_challenges::ProtectedAction;
use notahuman_common::{
    Result,
    http::{Call, parse_form},
};
use notahuman_protocol::{Code, Origin, Refusal, id::SiteKey, oauth::AuthorizationServer};
use notahuman_registry::{CacheName, CachedSite};
use serde::de::DeserializeOwned;

use crate::VerifyService;

pub struct OauthSite {
    pub site: Arc<CachedSite>,
    pub key: SiteKey,
}

impl OauthSite {
    /// The site, if it is active and takes OAuth.
    pub async fn open(state: &VerifyService, call: &Call, unverified_key: &str) -> Result<Self> {
        let key: SiteKey = unverified_key.parse().map_err(|_| Code::SiteUnknown)?;
        let registry = &state.challenges.registry;
        registry.charge_lookup(&call.network, CacheName::Site(&key))?;
        let site = registry.active_site(&key).await?;
        if !site.policy.oauth {
            return Err(Code::NotFound.because("This site takes no OAuth. Its owner can set `policy.oauth`.").into());
        }
        Ok(Self { site, key })
    }

    pub fn server<'a>(&'a self, state: &'a VerifyService) -> AuthorizationServer<'a> {
        AuthorizationServer { issuer: &state.challenges.issuer, site_key: &self.key }
    }

    pub fn protect(&self, origin: Origin, action: String) -> Result<ProtectedAction, Refusal> {
        let advice =
            "The resource is not under one of this site's origins. Check that you called the site that you meant.";
        ProtectedAction::new(self.site.clone(), self.key.clone(), origin, action, advice)
    }
}

/// The body's parameters. As RFC 6749 asks, `T` should ignore those that it does not know.
pub fn form<T: DeserializeOwned>(call: &Call) -> Result<T> {
    if !call.is_type("application/x-www-form-urlencoded") {
        let why = "Send the parameters as a form, with `Content-Type: application/x-www-form-urlencoded`.";
        return Err(Code::ValidationFailed.because(why).into());
    }
    Ok(parse_form(call.body()?)?)
}
