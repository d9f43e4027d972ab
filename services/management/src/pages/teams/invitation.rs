//! Where an invitation's link leads. Opening it changes nothing.

use askama::Template;
use notahuman_organizations::invitations::{self, Offer};
use notahuman_protocol::{Code, secret::Secret};
use serde::Deserialize;

use crate::pages::{Flash, Page, SignedIn, Visit, place::Place, view};

#[derive(Template)]
#[template(path = "teams/invitation.html")]
struct Invitation<'a> {
    v: &'a Visit,
    offer: Offer,
    /// This page, for coming back to it.
    here: String,
}

impl Invitation<'_> {
    fn via(&self, path: &str) -> String {
        view::link(path, [("next", self.here.as_str())])
    }
}

#[derive(Deserialize)]
struct Link {
    token: Secret,
}

fn token(v: &Visit) -> Result<Secret, Code> {
    v.call.query().map(|Link { token }| token).map_err(|_| Code::InvitationInvalid)
}

pub async fn show(v: Visit) -> Page {
    let token = token(&v)?;
    let offer = v.state.offer(&v.call, Some(&token)).await?.ok_or(Code::InvitationInvalid)?;
    v.render(&Invitation { v: &v, offer, here: view::link("/invitation", [("token", token.expose())]) })
}

pub async fn accept(SignedIn(v, user): SignedIn) -> Page {
    match invitations::accept(v.state.db(), &user, &token(&v)?).await {
        Ok(joined) => {
            Place::remember(&v.cookies, &user, joined.id);
            Ok(v.go("/", Flash::Notice(format!("You have joined {}.", joined.name))))
        }
        Err(problem) => show(v.refused(problem)).await,
    }
}
