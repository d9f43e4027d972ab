//! Answering a site's challenge.

use notahuman_protocol::{
    Origin, Timestamp,
    challenge::{Challenge, Purpose},
    directory::DirectoryUrl,
    httpsig,
    id::ChallengeId,
    proof::Proof,
    verification::Verification,
};
use reqwest::{Method, Url};

use crate::{Error, Identity, Issuer, Result, StoredKey};

#[derive(Default)]
pub struct ProveOptions {
    /// The issuer to use. With `directory`, it need not be one that the identity is registered at.
    pub issuer: Option<Origin>,
    /// Sign by Web Bot Auth, as the agent whose key directory this is.
    pub directory: Option<DirectoryUrl>,
}

/// Answers `challenge`, an id or a URL, if it is for `origin`: the site that the caller knows it is on.
pub async fn prove(
    identity: &Identity,
    challenge: &str,
    origin: &Origin,
    options: &ProveOptions,
) -> Result<Verification> {
    let (linked_issuer, id) = parse_reference(challenge)?;
    let issuer = Issuer::new(choose_issuer(identity, linked_issuer, options)?)?;
    let challenge = issuer.challenge(&id).await?;
    if challenge.purpose != Purpose::Verification {
        return Err(Error::Unsafe("this is a registration challenge, which only `notahuman register` signs".into()));
    }
    if challenge.origin != origin.as_str() {
        return Err(Error::Unsafe(format!("the challenge is for {}, and not for {origin}", challenge.origin)));
    }
    let Some(directory) = &options.directory else {
        let key = identity.issuers.get(&issuer.origin).and_then(|registration| registration.signing_key());
        return sign_and_send(&issuer, &challenge, key.ok_or_else(|| not_registered(&issuer.origin))?).await;
    };
    let no_key = || {
        Error::Identity("there is no directory key yet; run `notahuman directory` and publish what it prints".into())
    };
    let key = identity.directory_key.as_ref().ok_or_else(no_key)?;
    let headers = httpsig::sign(&issuer.origin, directory, key, &challenge.nonce, Timestamp::now().seconds());
    let headers = headers.map_err(|why| Error::Unsafe(why.to_string()))?;
    issuer
        .send(issuer.request(Method::POST, "/verify").headers(headers).json(&serde_json::json!({ "challenge_id": id })))
        .await
}

pub(crate) async fn sign_and_send(issuer: &Issuer, challenge: &Challenge, key: &StoredKey) -> Result<Verification> {
    let proof = Proof::sign(challenge, &key.agent_id, &key.key_id, &key.private_key, Timestamp::now().seconds());
    issuer.send(issuer.request(Method::POST, "/verify").json(&proof)).await
}

/// The id, and the origin of the URL if it came in one.
fn parse_reference(text: &str) -> Result<(Option<Origin>, ChallengeId)> {
    let in_url = || {
        let url = Url::parse(text).ok()?;
        let id = url.path_segments()?.rfind(|segment| !segment.is_empty())?.parse().ok()?;
        Some((Some(url.as_str().parse().ok()?), id))
    };
    let reference = text.parse().ok().map(|id| (None, id)).or_else(in_url);
    reference.ok_or_else(|| Error::Unsafe("that is neither a challenge's id (ch_…) nor its URL".into()))
}

/// A link only picks among the issuers that the user has set up; it never adds one.
fn choose_issuer(identity: &Identity, linked: Option<Origin>, options: &ProveOptions) -> Result<Origin> {
    let mut known = identity.issuers.keys();
    match (options.issuer.clone(), linked) {
        (Some(named), Some(linked)) if named != linked => {
            Err(Error::Unsafe(format!("the challenge is at {linked}, and not at {named}")))
        }
        (Some(named), _) if options.directory.is_some() => Ok(named),
        (Some(issuer), _) | (None, Some(issuer)) if identity.issuers.contains_key(&issuer) => Ok(issuer),
        (None, Some(linked)) if options.directory.is_some() => {
            Err(Error::Unsafe(format!("{linked} is not one of your issuers; if you trust it, name it with --issuer")))
        }
        (Some(issuer), _) | (None, Some(issuer)) => Err(not_registered(&issuer)),
        (None, None) => match (known.next(), known.next()) {
            (Some(only), None) => Ok(only.clone()),
            (None, _) if options.directory.is_none() => Err(not_registered("any issuer")),
            _ => Err(Error::Identity("an id does not say which issuer it is from; pass its URL, or --issuer".into())),
        },
    }
}

fn not_registered(issuer: impl std::fmt::Display) -> Error {
    Error::Identity(format!("this identity is not registered at {issuer}; run `notahuman register`"))
}
