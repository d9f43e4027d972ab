//! A proof for a registration challenge activates its key.

use notahuman_challenges::{ProofAttempt, Record, Rejection};
use notahuman_common::{
    Result,
    http::Call,
    limits::{Limit, Limits},
};
use notahuman_protocol::{Code, Mode, Refusal};
use notahuman_registry::{CachedKey, KeyStatus, keys};

use crate::{
    VerifyService,
    proofs::{ProofKind, UnverifiedProof},
};

/// The key is activated before the challenge is consumed, so after a crash between the two the same proof works again.
pub async fn judge(
    state: &VerifyService,
    call: &Call,
    proof: &UnverifiedProof,
    attempt: &mut ProofAttempt<'_>,
) -> Result<(), Rejection> {
    let ProofKind::RegisteredKey(proof) = &proof.kind else {
        let why = "A key is registered by signing the challenge's base, never by Web Bot Auth. Send that proof.";
        return Err(Code::SignatureMalformed.because(why).into());
    };
    let key = proof.key(state, &mut attempt.claimant).await?;
    key.agent.check()?;
    check_awaited(&key, &attempt.record)?;
    proof.verify(state, &attempt.record, &key)?;
    charge_limits(&state.challenges.limits, call, &key).await.map_err(Rejection::not_counted)?;
    Ok(keys::activate(&state.challenges.registry, &key).await?)
}

/// Checks that this is the key that the challenge registers.
fn check_awaited(key: &CachedKey, record: &Record) -> Result<(), Refusal> {
    match (record.terms.intent.as_deref() == Some(key.id.as_str()), key.status) {
        (true, KeyStatus::Revoked) => Err(Code::KeyRevoked.into()),
        (true, _) => Ok(()),
        (false, KeyStatus::Pending) => Err(Code::KeyPending.into()),
        (false, _) => Err(Code::KeyUnknown.because("This challenge registers another key. Sign it with that one.")),
    }
}

async fn charge_limits(limits: &Limits, call: &Call, key: &CachedKey) -> Result<()> {
    match (key.expires_at, key.status) {
        // A workload's key was counted at its upload. A fleet behind one address needs that address's proofs for sites.
        (Some(_), KeyStatus::Pending) => return limits.refund(Limit::VerifyNetwork, &call.network.to_string()).await,
        (Some(_), _) => return Ok(()),
        (None, _) => {}
    }
    limits.by_id(Limit::VerifyAgent, key.agent.id.as_str(), Mode::Live).await?;
    if key.status == KeyStatus::Pending {
        // A key that was once active is kept for good, so only the rate at which they are made can be bounded.
        limits.by_id(Limit::KeysUser, &key.agent.tenant().to_string(), Mode::Live).await?;
    }
    Ok(())
}
