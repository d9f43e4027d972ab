//! The extractor that gives a handler its actor, organisation and role. Nothing is cached, so a removal, a lower role or
//! a deleted key takes effect at once on every replica.

use std::{marker::PhantomData, ops::Deref, sync::Arc};

use axum::{
    extract::{FromRequestParts, RawPathParams},
    http::{header, request::Parts},
};
use notahuman_accounts::{Accounts, User};
use notahuman_audit::{Actor, Author, log::Reader};
use notahuman_common::{Error, Result, http::Call, limits::Limit};
use notahuman_protocol::Code;
use uuid::Uuid;

use crate::{
    MayWrite, Requirement, Role, Viewer, api_keys,
    memberships::{self, Organization},
};

pub const HEADER: &str = "notahuman-organization";

/// A caller who has at least `R` in the organisation that the path, or else the header, names. With neither, that is an
/// API key's own, or an account's personal one. If `R` may write, this is the [`Author`] of writes.
pub struct Access<R = Viewer> {
    pub organization: Uuid,
    pub role: Role,
    /// `None` for an API key.
    pub user: Option<User>,
    author: Author,
    requirement: PhantomData<R>,
}

impl<S: AsRef<Accounts> + Send + Sync, R: Requirement> FromRequestParts<Arc<S>> for Access<R> {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, state: &Arc<S>) -> Result<Self> {
        let (accounts, call) = (S::as_ref(state), Call::of(&parts.extensions));
        let parameters = RawPathParams::from_request_parts(parts, state).await.ok();
        let in_path = parameters.iter().flatten().find(|(name, _)| *name == "organization_id").map(|(_, id)| id);
        let named = in_path.or(call.header(HEADER)).map(str::trim).filter(|id| !id.is_empty());
        let named = named.map(|id| id.parse().map_err(|_| unknown()));

        let mut access = match call.bearer() {
            Ok(secret) if Accounts::is_api_key(&secret) => {
                accounts.limits.by_network(Limit::ManagementNetwork, &call.network).await?;
                let (key, organization, role) = api_keys::authenticate(&accounts.db, &secret).await?;
                accounts.charge(&call, organization).await?;
                if named.transpose()?.is_some_and(|named: Uuid| named != organization) {
                    return Err(unknown());
                }
                Access::new(Author::new(organization, Actor::ApiKey(key)), role, None)
            }
            bearer => {
                let user = accounts.authenticate(&call, bearer).await?;
                let organization = memberships::find(&accounts.db, &user, named.unwrap_or(Ok(user.id))?).await?;
                Access::of_member(&user, &organization.ok_or_else(unknown)?)?
            }
        };
        let tags = call.headers.get_all(header::IF_MATCH).iter().map(|tags| String::from_utf8_lossy(tags.as_bytes()));
        access.author.expected_tags = tags.map(String::from).reduce(|all, more| format!("{all},{more}"));
        access.require()
    }
}

fn unknown() -> Error {
    Code::NotFound.because("You are in no organisation with this id. `GET /api/v1/organizations` lists yours.").into()
}

impl Access {
    fn new(author: Author, role: Role, user: Option<User>) -> Self {
        Self { organization: author.organization, role, user, author, requirement: PhantomData }
    }

    /// `organization` is one of those that were read for `user`.
    pub fn of_member(user: &User, organization: &Organization) -> Result<Self> {
        if organization.requires_second_factor && !user.has_second_factor {
            let why =
                "This organisation requires a second factor. Add one on your account's page, and sign in with it.";
            return Err(Code::Forbidden.because(why).with("reason", "second_factor_required").into());
        }
        Ok(Self::new(Author::new(organization.id, Actor::User(user.id)), organization.role, Some(user.clone())))
    }
}

impl<R> Access<R> {
    /// For a handler whose needs depend on what is asked of it.
    pub fn require<Other: Requirement>(&self) -> Result<Access<Other>> {
        if self.role < Other::ROLE {
            let why = format!("This takes the role of {}, and yours is {}. Ask an owner.", Other::ROLE, self.role);
            return Err(Code::Forbidden.because(why).with("required", Other::ROLE.to_string()).into());
        }
        if self.user.is_none() && !Other::TAKES_API_KEYS {
            return Err(Code::Forbidden.because("An API key cannot do this. Send an owner's access token.").into());
        }
        Ok(self.retyped())
    }

    pub fn as_viewer(&self) -> Access {
        self.retyped()
    }

    fn retyped<Other>(&self) -> Access<Other> {
        let (user, author) = (self.user.clone(), self.author.clone());
        Access { organization: self.organization, role: self.role, user, author, requirement: PhantomData }
    }

    pub fn is_viewer(&self) -> bool {
        self.role == Role::Viewer
    }

    pub fn is_owner(&self) -> bool {
        self.role == Role::Owner
    }

    pub fn audit_log(&self) -> Reader {
        Reader { organization: self.organization, is_owner: self.is_owner() }
    }

    /// The account, unless this is an API key.
    pub fn person(&self) -> Result<&User> {
        Ok(self.user.as_ref().ok_or(Code::Forbidden)?)
    }
}

impl<R: MayWrite> Deref for Access<R> {
    type Target = Author;

    fn deref(&self) -> &Author {
        &self.author
    }
}
