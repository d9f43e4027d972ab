//! The code that an account with a second factor gives after the password.

use askama::Template;
use notahuman_accounts::{
    provider, second_factor,
    supabase::{self, Factor, FactorType, Supabase, Tokens},
};
use notahuman_common::{Result, limits::Limit};
use notahuman_protocol::{Code, Mode, secret::Secret};
use uuid::Uuid;

use crate::pages::{Page, Visit, onward::Onward, view};

/// Holds the token that the password alone earned, which opens no page.
const COOKIE: &str = "password_only";
const COOKIE_SECONDS: i32 = 600;

#[derive(Template)]
#[template(path = "second_factor.html")]
struct Question<'a> {
    v: &'a Visit,
    /// Supabase's. With the built-in provider there are none to choose from.
    factors: &'a [Factor],
    /// The challenge whose code was sent to the phone that the form named.
    texted: Option<Uuid>,
    onward: &'a Onward,
}

/// The page that asks for a code, if the session with this token still lacks one.
pub async fn ask_if_needed(v: &Visit, token: &Secret, onward: &Onward) -> Result<Option<Page>> {
    let factors = match &v.state.accounts.supabase {
        Some(supabase) => supabase.session(token).await?.awaited_factors,
        None => Vec::new(),
    };
    if factors.is_empty() && !second_factor::is_awaited(token) {
        return Ok(None);
    }
    if !factors.is_empty() && factors.iter().all(|factor| factor.factor_type == FactorType::Other) {
        let why = "Your second factor cannot be used here. Add an authenticator app or a phone to your account.";
        return Err(Code::InvalidSession.because(why).into());
    }
    v.cookies.set(COOKIE, token.expose(), COOKIE_SECONDS);
    Ok(Some(v.render(&Question { v, factors: &factors, texted: None, onward })))
}

fn ask(v: &Visit, factors: &[Factor], texted: Option<Uuid>) -> Page {
    v.render(&Question { v, factors, texted, onward: &Onward::of(v) })
}

async fn check_builtin(v: Visit, token: &Secret) -> Page {
    match provider::tokens_of(second_factor::pass(&v.state.accounts, &v.call, token, v.form.get("code")).await) {
        Err(problem) if problem.code() != Code::InvalidSession => ask(&v.refused(problem), &[], None),
        tokens => {
            v.cookies.clear(COOKIE);
            super::enter(v, tokens).await
        }
    }
}

pub async fn act(v: Visit) -> Page {
    let (accounts, token) = (v.state.accounts.clone(), Secret::from(v.cookies.get(COOKIE).unwrap_or_default()));
    let Some(supabase) = &accounts.supabase else { return check_builtin(v, &token).await };
    accounts.limits.by_network(Limit::AuthNetwork, &v.call.network).await?;
    let session = match token.expose() {
        "" => Err(Code::InvalidSession.into()),
        _ => supabase.session(&token).await,
    };
    let session = match session {
        Err(error) if error.code() == Code::InvalidSession => {
            return super::form(&v.refused(Code::InvalidSession.because("That took too long. Sign in again.").into()))
                .await;
        }
        session => session?,
    };
    let texted = v.form.parse("challenge").ok();
    let answered = async {
        // By user and not by network: whoever is guessing has the password, and may have many networks.
        accounts.limits.by_id(Limit::SigninFailures, &format!("code:{}", session.user.id), Mode::Live).await?;
        answer(&v, supabase, &token, texted).await
    };
    match answered.await {
        Ok(Answer::Texted(challenge)) => ask(&v, &session.awaited_factors, Some(challenge)),
        Ok(Answer::Verified(tokens)) => {
            v.cookies.clear(COOKIE);
            super::enter(v, Ok(tokens)).await
        }
        Err(problem) => ask(&v.refused(problem), &session.awaited_factors, texted),
    }
}

enum Answer {
    Texted(Uuid),
    Verified(Tokens),
}

async fn answer(v: &Visit, supabase: &Supabase, token: &Secret, texted: Option<Uuid>) -> Result<Answer> {
    let (client, factor) = (supabase::Client { supabase, call: &v.call }, v.form.parse("factor")?);
    let challenge = match (v.form.get("do"), texted) {
        ("text", _) => return client.challenge(token, factor).await.map(Answer::Texted),
        (_, Some(challenge)) => challenge,
        // Made only now, as Supabase wants a challenge and its answer from one address, which two replicas may not share.
        (_, None) => client.challenge(token, factor).await?,
    };
    // Apps show a code as `123 456`.
    let code: String = v.form.get("code").split_whitespace().collect();
    client.verify(token, factor, challenge, &code).await.map(Answer::Verified)
}
