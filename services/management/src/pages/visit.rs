//! One request for a page: who is asking, what they sent, and what to tell them.

use std::sync::Arc;

use askama::Template;
use axum::{
    extract::{FromRequestParts, Path},
    http::{Method, header, request::Parts},
    response::{IntoResponse, Redirect, Response},
};
use notahuman_accounts::{
    User,
    provider::{self, Tokens},
    sessions::{ACCESS_TOKEN_TTL, IDLE_DAYS},
};
use notahuman_common::{Error, Result, http::Call};
use notahuman_protocol::{Code, Origin, secret::Secret};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::{
    Page,
    cookies::{Cookies, Outgoing},
    form::Form,
    place::Place,
    progress::Progress,
    shown_to::ShownTo,
    view::{self, Failure},
};
use crate::ManagementService;

/// What an action leaves for the page that it redirects to, which shows it once.
#[derive(Serialize, Deserialize)]
pub enum Flash {
    Notice(String),
    SiteSecret(Secret),
    RegistrationToken(Secret),
    KeyChallenge(String),
    /// A secret or a link that was just made, on a page that makes only one kind.
    Secret(Secret),
}

#[derive(Clone)]
pub struct Account {
    pub user: User,
    pub access_token: Secret,
    pub place: Place,
    pub progress: Progress,
}

/// As a handler's argument, it refuses a form that another site sent.
pub struct Visit {
    pub state: Arc<ManagementService>,
    pub call: Call,
    pub form: Form,
    pub account: Option<Account>,
    pub flash: Option<Flash>,
    /// Why the form was refused.
    pub problem: Option<Error>,
    pub cookies: Cookies,
    /// Whether this is a viewer's page, which then shows nothing that makes a change.
    pub is_read_only: bool,
}

/// An id in the path. One that does not parse gets the page for what does not exist.
pub struct Id<T>(pub T);

impl FromRequestParts<Arc<ManagementService>> for Visit {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, state: &Arc<ManagementService>) -> Result<Self, Failure> {
        let call = Call::of(&parts.extensions);
        if call.method == Method::POST && !is_from_own_page(&call, &state.issuer) {
            let why = format!("This form came from another site, so nothing was done. Use it at {}.", state.issuer);
            return Err(Code::OriginNotAllowed.because(why).into());
        }
        let outgoing = parts.extensions.get::<Outgoing>().expect("every page is behind `cookies::send`").clone();
        let cookies = Cookies::new(&call.headers, outgoing, &state.issuer);
        let form = Form::of(&call)?;
        let mut visit = Self {
            state: state.clone(),
            call,
            form,
            account: None,
            flash: None,
            problem: None,
            cookies,
            is_read_only: false,
        };
        if let Some((user, access_token)) = visit.resume().await? {
            let place = Place::of(state, &user, &visit.call, &visit.form, &visit.cookies).await?;
            let progress = Progress::of(state, &user, place.current.id).await?;
            visit.account = Some(Account { user, access_token, place, progress });
            visit.flash = visit.take_flash();
        }
        Ok(visit)
    }
}

impl<S: Send + Sync, T: DeserializeOwned + Send> FromRequestParts<S> for Id<T> {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self, Failure> {
        Ok(Self(Path::from_request_parts(parts, state).await.map_err(|_| Code::NotFound)?.0))
    }
}

/// No page can forge either header. Browsers send the first only to HTTPS and to localhost.
fn is_from_own_page(call: &Call, issuer: &Origin) -> bool {
    match call.header("sec-fetch-site") {
        Some(site) => site == "same-origin",
        None => call.header(header::ORIGIN) == Some(issuer.as_str()),
    }
}

impl Visit {
    /// The session in the cookies, renewed if its access token has run out.
    async fn resume(&self) -> Result<Option<(User, Secret)>> {
        if let Some(access_token) = self.cookies.get("access")
            && let Some(session) = self.recognise(access_token.into()).await?
        {
            return Ok(Some(session));
        }
        let Some(refresh_token) = self.cookies.get("refresh") else { return Ok(None) };
        let session = match provider::refresh(&self.state.accounts, &self.call, &refresh_token.into()).await {
            Ok(tokens) => {
                self.remember(&tokens);
                self.recognise(tokens.access_token).await?
            }
            Err(error) if error.code() != provider::REFUSED => return Err(error),
            // The cookies stay: a built-in token works once, so another tab may just have renewed them.
            Err(_) if self.state.accounts.supabase.is_none() => return Ok(None),
            Err(_) => None,
        };
        // Otherwise every page would try again, against a limit at Supabase that all users share.
        if session.is_none() {
            self.forget();
        }
        Ok(session)
    }

    async fn recognise(&self, access_token: Secret) -> Result<Option<(User, Secret)>> {
        match self.state.accounts.authenticate(&self.call, Ok(access_token.clone())).await {
            Err(error) if error.code() == Code::InvalidSession => Ok(None),
            user => Ok(Some((user?, access_token))),
        }
    }

    pub fn remember(&self, tokens: &Tokens) {
        self.cookies.set("access", tokens.access_token.expose(), ACCESS_TOKEN_TTL);
        self.cookies.set("refresh", tokens.refresh_token.expose(), IDLE_DAYS * 24 * 3600);
    }

    pub fn forget(&self) {
        ["access", "refresh", "flash"].into_iter().for_each(|name| self.cookies.clear(name));
    }

    fn take_flash(&self) -> Option<Flash> {
        let (path, flash): (String, Flash) = serde_json::from_str(&self.cookies.get("flash")?).ok()?;
        // Another tab's page, or its live update, must not use it up.
        let is_ours = path == self.call.uri.path() && !self.is_live_update();
        is_ours.then(|| self.cookies.clear("flash")).map(|()| flash)
    }

    /// Whether a script asks, which takes only the parts that are marked `data-live`.
    pub fn is_live_update(&self) -> bool {
        self.call.header("x-live-update").is_some()
    }

    /// The secret that the last action made, which is shown this once.
    pub fn secret(&self) -> Option<&str> {
        if let Some(Flash::Secret(secret)) = &self.flash { Some(secret.expose()) } else { None }
    }

    /// This page's path and query.
    pub fn here(&self) -> &str {
        self.call.uri.path_and_query().map_or("/", |here| here.as_str())
    }

    /// Whether this page is at or below `path`.
    pub fn is_in(&self, path: &str) -> bool {
        self.call.uri.path().split('/').nth(1) == path.split('/').nth(1)
    }

    pub fn go(&self, url: &str, flash: Flash) -> Response {
        let path = url.split('?').next();
        self.cookies.set("flash", &serde_json::json!([path, flash]).to_string(), 60);
        Redirect::to(url).into_response()
    }

    /// Back to this page, with a notice.
    pub fn done(&self, notice: &str) -> Response {
        self.go(self.here(), Flash::Notice(notice.to_owned()))
    }

    pub fn refused(self, problem: Error) -> Self {
        Self { problem: Some(problem), ..self }
    }

    pub fn render(&self, template: &impl Template) -> Page {
        let page = match &self.account {
            Some(Account { user, place, .. }) => {
                view::render(&ShownTo { page: template, user, organization: place.current.id })
            }
            None => view::render(template),
        };
        Ok(match &self.problem {
            Some(problem) => Error::respond_with(problem.code(), page),
            None => page,
        })
    }
}
