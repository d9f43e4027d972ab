//! A `Site` is a site in the registry, and a Secret with its keys and secrets.

use k8s_openapi::ByteString;
use kube::ResourceExt;
use notahuman_audit::Author;
use notahuman_protocol::{
    Code, Mode, Object, Refusal, Timestamp,
    policy::{Effect, PassTtl, Policy, Rule},
    quota::Quota,
    secret::Secret,
};
use notahuman_registry::{
    Registry, SiteStatus,
    sites::{self, NewSite, Rotation, SiteChanges},
};

use crate::{
    context::Context,
    failure::Result,
    reconcile::{Credentials, Registered},
    resources::{self, Site},
};

const SECRET: &str = "NOTAHUMAN_SECRET";

impl Site {
    fn wanted(&self) -> Result<NewSite> {
        let name = self.spec.display_name.clone().unwrap_or_else(|| self.name_any());
        let site = NewSite::parse(&name, &self.spec.origins)?;
        Ok(NewSite { policy: self.spec.policy.as_ref().map(policy).transpose()?.map(Object), ..site })
    }
}

fn policy(spec: &resources::Policy) -> Result<Policy, Refusal> {
    let effect = |effect: &resources::Effect| match effect {
        resources::Effect::Allow => Effect::Allow,
        resources::Effect::Deny => Effect::Deny,
    };
    let rules = spec.rules.iter().flatten().enumerate().map(|(index, rule)| {
        let (agents, actions, methods) = (rule.agents.as_deref(), rule.actions.as_deref(), rule.methods.as_deref());
        let path = format!("policy.rules[{index}]");
        let quota = rule.quota.as_ref().map(|quota| {
            Quota::parse(&path, &quota.requests.to_string(), &quota.per, quota.shared.unwrap_or_default())
        });
        let note = rule.note.as_deref().unwrap_or_default();
        Rule::parse(&path, effect(&rule.effect), agents, rule.domains.as_deref(), actions, methods)?.with_terms(
            &path,
            quota.transpose()?,
            note,
        )
    });
    let pass_ttl = spec.pass_ttl.map(PassTtl::try_from).transpose();
    Ok(Policy {
        default: effect(&spec.default),
        rules: rules.collect::<Result<_, _>>()?,
        hosted_agents: spec.hosted_agents.unwrap_or_default(),
        pass_ttl: pass_ttl.map_err(|why| Code::ValidationFailed.at("policy.passTtl", why))?,
        oauth: spec.oauth.unwrap_or_default(),
    })
}

impl Registered for Site {
    fn secret_name(&self) -> Option<&str> {
        self.spec.secret_name.as_deref()
    }

    fn organization(&self) -> Option<&str> {
        self.spec.organization.as_deref()
    }

    async fn create(&self, registry: &Registry, author: &Author) -> Result<String> {
        Ok(sites::create(registry, author, self.wanted()?).await?.0.id.into())
    }

    async fn sync(&self, context: &Context, author: &Author, id: &str, has: &Credentials) -> Result<Credentials> {
        let registry = &context.registry;
        let site = sites::find(registry, author.organization, &id.parse()?).await?;
        let NewSite { name, origins, policy } = self.wanted()?;
        let policy = policy.map(|policy| policy.0).unwrap_or_default();
        let has_origins = origins.iter().all(|origin| site.origins.contains(origin))
            && site.origins.iter().all(|origin| origins.contains(origin));
        if name.as_str() != site.name || !has_origins || policy != site.policy {
            let changes = SiteChanges { name: Some(name), origins: Some(origins), policy: Some(Object(policy)) };
            sites::update(registry, author, &site.id, changes).await?;
        }
        if site.status == SiteStatus::Disabled {
            return Err(Code::SiteDisabled.into());
        }

        let secret = match still_good(registry, &site, has).await? {
            Some(secret) => secret,
            // Pods that read the old one at their start have the API's usual two hours.
            None => sites::rotate_secret(registry, author, &site.id, Rotation { keep_old_for: None }).await?,
        };
        let entries = [
            ("NOTAHUMAN_ISSUER", context.challenges.issuer.as_str()),
            ("NOTAHUMAN_SITE_KEY", site.site_key.as_str()),
            (SECRET, secret.expose()),
            ("NOTAHUMAN_TEST_SITE_KEY", site.test_site_key.as_str()),
            ("NOTAHUMAN_TEST_SECRET", site.test_secret.as_deref().unwrap_or_default()),
        ];
        Ok(entries.into_iter().map(|(name, value)| (name.to_owned(), ByteString(value.into()))).collect())
    }

    async fn delete(registry: &Registry, author: &Author, id: &str) -> Result<()> {
        Ok(sites::delete(registry, author, &id.parse()?).await?)
    }
}

/// The secret in the Secret, if it is a live one of this site.
async fn still_good(registry: &Registry, site: &sites::Site, has: &Credentials) -> Result<Option<Secret>> {
    let Some(stored) = has.get(SECRET) else { return Ok(None) };
    let secret = Secret::from(String::from_utf8_lossy(&stored.0).into_owned());
    match registry.secret(&secret, Timestamp::now()).await {
        Ok(known) => Ok((known.site_id == site.id && known.site_key.mode() == Mode::Live).then_some(secret)),
        Err(error) if error.code() == Code::SecretInvalid => Ok(None),
        Err(error) => Err(error.into()),
    }
}
