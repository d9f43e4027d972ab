//! The page that a browser gets in place of an error's JSON, from any service.

use askama::Template;
use axum::{
    http::{Method, header},
    response::Response,
};
use notahuman_common::{Error, http::Call};
use notahuman_protocol::{Code, id};

use crate::{UnsentForm, accepts, page};

/// What programs call. Some HTTP libraries ask for HTML by default, and a proxy passes on the `Accept` of its browser.
const API_PATHS: [&str; 4] = ["/api/", "/auth/", "/oauth/", "/.well-known/"];

#[derive(Template)]
#[template(path = "failure.html")]
struct Failure<'a> {
    call: &'a Call,
    error: &'a Error,
    unsent: Option<UnsentForm>,
    /// The styles are inline because the service that has the stylesheet may be the one that is down.
    style_nonce: String,
}

impl Failure<'_> {
    fn title(&self) -> &str {
        if self.error.code() == Code::NotFound { "Not found" } else { "That did not work" }
    }

    /// A code's own advice is written for programmers.
    fn explanation(&self) -> &str {
        match self.error.code() {
            code if self.error.0.message != code.advice() => &self.error.0.message,
            Code::NotFound | Code::MethodNotAllowed => {
                "There is no page at this address. Check it for a typing mistake."
            }
            Code::ServiceUnavailable if self.call.method == Method::POST => {
                "The service is busy or partly down. Try again shortly, and check whether your change was made."
            }
            Code::ServiceUnavailable => "The service is busy or partly down. Try again shortly.",
            Code::PayloadTooLarge => "That form is larger than 32,000 bytes. Go back and shorten it.",
            code => code.advice(),
        }
    }

    fn is_temporary(&self) -> bool {
        matches!(self.error.code(), Code::ServiceUnavailable | Code::RateLimited)
    }
}

/// Turns an error that a browser is about to show into a page. Any other response is left as it is.
pub fn show_errors_as_pages(call: &Call, mut response: Response) -> Response {
    let Some(error) = response.extensions().get::<Error>() else { return response };
    if API_PATHS.iter().any(|path| call.uri.path().starts_with(path)) || !accepts(call, header::ACCEPT, "text/html") {
        return response;
    }
    // Offering to send another site's form again would do that site's forging for it.
    let unsent = is_same_origin(call).then(|| UnsentForm::posted(call)).flatten();
    let failure = Failure { call, error, unsent, style_nonce: id::random("", 26) };
    let (head, body) =
        page(&failure, &format!("img-src data:; style-src 'nonce-{}'", failure.style_nonce)).into_parts();
    response.headers_mut().remove(header::CONTENT_LENGTH);
    response.headers_mut().extend(head.headers);
    response.map(|_| body)
}

fn is_same_origin(call: &Call) -> bool {
    let origin_host = call.header(header::ORIGIN).and_then(|origin| origin.split_once("://")).map(|(_, host)| host);
    match call.header("sec-fetch-site") {
        Some(site) => site == "same-origin",
        None => origin_host.is_some() && origin_host == call.header(header::HOST),
    }
}
