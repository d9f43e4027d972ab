//! A `Site` is a site in the registry, and a Secret with its keys and secrets.

use k8s_openapi::ByteString;
use kube::ResourceExt;
use notahuman_common::{Core, accounts::User, registry::SiteStatus};
use notahuman_management::sites::{self, NewSite, Rotation, SiteChanges};
use notahuman_protocol::{Code, Object, Timestamp, challenge::Mode, secret::Secret};
use serde_json::json;

use crate::{
    Context,
    failure::Result,
    reconcile::{Credentials, Registered, checked},
    resources::Site,
};

const SECRET: &str = "NOTAHUMAN_SECRET";

impl Site {
    fn wanted(&self) -> Result<NewSite> {
        let policy = self.spec.policy.as_ref().map(
            |policy| json!({ "default": policy.default, "rules": policy.rules, "hosted_agents": policy.hosted_agents }),
        );
        let name = self.spec.display_name.clone().unwrap_or_else(|| self.name_any());
        checked(&json!({ "name": name, "origins": self.spec.origins, "policy": policy }))
    }
}

impl Registered for Site {
    fn secret_name(&self) -> Option<&str> {
        self.spec.secret_name.as_deref()
    }

    async fn create(&self, core: &Core, owner: &User) -> Result<String> {
        Ok(sites::create(core, owner, self.wanted()?).await?.0.id.into())
    }

    async fn sync(&self, context: &Context, owner: &User, id: &str, has: &Credentials) -> Result<Credentials> {
        let core = &context.core;
        let site = sites::find(&core.db, owner, &id.parse()?).await?;
        let NewSite { name, origins, policy } = self.wanted()?;
        let policy = policy.map(|policy| policy.0).unwrap_or_default();
        let has_origins = origins.iter().all(|origin| site.origins.contains(origin))
            && site.origins.iter().all(|origin| origins.contains(origin));
        if name.as_str() != site.name || !has_origins || json!(policy) != json!(site.policy) {
            let changes = SiteChanges { name: Some(name), origins: Some(origins), policy: Some(Object(policy)) };
            sites::update(core, owner, &site.id, changes).await?;
        }
        if site.status == SiteStatus::Disabled {
            return Err(Code::SiteDisabled.into());
        }

        let secret = match still_good(core, &site, has).await? {
            Some(secret) => secret,
            // Pods that read the old one at their start have the API's usual two hours.
            None => sites::rotate_secret(core, owner, &site.id, Rotation { keep_old_for: None }).await?,
        };
        let entries = [
            ("NOTAHUMAN_ISSUER", core.issuer.as_str()),
            ("NOTAHUMAN_SITE_KEY", site.site_key.as_str()),
            (SECRET, secret.expose()),
            ("NOTAHUMAN_TEST_SITE_KEY", site.test_site_key.as_str()),
            ("NOTAHUMAN_TEST_SECRET", &site.test_secret),
        ];
        Ok(entries.into_iter().map(|(name, value)| (name.to_owned(), ByteString(value.into()))).collect())
    }

    async fn delete(core: &Core, owner: &User, id: &str) -> Result<()> {
        Ok(sites::delete(core, owner, &id.parse()?).await?)
    }
}

/// The secret in the Secret, if it is a live one of this site.
async fn still_good(core: &Core, site: &sites::Site, has: &Credentials) -> Result<Option<Secret>> {
    let Some(stored) = has.get(SECRET) else { return Ok(None) };
    let secret = Secret::from(String::from_utf8_lossy(&stored.0).into_owned());
    match core.registry.secret(&secret, Timestamp::now()).await {
        Ok(known) => Ok((known.site_id == site.id && known.site_key.mode() == Mode::Live).then_some(secret)),
        Err(error) if error.code() == Code::SecretInvalid => Ok(None),
        Err(error) => Err(error.into()),
    }
}
