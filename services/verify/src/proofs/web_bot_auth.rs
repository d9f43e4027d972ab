//! An HTTP message signature, by a registered key or one from the agent's own directory.

use notahuman_challenges::{Claimant, Rejection};
use notahuman_common::{Result, http::Call};
use notahuman_protocol::{
    Code, Mode, Timestamp,
    httpsig::{BotSignature, Message, Step, is_published_test_key},
    key::PublicKey,
    verification::Method,
};
use notahuman_registry::CacheName;

use crate::VerifyService;

/// What a signature is for.
#[derive(Clone, Copy)]
pub enum Binding<'a> {
    /// A challenge, whose proof has a body. A hosted agent's visit may name it by its path alone.
    Challenge { nonce: &'a str, may_visit: bool },
    /// A request to an application, of which the gate sees only the head.
    Gate,
}

/// Checks the signature of `message`, and gives it with its key. A refusal shows the base that we expected.
pub async fn authenticate(
    state: &VerifyService,
    call: &Call,
    message: &Message<'_>,
    binding: Binding<'_>,
    mode: Mode,
    claimant: &mut Claimant,
) -> Result<(BotSignature, PublicKey), Rejection> {
    let nonce = if let Binding::Challenge { nonce, .. } = binding { Some(nonce) } else { None };
    let signature = BotSignature::parse(message, nonce)?;
    // No other limit has been applied at the gate.
    if nonce.is_none() && signature.has_thumbprint() {
        state.challenges.registry.charge_lookup(&call.network, CacheName::Thumbprint(&signature.keyid))?;
    }
    let checks = async {
        if let Binding::Challenge { nonce, may_visit } = binding {
            claimant.method = method(&signature, nonce, may_visit)?;
        }
        let key = verify_signer(state, call, message, &signature, mode, claimant).await?;
        if let Binding::Challenge { .. } = binding {
            signature.check_digest(message, call.body()?)?;
        }
        Ok::<_, Rejection>(key)
    };
    match checks.await {
        Ok(key) => Ok((signature, key)),
        Err(rejection) => Err(rejection.with("expected_base", &signature.base)),
    }
}

/// What ties the signature to this challenge: its nonce, or for a hosted agent the id in the path.
fn method(signature: &BotSignature, nonce: &str, may_visit: bool) -> Result<Method> {
    let refusal = if signature.required_nonce()?.trim_end_matches('=') == nonce {
        return Ok(Method::WebBotAuth);
    } else if !may_visit {
        Step::Header.refuses(
            Code::ChallengeMismatch.because("The signature's `nonce` is not the challenge's. Sign with that one."),
        )
    } else if signature.covers("@path") || signature.covers("@target-uri") {
        return Ok(Method::WebBotAuthVisit);
    } else {
        let why = "Sign with the challenge's `nonce`, or cover \"@path\" or \"@target-uri\".";
        Step::Coverage.refuses(Code::ChallengeMismatch.because(why))
    };
    Err(refusal.into())
}

/// Checks the signature, its key and its time, and gives that key. `claimant` is named once the signature is known to
/// be its own, as anyone can send its thumbprint.
async fn verify_signer(
    state: &VerifyService,
    call: &Call,
    message: &Message<'_>,
    signature: &BotSignature,
    mode: Mode,
    claimant: &mut Claimant,
) -> Result<PublicKey, Rejection> {
    // The registry decides about every key that was ever active in it.
    if signature.has_thumbprint()
        && let Some(key) = state.challenges.registry.key_by_thumbprint(&signature.keyid).await?
    {
        let verified = verify(signature, &key.public, mode).inspect(|()| claimant.identify_by_key(&key));
        key.check().map_err(|code| Step::Key.refuses(key.explain(code)))?;
        signature.check_time(Timestamp::now().seconds())?;
        return Ok(verified.map(|()| key.public)?);
    }
    let directory = signature.directory(message)?;
    // Nothing is fetched for a stale signature.
    signature.check_time(Timestamp::now().seconds())?;
    let key = state.directories.key(call, &directory, &signature.keyid).await?;
    verify(signature, &key, mode)?;
    claimant.identify_by_directory(&directory, &signature.keyid);
    state.challenges.registry.keep_unregistered(&signature.keyid, &claimant.tenant);
    Ok(key)
}

fn verify(signature: &BotSignature, key: &PublicKey, mode: Mode) -> Result<()> {
    if mode == Mode::Live && is_published_test_key(key) {
        let why = "This is a test key from an RFC, which anyone can sign with. Use a key of your own.";
        return Err(Step::Key.refuses(Code::KeyInvalid.because(why)).into());
    }
    Ok(signature.verify_head(key)?)
}
