//! Where signing in leads: back to a page, or to a form that was sent without its session.

use askama::Template;
use axum::response::{IntoResponse, Redirect};
use notahuman_protocol::secret::Secret;
use notahuman_web::UnsentForm;

use super::{Page, Visit};

/// As a template, it is the hidden fields that carry it from one step of signing in to the next.
#[derive(Template)]
#[template(path = "onward.html")]
pub struct Onward {
    pub next: String,
    pub unsent: Option<UnsentForm>,
}

#[derive(Template)]
#[template(path = "resend.html")]
struct Resend<'a> {
    next: &'a str,
    unsent: &'a UnsentForm,
}

impl Onward {
    /// What the last step carried.
    pub fn of(v: &Visit) -> Self {
        Self { next: own_path(v.form.get("next")).to_owned(), unsent: UnsentForm::carried(&v.call) }
    }

    pub fn to(next: &str) -> Self {
        Self { next: own_path(next).to_owned(), unsent: None }
    }

    /// To this page, with the form that was just posted to it.
    pub fn back_to(v: &Visit) -> Self {
        Self { next: v.here().to_owned(), unsent: UnsentForm::posted(&v.call).filter(|form| form.can_be_sent) }
    }

    /// The token of the invitation that it leads to.
    pub fn invitation(&self) -> Option<Secret> {
        Some(self.next.strip_prefix("/invitation?token=")?.to_owned().into())
    }

    pub fn go(&self, v: &Visit) -> Page {
        match &self.unsent {
            Some(unsent) => v.render(&Resend { next: &self.next, unsent }),
            None => Ok(Redirect::to(&self.next).into_response()),
        }
    }
}

/// `next` if it is a path on this host, and otherwise the overview. Browsers take `\` for `/`.
fn own_path(next: &str) -> &str {
    let is_plain = next.bytes().all(|c| c.is_ascii_graphic() && c != b'\\');
    if is_plain && next.starts_with('/') && !next.starts_with("//") { next } else { "/" }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(5), ..ProptestConfig::default() })]

        #[test]
        fn signing_in_never_leads_to_another_host(next in r"(/|\\|\t|\n| |\.|@|:|https:|example\.org){0,6}") {
            let page = url::Url::parse("https://verify.example/signin").unwrap();
            prop_assert_eq!(page.join(super::own_path(&next)).unwrap().origin(), page.origin());
        }
    }
}
