//! Signing up and in.

mod second_factor;

use askama::Template;
use axum::{
    http::Method,
    response::{IntoResponse, Redirect},
};
use notahuman_accounts::{
    links,
    provider::{self, Tokens},
    sign_ins,
};
use notahuman_audit::Action;
use notahuman_common::Result;
use notahuman_organizations::invitations::Offer;
use notahuman_protocol::Code;

use super::{Flash, Page, Visit, onward::Onward, view};

#[derive(Template)]
#[template(path = "entrance.html")]
struct Entrance<'a> {
    v: &'a Visit,
    is_new: bool,
    /// The other of the two pages, with the same way back.
    other: String,
    onward: &'a Onward,
    /// The invitation that the visitor is on the way to.
    offer: Option<Offer>,
}

impl Entrance<'_> {
    /// The address that the form begins with.
    fn email(&self) -> &str {
        match (&self.offer, &self.v.account) {
            (Some(offer), _) => &offer.invitation.email,
            (None, Some(account)) if is_again(self.v) => &account.user.email,
            _ => "",
        }
    }

    /// A page that leads on to the same place.
    fn link(&self, path: &str) -> String {
        view::link(path, [("next", self.onward.next.as_str()), ("again", if is_again(self.v) { "1" } else { "" })])
    }
}

/// Whether someone who is signed in is to sign in afresh, for something that a stolen session must not do.
pub fn is_again(v: &Visit) -> bool {
    !v.form.get("again").is_empty()
}

pub async fn show(mut v: Visit) -> Page {
    if v.account.is_some() && !is_again(&v) {
        return Onward::of(&v).go(&v);
    }
    if !v.form.get("confirmed").is_empty() {
        let notice =
            "Now sign in. If your address is still not confirmed, the link had expired: sign up again for a new one.";
        v.flash = Some(Flash::Notice(notice.into()));
    }
    form(&v).await
}

/// Where Supabase's confirmation link ends. It puts a session in the fragment, which a fragment of ours replaces.
pub async fn confirmed() -> Redirect {
    Redirect::to("/signin?confirmed=1#")
}

pub async fn form(v: &Visit) -> Page {
    form_to(v, &Onward::of(v)).await
}

async fn form_to(v: &Visit, onward: &Onward) -> Page {
    render(v, onward, offer(v, onward).await?)
}

/// The invitation that `next` leads to, if it is still good. Its own page says why it is not.
pub async fn offer(v: &Visit, onward: &Onward) -> Result<Option<Offer>> {
    match v.state.offer(&v.call, onward.invitation().as_ref()).await {
        Err(error) if error.code() == Code::InvitationInvalid => Ok(None),
        offer => offer,
    }
}

fn render(v: &Visit, onward: &Onward, offer: Option<Offer>) -> Page {
    let is_new = v.is_in("/signup");
    let other = view::link(if is_new { "/signin" } else { "/signup" }, [("next", onward.next.as_str())]);
    v.render(&Entrance { v, is_new, other, onward, offer })
}

/// What a page for members gives to someone who is not signed in, or not as the account that its form was shown to.
pub fn ask_to_sign_in(v: Visit) -> Page {
    let problem = match &v.account {
        Some(account) => Code::Conflict.because(format!(
            "That page was opened under another account, and {} is signed in now, so nothing was done. \
             Sign in to the other account to go on.",
            account.user.email
        )),
        None if v.call.method == Method::POST && v.form.get("do") != "leave" => {
            Code::InvalidSession.because("Your session had ended, so nothing was done. Sign in to go on.")
        }
        None => {
            let next = (v.call.method != Method::POST && v.here() != "/").then(|| ("next", v.here()));
            return Ok(Redirect::to(&view::link("/signin", next)).into_response());
        }
    };
    let onward = Onward::back_to(&v);
    render(&v.refused(problem.into()), &onward, None)
}

pub async fn sign_in(v: Visit) -> Page {
    if !v.form.get("do").is_empty() {
        return second_factor::act(v).await;
    }
    let tokens = provider::sign_in(&v.state.accounts, &v.call, v.form.get("email"), v.form.get("password")).await;
    enter(v, tokens).await
}

pub async fn sign_up(mut v: Visit) -> Page {
    let (email, password, onward) = (v.form.get("email"), v.form.get("password"), Onward::of(&v));
    let offer = offer(&v, &onward).await?;
    let invited = offer.as_ref().and_then(Offer::newcomer);
    if v.state.accounts.confirms_sign_ups() {
        let asked = links::SignUp { email, password: None, invited, next: &onward.next };
        match links::sign_up(&v.state.accounts, &v.call, asked).await {
            Ok(email) => {
                v.flash = Some(Flash::Notice(format!(
                    "Open the link that we are sending to {email}, to choose your password."
                )))
            }
            Err(problem) => v.problem = Some(provider::refusal(problem)),
        }
        return form(&v).await;
    }
    let tokens = provider::sign_up(&v.state.accounts, &v.call, &v.state.issuer, email, password, invited).await;
    if let Some(tokens) = tokens.transpose() {
        return enter(v, tokens).await;
    }
    v.flash = Some(Flash::Notice("Confirm your address with the link that was sent to it, and then sign in.".into()));
    form(&v).await
}

pub async fn enter(v: Visit, tokens: Result<Tokens>) -> Page {
    let onward = Onward::of(&v);
    enter_to(v, tokens, &onward).await
}

pub async fn enter_to(v: Visit, tokens: Result<Tokens>, onward: &Onward) -> Page {
    let entered = async {
        let tokens = tokens?;
        if let Some(page) = second_factor::ask_if_needed(&v, &tokens.access_token, onward).await? {
            return Ok(page);
        }
        // Supabase may know someone whom this deployment does not admit.
        let (accounts, offer) = (&v.state.accounts, offer(&v, onward).await?);
        let invited = offer.as_ref().and_then(Offer::newcomer);
        let user = accounts.authenticate_invited(&v.call, tokens.access_token.clone(), invited).await?;
        if accounts.supabase.is_some() {
            sign_ins::record(accounts, Action::AccountSignedIn, user.id, &v.call.network).await?;
        }
        v.remember(&tokens);
        Ok(onward.go(&v))
    };
    match entered.await {
        Ok(page) => page,
        Err(problem) => form_to(&v.refused(problem), onward).await,
    }
}
