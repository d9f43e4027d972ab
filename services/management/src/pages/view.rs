//! How values and failures are shown.

use askama::Template;
use axum::response::{IntoResponse, Response};
use notahuman_common::Error;
use notahuman_protocol::{Code, Refusal};

pub use super::{assets::url as asset, reasons::explain as reason};

/// A page, or whatever is shown in its place.
pub type Page = Result<Response, Failure>;

pub fn render(template: &impl Template) -> Response {
    notahuman_web::page(template, "script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'")
}

/// A page that could not be made. A layer shows a browser the error as a page, with any form that it had posted.
pub struct Failure {
    error: Error,
}

impl<E: Into<Error>> From<E> for Failure {
    fn from(error: E) -> Self {
        Self { error: error.into() }
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        match self.error.code() {
            // That page has its own words for this, as the layers raise it too.
            Code::ServiceUnavailable => self.error.into_response(),
            _ => Error(Refusal { message: explain(&self.error).into(), ..self.error.0 }).into_response(),
        }
    }
}

/// An error in words for someone at a form, who has no headers or JSON paths to look at.
pub fn explain(error: &Error) -> String {
    let detail = |name| error.0.details.as_ref()?.get(0)?.get(name)?.as_str();
    match (error.code(), detail("path").zip(detail("message"))) {
        (_, Some((path, problem))) => format!("Check {}: {problem}.", field_name(path)),
        (Code::NotFound, _) => "This organisation has nothing by that id. It may have been deleted.".to_owned(),
        (Code::RateLimited, _) => "That was too many requests. Wait a minute and try again.".to_owned(),
        (Code::ServiceUnavailable, _) => {
            "The service is busy or partly down. Try again shortly, and check whether your change was made.".to_owned()
        }
        _ => error.0.message.to_string(),
    }
}

/// `policy.rules[0].agents[2]` is "rules (no. 1), agents (no. 3)".
fn field_name(path: &str) -> String {
    let name = |step: &str| match step.trim_end_matches(']').split_once('[') {
        Some((list, index)) => format!("{list} (no. {})", index.parse::<usize>().map_or(0, |index| index + 1)),
        None if step == "pass_ttl" => "seconds that a pass lives".to_owned(),
        None => step.replace('_', " "),
    };
    format!("the {}", path.trim_start_matches("policy.").split('.').map(name).collect::<Vec<_>>().join(", "))
}

/// With commas between thousands.
pub fn number(value: &i64) -> String {
    let digits = value.to_string();
    let groups: Vec<_> = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy).collect();
    groups.join(",")
}

pub fn lines(items: &[impl ToString]) -> String {
    items.iter().map(ToString::to_string).collect::<Vec<_>>().join("\n")
}

/// `path`, with those of the parameters that have a value.
pub fn link<'a>(path: &str, parameters: impl IntoIterator<Item = (&'a str, &'a str)>) -> String {
    let given = parameters.into_iter().filter(|(_, value)| !value.is_empty());
    match url::form_urlencoded::Serializer::new(String::new()).extend_pairs(given).finish() {
        query if query.is_empty() => path.to_owned(),
        query => format!("{path}?{query}"),
    }
}
