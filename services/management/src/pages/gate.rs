//! The part of a site's page that gives its proxy's configuration.

use notahuman_protocol::{Origin, oauth::AuthorizationServer, parse_field, text::Action};
use notahuman_registry::sites::Site;
use serde::Deserialize;

use super::{Visit, view};
use crate::proxies::{Configuration, Proxy};

/// What the page's query chooses.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Choices {
    pub proxy: Proxy,
    pub mode: String,
    pub origin: String,
    pub action: String,
}

pub struct GateSetUp {
    pub choices: Choices,
    pub is_open: bool,
    /// The configuration, or what is wrong with the choices.
    pub text: Result<String, String>,
    /// Each with its name. Empty unless the site takes OAuth.
    pub oauth_urls: Vec<(&'static str, String)>,
}

impl GateSetUp {
    pub fn of(v: &Visit, site: &Site) -> Self {
        let mut choices: Choices = v.call.query().unwrap_or_default();
        let is_open = !choices.mode.is_empty();
        if choices.origin.trim().is_empty() {
            choices.origin = site.origins[0].as_str().replace('*', "app");
        }
        if choices.action.trim().is_empty() {
            choices.action = "access".into();
        }
        Self { text: configuration(v, site, &choices), choices, is_open, oauth_urls: oauth_urls(v, site) }
    }
}

fn oauth_urls(v: &Visit, site: &Site) -> Vec<(&'static str, String)> {
    if !site.policy.oauth {
        return Vec::new();
    }
    let server = AuthorizationServer { issuer: &v.state.issuer, site_key: &site.site_key };
    vec![
        ("Issuer", server.url()),
        ("Metadata", server.metadata_url()),
        ("Token endpoint", server.token_url()),
        ("Introspection endpoint", server.introspection_url()),
    ]
}

fn configuration(v: &Visit, site: &Site, choices: &Choices) -> Result<String, String> {
    let explain = |refusal: notahuman_protocol::Refusal| view::explain(&refusal.into());
    let origin: &Origin = &parse_field("origin", &choices.origin).map_err(explain)?;
    let action: &Action = &parse_field("action", &choices.action).map_err(explain)?;
    if !site.origins.iter().any(|pattern| pattern.covers(origin.as_str())) {
        return Err(format!("{origin} is not one of this site's origins. Add it under Settings first."));
    }
    let (issuer, site_key, is_optional) = (&v.state.issuer, site.site_key.as_str(), choices.mode == "optional");
    Ok(Configuration { proxy: choices.proxy, issuer, site_key, origin, action, is_optional }.text())
}
