//! Who would gain or lose by a draft, as the editor shows it.

use notahuman_common::Result;
use notahuman_protocol::policy::{Effect, Policy};
use notahuman_registry::sites::Site;
use uuid::Uuid;

use crate::{
    pages::{
        Visit,
        form::digest,
        names::{self, Visitor},
    },
    preview::{Change, Preview},
};

const CHANGES_SHOWN: usize = 25;

pub struct Impact {
    /// Of the policy. The form sends it back, to say that this has been seen.
    pub digest: String,
    /// Losses first.
    pub shown: Vec<(Visitor, Change)>,
    pub total: usize,
}

impl Impact {
    pub async fn of(v: &Visit, organization: Uuid, site: &Site, new: &Policy) -> Result<Self> {
        let Preview { losses, gains, total } = Preview::of(&v.state, organization, site, new, CHANGES_SHOWN).await?;
        let changes: Vec<_> = losses.into_iter().chain(gains).take(CHANGES_SHOWN).collect();
        let ids: Vec<_> = changes.iter().map(|change| change.agent_id.as_str()).collect();
        let shown = names::named(&v.state.registry, organization, &ids).await?.into_iter().zip(changes).collect();
        Ok(Self { digest: digest(&serde_json::json!(new).to_string()), shown, total })
    }

    /// Whether it keeps out an agent that has been here, and the owner has yet to see that.
    pub fn needs_a_look(&self, v: &Visit) -> bool {
        self.shown.first().is_some_and(|(_, change)| change.to == Effect::Deny)
            && v.form.get("previewed") != self.digest
    }
}
