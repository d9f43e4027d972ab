use notahuman_common::Result;
use notahuman_protocol::{
    Code, Object,
    origin::{OriginPattern, host_of},
    parse_field, parse_list,
    policy::Policy,
    text::Name,
};
use serde::Deserialize;
use utoipa::ToSchema;

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewSite {
    pub name: Name,
    #[schema(min_items = 1, max_items = 50)]
    pub origins: Vec<OriginPattern>,
    /// By default, every agent is allowed.
    #[schema(value_type = Option<Policy>)]
    pub policy: Option<Object<Policy>>,
}

#[derive(Default, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct SiteChanges {
    pub name: Option<Name>,
    #[schema(min_items = 1, max_items = 50)]
    pub origins: Option<Vec<OriginPattern>>,
    /// Replaces the whole policy.
    #[schema(value_type = Option<Policy>)]
    pub policy: Option<Object<Policy>>,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Rotation {
    /// Seconds for which the old secret still works: 7200 by default, and at most 30 days.
    #[schema(maximum = 2_592_000)]
    pub keep_old_for: Option<u32>,
}

impl NewSite {
    /// Checks the texts as the API checks a body.
    pub fn parse(name: &str, origins: &[impl AsRef<str>]) -> Result<Self> {
        Ok(Self { name: parse_field("name", name)?, origins: parse_list("origins", origins)?, policy: None })
    }
}

impl Rotation {
    pub(super) fn seconds(&self) -> Result<f64> {
        match self.keep_old_for.unwrap_or(7200) {
            seconds @ ..=2_592_000 => Ok(seconds.into()),
            _ => Err(Code::ValidationFailed.at("keep_old_for", "must be at most 2592000, which is 30 days").into()),
        }
    }
}

/// The origins without repeats.
pub(super) fn check_origins(unverified: Vec<OriginPattern>) -> Result<Vec<OriginPattern>> {
    if !(1..=50).contains(&unverified.len()) {
        return Err(Code::ValidationFailed.at("origins", "a site has 1 to 50 origins").into());
    }
    let mut origins = Vec::new();
    for (index, origin) in unverified.into_iter().enumerate() {
        let refuse = |why| Err(Code::ValidationFailed.at(&format!("origins[{index}]"), why).into());
        if matches!(host_of(origin.as_str()), "http" | "https") {
            return refuse("the scheme is there twice");
        }
        if origin.covers_strangers() {
            return refuse(
                "a wildcard over a public suffix would cover other people's sites; the test key works on previews",
            );
        }
        if !origins.contains(&origin) {
            origins.push(origin);
        }
    }
    Ok(origins)
}
