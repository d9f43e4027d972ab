//! Exporting and deleting an account or an organisation.

use askama::Template;
use notahuman_accounts::User;
use notahuman_audit::Actor;
use notahuman_common::Result;
use notahuman_organizations::{Access, SignedInOwner, erasure::owned_alone, members};
use notahuman_protocol::Code;
use uuid::Uuid;

use super::{account, outcome, sign_in_again};
use crate::{
    erasure::{self, export},
    pages::{Flash, Member, Page, SignedIn, Visit, form::Form, place::Place, view},
};

#[derive(Template)]
#[template(path = "people/erase.html")]
struct Erase<'a> {
    v: &'a Visit,
    /// "account" or "organisation".
    kind: &'a str,
    /// What must be typed to confirm it.
    name: &'a str,
    /// What else goes, or who else loses it.
    warnings: Vec<String>,
    /// Why it cannot be deleted now.
    obstacle: Option<String>,
    sign_in_again: Option<String>,
}

async fn warn_of_members(v: &Visit, organization: Uuid, what: &str) -> Result<Option<String>> {
    Ok(match members::list(v.state.db(), organization).await?.len() {
        0 | 1 => None,
        2 => Some(format!("One other member loses {what}.")),
        all => Some(format!("{} other members lose {what}.", all - 1)),
    })
}

async fn check_confirmed(v: &Visit, name: &str) -> Result<()> {
    v.state.accounts.check_just_signed_in(&account(v)?.access_token).await?;
    if v.form.get("name").trim().to_lowercase() != name.to_lowercase() {
        return Err(Code::ValidationFailed.because(format!("Nothing was deleted. To confirm, type “{name}”.")).into());
    }
    Ok(())
}

pub async fn show_account(SignedIn(v, user): SignedIn) -> Page {
    let owned = owned_alone(v.state.db(), user.id).await?;
    let alone = owned.iter().filter(|organization| !organization.has_other_members);
    let mut warnings: Vec<_> = alone
        .map(|organization| format!("The organisation “{}” goes too, as you are its only member.", organization.name))
        .collect();
    warnings.extend(warn_of_members(&v, user.id, "your personal organisation").await?);
    let obstacle = erasure::check_none_is_orphaned(&owned).err().map(|why| view::explain(&why));
    v.render(&Erase {
        v: &v,
        kind: "account",
        name: &user.email,
        warnings,
        obstacle,
        sign_in_again: sign_in_again(&v).await?,
    })
}

pub async fn act_on_account(SignedIn(mut v, user): SignedIn) -> Page {
    let problem = match v.form.get("do") {
        "export" => match export::of_account(&v.state, &user, &account(&v)?.access_token).await {
            Ok(download) => return Ok(download),
            Err(problem) => problem,
        },
        "erase" => match erase_account(&v, &user).await {
            Ok(()) => {
                v.forget();
                (v.account, v.flash) = (None, Some(Flash::Notice("Its history is being removed now.".into())));
                return outcome(&v, "Your account is deleted", ("Go to the start", "/signin"));
            }
            Err(problem) => problem,
        },
        _ => Form::unknown_action(),
    };
    show_account(SignedIn(v.refused(problem), user)).await
}

async fn erase_account(v: &Visit, user: &User) -> Result<()> {
    check_confirmed(v, &user.email).await?;
    erasure::erase_account(&v.state.registry, user, Actor::User(user.id)).await
}

pub async fn show_organization(Member(v, access): Member<SignedInOwner>) -> Page {
    let organization = &account(&v)?.place.current;
    let warnings = warn_of_members(&v, access.organization, "it").await?.into_iter().collect();
    let obstacle = organization
        .personal
        .then(|| "A personal organisation is deleted only with its account, from the account's page.".into());
    v.render(&Erase {
        v: &v,
        kind: "organisation",
        name: &organization.name,
        warnings,
        obstacle,
        sign_in_again: sign_in_again(&v).await?,
    })
}

pub async fn act_on_organization(Member(v, access): Member<SignedInOwner>) -> Page {
    let done = match v.form.get("do") {
        "export" => export::of_organization(&v.state, &access).await,
        "erase" => erase_organization(&v, &access).await.map(|notice| v.go("/", notice)),
        _ => Err(Form::unknown_action()),
    };
    match done {
        Ok(response) => Ok(response),
        Err(problem) => show_organization(Member(v.refused(problem), access)).await,
    }
}

async fn erase_organization(v: &Visit, access: &Access<SignedInOwner>) -> Result<Flash> {
    let (user, name) = (access.person()?, &account(v)?.place.current.name);
    check_confirmed(v, name).await?;
    erasure::erase_organization(&v.state.registry, access).await?;
    Place::remember(&v.cookies, user, user.id);
    Ok(Flash::Notice(format!("“{name}” is deleted, and its history is being removed.")))
}
