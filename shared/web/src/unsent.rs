//! A form that could not be acted on, kept so that what was typed into it is not lost.

use askama::Template;
use axum::http::Method;
use notahuman_common::http::Call;
use notahuman_protocol::key::PublicKey;

/// Before the name of each field that another form carries along.
const CARRIED: &str = "unsent.";
const SECRET_FIELDS: [&str; 4] = ["password", "again", "current_password", "code"];
/// What pages put in their forms for their own use.
const HIDDEN_FIELDS: &[&str] = &[
    "do",
    "shown_to",
    "shown_in",
    "token_hash",
    "session",
    "based_on",
    "was",
    "listed_end",
    "next",
    "factor",
    "challenge",
];

/// As a template, it shows what was typed.
#[derive(Template)]
#[template(path = "unsent.html")]
pub struct UnsentForm {
    fields: Vec<(String, String)>,
    /// A secret is never put into a page, so a form that had one cannot be sent again from there.
    pub can_be_sent: bool,
}

impl UnsentForm {
    /// The form that `call` posted. The caller must know that it came from a page of ours.
    pub fn posted(call: &Call) -> Option<Self> {
        Self::with_prefix(call, "")
    }

    /// The form whose [`Self::fields_to_carry`] were posted along with another.
    pub fn carried(call: &Call) -> Option<Self> {
        Self::with_prefix(call, CARRIED)
    }

    fn with_prefix(call: &Call, prefix: &str) -> Option<Self> {
        let is_form = call.method == Method::POST && call.is_type("application/x-www-form-urlencoded");
        let posted = url::form_urlencoded::parse(call.body().ok().filter(|_| is_form)?);
        let (secrets, fields): (Vec<_>, Vec<_>) = posted
            .filter_map(|(name, value)| Some((name.strip_prefix(prefix)?.to_owned(), value.into_owned())))
            .partition(|(name, value)| is_secret(name, value));
        (!fields.is_empty()).then_some(Self { fields, can_be_sent: secrets.is_empty() })
    }

    pub fn fields(&self) -> &[(String, String)] {
        &self.fields
    }

    pub fn fields_to_carry(&self) -> impl Iterator<Item = (String, &str)> {
        self.fields.iter().map(|(name, value)| (format!("{CARRIED}{name}"), value.as_str()))
    }

    /// The label and text of each field that someone filled in.
    fn typed(&self) -> Vec<(String, &str)> {
        let labelled = self.fields.iter().filter_map(|(name, value)| {
            // What follows a dot tells apart several fields of one kind.
            let kind = name.trim_start_matches(CARRIED).split('.').next()?;
            (!HIDDEN_FIELDS.contains(&kind) && !value.trim().is_empty())
                .then(|| (kind.replace('_', " "), value.as_str()))
        });
        labelled.collect()
    }
}

/// What was pasted as a public key and is not one may be the private key.
fn is_secret(name: &str, value: &str) -> bool {
    SECRET_FIELDS.contains(&name) || name == "public_key" && PublicKey::from_text(value).is_err()
}
