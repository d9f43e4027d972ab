//! A request that answers a gate's 401.

use notahuman_protocol::Origin;
use reqwest::{
    Request, Response, StatusCode, Url,
    header::{HeaderValue, WWW_AUTHENTICATE},
};

use crate::{
    Error, Identity, ProveOptions, Result,
    issuer::{client_for, unreachable},
    prove,
};

/// Sends `request`. If a gate answers with a challenge for the request's own origin, proves it and sends the request
/// once more, with the token. Redirects are returned and not followed.
pub async fn fetch(identity: &Identity, mut request: Request, options: &ProveOptions) -> Result<Response> {
    let (_, origin) = parse_url(request.url().as_str())?;
    let client = client_for(&origin)?;
    let send = async |request| client.execute(request).await.map_err(|error| unreachable(&origin, error));
    let streamed = || Error::Request("the body is a stream, which cannot be sent a second time; pass bytes".into());
    let response = send(request.try_clone().ok_or_else(streamed)?).await?;
    let offers = response.headers().get_all(WWW_AUTHENTICATE).iter().filter_map(|value| value.to_str().ok());
    let challenge = offers.filter_map(challenge_in).next().filter(|_| response.status() == StatusCode::UNAUTHORIZED);
    let Some(challenge) = challenge else { return Ok(response) };

    let token = prove(identity, challenge, &origin, options).await?.token;
    let token = token.and_then(|token| HeaderValue::try_from(token).ok());
    let mut token = token.ok_or_else(|| Error::Request("the issuer gave no token that fits in a header".into()))?;
    token.set_sensitive(true);
    request.headers_mut().insert("notahuman-token", token);
    send(request).await
}

/// A URL as people type it, and its origin. Without a scheme it is https, or http on this machine.
pub fn parse_url(text: &str) -> Result<(Url, Origin)> {
    let invalid = || Error::Request("expected a URL such as https://example.com/path, with no user or password".into());
    let text = text.trim();
    let origin: Origin = text.parse().map_err(|_| invalid())?;
    let as_typed = Url::parse(text).ok().filter(|url| url.scheme() == origin.scheme());
    let url = as_typed.or_else(|| Url::parse(&format!("{}://{text}", origin.scheme())).ok());
    // What is signed for must be where the request goes, however oddly the text is written.
    let url = url.filter(|url| url.as_str().parse::<Origin>().is_ok_and(|actual| actual == origin));
    Ok((url.ok_or_else(invalid)?, origin))
}

/// The challenge's URL in a `WWW-Authenticate` value, which may offer other schemes too.
fn challenge_in(offer: &str) -> Option<&str> {
    const START: &str = "notahuman challenge=\"";
    let at = offer.to_ascii_lowercase().find(START)? + START.len();
    Some(offer[at..].split_once('"')?.0)
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    #[test]
    fn urls_are_taken_as_typed() {
        for (typed, url) in [
            (" Example.com/a?b=http://c ", "https://example.com/a?b=http://c"),
            ("localhost:3000/a", "http://localhost:3000/a"),
            ("HTTP://example.com:80", "http://example.com/"),
        ] {
            assert_eq!(parse_url(typed).unwrap().0.as_str(), url);
        }
        for typed in ["", "file:///etc/hosts", "https://shop.example@other.example/"] {
            assert!(parse_url(typed).is_err(), "{typed}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Default::default() })]

        #[test]
        fn a_url_is_on_its_origin(typed in r"(https?:/{0,3})?[ab.:/\\@?#1]{0,12}") {
            if let Ok((url, origin)) = parse_url(&typed) {
                prop_assert_eq!(url.host_str().unwrap().trim_end_matches('.'), origin.host());
            }
        }

        #[test]
        fn the_challenge_is_found_among_other_text(before in r"\PC{0,20}", url in "[a-z:/_]{1,20}", after in r"\PC{0,20}") {
            let offer = format!("{before}, NotAHuman Challenge=\"{url}\"{after}");
            prop_assert_eq!(challenge_in(&offer), Some(&*url));
        }
    }
}
