//! Finding the account of a request, with either provider.

use std::sync::Arc;

use axum::{extract::FromRequestParts, http::request::Parts};
use notahuman_common::{Error, Result, http::Call, limits::Limit};
use notahuman_protocol::{Code, Mode, secret::Secret};
use uuid::Uuid;

use crate::{Accounts, User, sessions, users};

pub const API_KEY_PREFIX: &str = "nhk_";

impl<S: AsRef<Accounts> + Send + Sync> FromRequestParts<Arc<S>> for User {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, state: &Arc<S>) -> Result<Self> {
        let call = Call::of(&parts.extensions);
        S::as_ref(state).authenticate(&call, call.bearer()).await
    }
}

impl Accounts {
    /// Nothing is cached, so signing out takes effect at once on every replica.
    pub async fn authenticate(&self, call: &Call, access_token: Result<Secret>) -> Result<User> {
        self.limits.by_network(Limit::ManagementNetwork, &call.network).await?;
        self.authenticate_invited(call, access_token?, None).await
    }

    /// The same once the network has been charged. A Supabase user with the `invited` address gets an account although
    /// sign-up is closed.
    pub async fn authenticate_invited(&self, call: &Call, access_token: Secret, invited: Option<&str>) -> Result<User> {
        // Before Supabase could be shown it.
        if Self::is_api_key(&access_token) {
            return Err(Code::Forbidden.because("An API key cannot do this. Send a person's access token.").into());
        }
        let user = match &self.supabase {
            Some(supabase) => users::link(self, supabase.user(&access_token).await?, invited).await?,
            None => sessions::user(&self.db, &access_token).await?,
        };
        self.charge(call, user.id).await.map(|()| user)
    }

    pub fn is_api_key(bearer: &Secret) -> bool {
        bearer.expose().get(..API_KEY_PREFIX.len()).is_some_and(|start| start.eq_ignore_ascii_case(API_KEY_PREFIX))
    }

    /// Counts the request against an account, or the organisation of an API key, and waits for its turn.
    pub async fn charge(&self, call: &Call, id: Uuid) -> Result<()> {
        self.limits.by_id(Limit::ManagementUser, &id.to_string(), Mode::Live).await?;
        call.hold_permit(self.requests.wait(id)).await;
        Ok(())
    }
}
