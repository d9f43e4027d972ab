//! What a proxy asks, in either form of the gate's URL.

use notahuman_common::{
    Result,
    http::{Call, parse_form},
};
use notahuman_protocol::{Code, Origin, text::Action};
use serde::{Deserialize, Deserializer, de::IntoDeserializer};
use utoipa::{IntoParams, ToSchema};

pub const DEFAULT_ACTION: &str = "access";
/// For a proxy that appends the request's own path.
pub const PATH_FORM: &str = "/api/v1/gate/{site_key}/{scheme}/{host}/{action}/{options}";

/// An unknown parameter is refused: a misspelt `action` would otherwise guard the wrong thing.
#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
pub struct Options {
    /// The application's origin, which must be one of the site's.
    #[param(value_type = String)]
    pub origin: Origin,
    /// `access` by default.
    #[param(value_type = Option<String>)]
    action: Option<Action>,
    /// `optional` lets a request with no good proof through, with no identity.
    #[param(inline)]
    #[serde(default, deserialize_with = "in_any_case")]
    mode: Option<GateMode>,
    /// `pass` lets a CORS preflight through, with no identity.
    #[param(inline)]
    #[serde(default, deserialize_with = "in_any_case")]
    preflight: Option<Preflight>,
    /// `on` takes passes.
    #[param(inline)]
    #[serde(default, deserialize_with = "in_any_case")]
    passes: Option<Switch>,
    /// `verdict` gives a 200 a body. `headers` repeats a refusal's body in a header, for a proxy that drops it.
    #[param(inline)]
    #[serde(default, deserialize_with = "in_any_case")]
    pub answer: Option<AnswerForm>,
    /// The proxy's own id for the request, which lets it ask twice. Never one that a client can choose.
    pub request_id: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
enum GateMode {
    Require,
    Optional,
}

#[derive(Clone, Copy, PartialEq, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
enum Preflight {
    Off,
    Pass,
}

#[derive(Clone, Copy, PartialEq, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
enum Switch {
    Off,
    On,
}

#[derive(Clone, Copy, PartialEq, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum AnswerForm {
    Verdict,
    Headers,
}

fn in_any_case<'de, D: Deserializer<'de>, T: Deserialize<'de>>(deserializer: D) -> Result<Option<T>, D::Error> {
    let word = Option::<String>::deserialize(deserializer)?;
    word.map(|word| T::deserialize(word.trim().to_ascii_lowercase().into_deserializer())).transpose()
}

/// What the proxy guards, and the request that it asks about.
pub struct ProxyQuestion<'a> {
    pub unverified_site_key: &'a str,
    pub options: Options,
    pub method: &'a str,
    /// The path and the query.
    pub target: &'a str,
}

impl Options {
    pub fn action(&self) -> &str {
        self.action.as_ref().map_or(DEFAULT_ACTION, Action::as_str)
    }

    pub fn is_optional(&self) -> bool {
        self.mode == Some(GateMode::Optional)
    }

    pub fn takes_passes(&self) -> bool {
        self.passes == Some(Switch::On)
    }
}

impl<'a> ProxyQuestion<'a> {
    pub fn from_query(call: &'a Call, unverified_site_key: &'a str) -> Result<Self> {
        let either = |original, forwarded| {
            [original, forwarded].into_iter().filter_map(|name| call.header(name)).find(|value| !value.is_empty())
        };
        Ok(Self {
            unverified_site_key,
            options: call.query()?,
            method: either("x-original-method", "x-forwarded-method").unwrap_or(call.method.as_str()),
            target: either("x-original-uri", "x-forwarded-uri").unwrap_or("/"),
        })
    }

    /// All that follows [`PATH_FORM`] is the client's to choose, so nothing but the target is read from it.
    pub fn from_path(call: &'a Call) -> Result<Self> {
        let sent = call.original_uri.path_and_query().map_or("", |sent| sent.as_str());
        let (unverified_site_key, query, target) = split_path(sent).ok_or(Code::NotFound)?;
        let options: Options = parse_form(query.as_bytes())?;
        if options.request_id.is_some() {
            let why = "every request would have the same one, and so could be replayed";
            return Err(Code::ValidationFailed.at("request_id", why).into());
        }
        Ok(Self { unverified_site_key, options, method: call.method.as_str(), target })
    }

    pub fn is_passing_preflight(&self, call: &Call) -> bool {
        self.options.preflight == Some(Preflight::Pass)
            && self.method == "OPTIONS"
            && ["origin", "access-control-request-method"].iter().all(|name| call.headers.contains_key(*name))
    }
}

/// The site's key, the options as a query, and the target.
fn split_path(sent: &str) -> Option<(&str, String, &str)> {
    let mut rest = sent.trim_start_matches('/').strip_prefix("api/v1/gate")?;
    let mut segment = || {
        let ahead = rest.strip_prefix('/')?;
        let (segment, after) = ahead.split_at(ahead.find(['/', '?']).unwrap_or(ahead.len()));
        rest = after;
        Some(segment)
    };
    let [site_key, scheme, host, action, options] = [segment()?, segment()?, segment()?, segment()?, segment()?];
    let query = format!("origin={scheme}://{host}&action={action}&{}", options.replace(',', "&"));
    Some((site_key, query, if rest.is_empty() { "/" } else { rest }))
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(16), failure_persistence: None, ..Default::default() })]

        #[test]
        fn the_target_changes_no_option(target in r"/(mode=optional|\.\.|%2F|[/?&,=a])*") {
            let sent = format!("/api/v1/gate/key/https/shop.example/read/passes=on,mode=require{target}");
            let query = "origin=https://shop.example&action=read&passes=on&mode=require".to_owned();
            prop_assert_eq!(split_path(&sent), Some(("key", query, &*target)));
        }
    }
}
