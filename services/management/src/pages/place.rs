//! Which of an account's organisations a page is about.

use notahuman_accounts::User;
use notahuman_common::{Result, http::Call};
use notahuman_organizations::{HEADER, Organization, Role, memberships};
use notahuman_protocol::{
    Code,
    id::{AgentId, SiteId},
};
use notahuman_registry::owners;
use uuid::Uuid;

use super::{cookies::Cookies, form::Form, shown_to};
use crate::ManagementService;

const COOKIE: &str = "organization";
const COOKIE_SECONDS: i32 = 365 * 24 * 3600;

#[derive(Clone)]
pub struct Place {
    pub current: Organization,
    pub all: Vec<Organization>,
    /// Whether the request comes from a page of an organisation that the account is no longer in.
    pub has_lost_access: bool,
    /// Whether that is so of the organisation that this browser was last in.
    pub was_removed: bool,
}

impl Place {
    /// A form or a live update stays in the organisation of its page, whatever another tab has chosen since. A link to a
    /// site or an agent leads to the organisation that has it.
    pub async fn of(
        state: &ManagementService,
        user: &User,
        call: &Call,
        form: &Form,
        cookies: &Cookies,
    ) -> Result<Self> {
        let all = memberships::list(state.db(), user).await?;
        let with_id = |id: Uuid| all.iter().find(|organization| organization.id == id);
        let named = |id: &str| with_id(id.trim().parse().ok()?);
        // It names the account too, as another may sign in to the same browser.
        let remembered =
            cookies.get(COOKIE).and_then(|both| Some(both.strip_prefix(&format!("{}.", user.id))?.to_owned()));
        let last = remembered.as_deref().and_then(named);
        let of_page = shown_to::organization(form).or(call.header(HEADER)).filter(|id| !id.is_empty());
        let chosen = match (of_page, resource(call).filter(|_| all.len() > 1)) {
            (Some(id), _) => named(id),
            (None, Some(id)) => owners::of(&state.registry, &id).await?.and_then(with_id),
            (None, None) => None,
        };
        let current = chosen.or(last).or(all.first()).ok_or(Code::Forbidden.because("This account is disabled."))?;
        let was_removed = of_page.is_none() && remembered.is_some() && last.is_none();
        // An error's page has no notice, so a site's own page leaves that to the next one.
        if was_removed && resource(call).is_none() || of_page.is_none() && chosen.is_some() {
            Self::remember(cookies, user, current.id);
        }
        Ok(Self { current: current.clone(), has_lost_access: of_page.is_some() && chosen.is_none(), was_removed, all })
    }

    pub fn is_owner(&self) -> bool {
        self.current.role == Role::Owner
    }

    pub fn is_viewer(&self) -> bool {
        self.current.role == Role::Viewer
    }

    /// Where a site or an agent could be transferred to.
    pub fn destinations(&self) -> Vec<&Organization> {
        self.all
            .iter()
            .filter(|other| self.is_owner() && other.role == Role::Owner && other.id != self.current.id)
            .collect()
    }

    pub fn remember(cookies: &Cookies, user: &User, organization: Uuid) {
        cookies.set(COOKIE, &format!("{}.{organization}", user.id), COOKIE_SECONDS);
    }
}

/// The site or agent whose page this is.
fn resource(call: &Call) -> Option<String> {
    let id = call.uri.path().split('/').nth(2)?;
    id.parse::<SiteId>().map(String::from).or_else(|_| id.parse::<AgentId>().map(String::from)).ok()
}
