//! The extractors of the pages that need an account, and of those that need a role in an organisation.

use std::sync::Arc;

use axum::{
    extract::FromRequestParts,
    http::{Method, request::Parts},
    response::{IntoResponse, Response},
};
use notahuman_accounts::User;
use notahuman_common::Error;
use notahuman_organizations::{Access, Requirement, Viewer};
use notahuman_protocol::Code;

use super::{Flash, Visit, entrance, shown_to, view::Failure};
use crate::ManagementService;

/// A visit by someone who is signed in, as the account that any form was shown to. Anyone else is asked to sign in.
pub struct SignedIn(pub Visit, pub User);

/// Such a visit, by someone who has at least `R` in the organisation that the page is about.
pub struct Member<R = Viewer>(pub Visit, pub Access<R>);

impl FromRequestParts<Arc<ManagementService>> for SignedIn {
    type Rejection = Response;

    async fn from_request_parts(parts: &mut Parts, state: &Arc<ManagementService>) -> Result<Self, Response> {
        let visit = Visit::from_request_parts(parts, state).await.map_err(IntoResponse::into_response)?;
        match visit.account.as_ref().map(|account| account.user.clone()) {
            Some(user) if !shown_to::is_for_another(&visit.form, &user) => Ok(Self(visit, user)),
            _ => Err(entrance::ask_to_sign_in(visit).into_response()),
        }
    }
}

impl<R: Requirement> FromRequestParts<Arc<ManagementService>> for Member<R> {
    type Rejection = Response;

    async fn from_request_parts(parts: &mut Parts, state: &Arc<ManagementService>) -> Result<Self, Response> {
        let SignedIn(mut visit, user) = SignedIn::from_request_parts(parts, state).await?;
        let refuse = |error: Error| Failure::from(error).into_response();
        let place = &visit.account.as_ref().ok_or_else(|| refuse(Code::InvalidSession.into()))?.place;
        if place.has_lost_access {
            let why = "You are no longer in the organisation that this page was opened in. Nothing was done.";
            return Err(refuse(Code::Forbidden.because(why).into()));
        }
        let access = match Access::of_member(&user, &place.current) {
            // There the second factor can be added, or another organisation chosen.
            Err(error) if visit.call.method == Method::GET => {
                return Err(visit.go("/account", Flash::Notice(error.0.message.into())));
            }
            access => access.and_then(|access| access.require::<R>()).map_err(refuse)?,
        };
        visit.is_read_only = access.is_viewer();
        Ok(Self(visit, access))
    }
}

impl<R> Member<R> {
    /// For showing the page again, with why its form was refused.
    pub fn refused(self, problem: Error) -> Member {
        Member(self.0.refused(problem), self.1.as_viewer())
    }
}
