//! What a form sent.

use std::collections::HashMap;

use axum::http::Method;
use notahuman_common::{Error, Result, http::Call};
use notahuman_protocol::{Code, key::base64url, parse_field, secret::sha256};

/// The fields of a POST's body, or of a GET's query.
pub struct Form {
    fields: HashMap<String, Vec<String>>,
    is_posted: bool,
}

impl Form {
    pub fn of(call: &Call) -> Result<Self> {
        let is_posted = call.method == Method::POST;
        let encoded = if is_posted { call.body()? } else { call.uri.query().unwrap_or_default().as_bytes() };
        let mut fields = HashMap::<_, Vec<_>>::new();
        for (name, value) in url::form_urlencoded::parse(encoded).into_owned() {
            fields.entry(name).or_default().push(value);
        }
        Ok(Self { fields, is_posted })
    }

    pub fn all(&self, name: &str) -> impl Iterator<Item = &str> {
        self.fields.get(name).into_iter().flatten().map(String::as_str)
    }

    /// Empty if it was not sent.
    pub fn get(&self, name: &str) -> &str {
        self.all(name).next().unwrap_or_default()
    }

    /// What a field should show: what was typed into a refused form, or else `stored`. A link cannot fill it in.
    pub fn typed(&self, name: &str, stored: impl ToString) -> String {
        self.all(name).next().filter(|_| self.is_posted).map_or_else(|| stored.to_string(), str::to_owned)
    }

    /// The value of the hidden field `was.NAME`, which says what the field `name` held before any typing.
    pub fn baseline(&self, name: &str, stored: &str) -> String {
        self.typed(&format!("was.{name}"), digest(stored))
    }

    /// What was typed over `stored`, or none if the field was left alone. An older tab thus undoes nothing newer.
    pub fn edited(&self, name: &str, stored: &str) -> Result<Option<&str>> {
        let (typed, baseline) = (self.get(name), self.get(&format!("was.{name}")));
        if [baseline, &digest(stored)].contains(&digest(typed).as_str()) {
            Ok(None)
        } else if baseline == digest(stored) {
            Ok(Some(typed))
        } else {
            let why = format!(
                "Nothing was saved, because the {name} changed elsewhere while you were editing, to “{}”. \
                 Discard your changes and edit that.",
                stored.replace('\n', ", ")
            );
            Err(Code::Conflict.because(why).into())
        }
    }

    pub fn parse<T: std::str::FromStr<Err: std::fmt::Display>>(&self, name: &str) -> Result<T> {
        Ok(parse_field(name, self.get(name).trim())?)
    }

    pub fn unknown_action() -> Error {
        Code::ValidationFailed.because("This page has no such action. Load it again.").into()
    }
}

/// Stands for a text, whichever line ends it has: a browser sends CRLF.
pub fn digest(text: &str) -> String {
    base64url(sha256(text.trim().replace("\r\n", "\n").replace('\r', "\n")))
}

/// The items of a list as people type one: on lines, or with commas or spaces between.
pub fn items(text: &str) -> Vec<&str> {
    text.split(|c: char| c == ',' || c.is_whitespace()).filter(|item| !item.is_empty()).collect()
}
