//! Answering a site's challenge.

use notahuman_protocol::{
    Origin, Timestamp,
    challenge::{Challenge, Purpose},
    directory::DirectoryUrl,
    httpsig,
    id::ChallengeId,
    verification::Verification,
};
use reqwest::{Method, Url};

use crate::{Error, Identity, Issuer, Result, address::is_public_https, find_published, upload::sign_and_send};

#[derive(Default)]
pub struct ProveOptions {
    /// The issuer to use. With a directory or a published agent, it need not be one that the identity is registered at.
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
    Ok(prove_as(&*identity.current().await?, challenge, origin, options).await?.0)
}

/// Also gives the directory that the agent was known by, if any. `identity` is a current one.
pub(crate) async fn prove_as(
    identity: &Identity,
    challenge: &str,
    origin: &Origin,
    options: &ProveOptions,
) -> Result<(Verification, Option<DirectoryUrl>)> {
    let (linked_issuer, id) = parse_reference(challenge)?;
    let issuer = choose_issuer(identity, linked_issuer, options)?;
    let registered = identity.issuers.get(&issuer).and_then(|registration| registration.signing_key());
    let directory = match (&options.directory, registered) {
        (Some(directory), _) => directory.clone(),
        (None, None) => find_published(identity, &issuer).await?,
        (None, Some(key)) => {
            let issuer = Issuer::new(issuer)?;
            let answer = sign_and_send(&issuer, &read_challenge(&issuer, &id, origin).await?, key).await;
            if let (Some(workload), Err(error)) = (identity.workload, &answer) {
                workload.note_refusal(key, error).await;
            }
            return Ok((answer?, None));
        }
    };
    // Otherwise a link could send the agent to any service on its own network.
    if registered.is_none() && options.issuer.is_none() && !is_public_https(&issuer).await {
        return Err(Error::Unsafe(format!(
            "{issuer} is not one of your issuers, nor at a public HTTPS address; if you trust it, name it with --issuer"
        )));
    }
    let (key, issuer) = (identity.key_in(&directory)?, Issuer::new(issuer)?);
    let challenge = read_challenge(&issuer, &id, origin).await?;
    let headers = httpsig::sign(&issuer.origin, &directory, key, &challenge.nonce, Timestamp::now().seconds());
    let headers = headers.map_err(|why| Error::Unsafe(why.to_string()))?;
    let proof =
        issuer.request(Method::POST, "/verify").headers(headers).json(&serde_json::json!({ "challenge_id": id }));
    Ok((issuer.send(proof).await?, Some(directory)))
}

async fn read_challenge(issuer: &Issuer, id: &ChallengeId, origin: &Origin) -> Result<Challenge> {
    let challenge = issuer.challenge(id).await?;
    if challenge.purpose != Purpose::Verification {
        return Err(Error::Unsafe("this is a registration challenge, which only `notahuman register` signs".into()));
    }
    if challenge.origin != origin.as_str() {
        return Err(Error::Unsafe(format!("the challenge is for {}, and not for {origin}", challenge.origin)));
    }
    Ok(challenge)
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

fn choose_issuer(identity: &Identity, linked: Option<Origin>, options: &ProveOptions) -> Result<Origin> {
    let mut known = identity.issuers.keys();
    match (options.issuer.clone(), linked) {
        (Some(named), Some(linked)) if named != linked => {
            Err(Error::Unsafe(format!("the challenge is at {linked}, and not at {named}")))
        }
        (Some(issuer), _) | (None, Some(issuer)) => Ok(issuer),
        (None, None) => match (known.next(), known.next()) {
            (Some(only), None) => Ok(only.clone()),
            (None, _) if options.directory.is_none() => {
                Err(Error::Identity("this identity is not registered at any issuer; run `notahuman register`".into()))
            }
            _ => Err(Error::Identity("an id does not say which issuer it is from; pass its URL, or --issuer".into())),
        },
    }
}
