//! The signer's side of Web Bot Auth.

use base64::{Engine, engine::general_purpose::STANDARD};
use http::{HeaderMap, HeaderName, HeaderValue};
use percent_encoding::percent_decode_str;
use sfv::{List, ListEntry, Parser};

use super::{
    base::{Message, signature_base},
    web_bot_auth::TAG,
};
use crate::{Invalid, Origin, challenge::Nonce, directory::DirectoryUrl, key::PrivateKey, secret::sha256};

/// The `Accept-Signature` header that asks for a signature over `nonce`.
pub fn accept_signature(nonce: &str) -> String {
    format!(
        r#"sig1=("@authority" "signature-agent";key="sig1");created;expires;nonce="{nonce}";alg="ed25519";tag="{TAG}""#
    )
}

/// The three headers that answer `nonce` at `origin`, good for a minute from `created`. `Signature-Agent` is a quoted
/// string, as Cloudflare takes no other form.
pub fn sign(
    origin: &Origin,
    directory: &DirectoryUrl,
    key: &PrivateKey,
    nonce: &str,
    created: i64,
) -> Result<HeaderMap, Invalid> {
    // The nonce is a stranger's text: without this check it could add parameters of its own.
    if nonce.contains(['"', '\\']) {
        return Err(unsignable());
    }
    let mut headers = HeaderMap::new();
    headers.insert("signature-agent", header(format!("\"{directory}\""))?);
    let message = Message { method: "POST", origin, target: "/", headers: &headers };
    let signature = sign_components(&message, r#""@authority" "signature-agent""#, key, nonce, created)?;
    headers.extend(signature);
    Ok(headers)
}

/// Whether a request may be signed before anything has asked for that. Over plain HTTP, anyone on the way could take the
/// signature and use it first; and at an issuer's `/api/v1/verify` it would count as a visit.
pub fn may_sign_up_front(origin: &Origin, path: &str) -> bool {
    let decoded = percent_decode_str(path).decode_utf8_lossy().to_ascii_lowercase();
    let segments: Vec<_> = decoded.split('/').filter(|segment| !segment.is_empty()).collect();
    (origin.scheme() == "https" || origin.is_loopback()) && !segments.starts_with(&["api", "v1", "verify"])
}

/// The headers to add to a request, so that it passes a gate once. A registered key needs no `directory`.
pub fn sign_request(
    request: &Message<'_>,
    body: Option<&[u8]>,
    key: &PrivateKey,
    directory: Option<&DirectoryUrl>,
    created: i64,
) -> Result<HeaderMap, Invalid> {
    // Cloudflare's library reads an absent `@query` as "", where the RFC has "?". The whole URI says the same to both.
    let query = if request.target.contains('?') { "@query" } else { "@target-uri" };
    let (mut headers, mut components) = (HeaderMap::new(), format!(r#""@authority" "@method" "@path" "{query}""#));
    if let Some(body) = body.filter(|body| !body.is_empty()) {
        headers.insert("content-digest", header(format!("sha-256=:{}:", STANDARD.encode(sha256(body))))?);
        components += r#" "content-digest""#;
    }
    if let Some(directory) = directory {
        headers.insert("signature-agent", header(format!("\"{directory}\""))?);
        components += r#" "signature-agent""#;
    }
    let message = Message { headers: &headers, ..*request };
    let signature = sign_components(&message, &components, key, &Nonce::random().text(), created)?;
    headers.extend(signature);
    Ok(headers)
}

/// `Signature-Input` and `Signature`.
fn sign_components(
    message: &Message<'_>,
    components: &str,
    key: &PrivateKey,
    nonce: &str,
    created: i64,
) -> Result<[(HeaderName, HeaderValue); 2], Invalid> {
    let input = format!(
        r#"({components});created={created};expires={};keyid="{}";alg="ed25519";nonce="{nonce}";tag="{TAG}""#,
        created + 60,
        key.public().thumbprint(),
    );
    let Some(ListEntry::InnerList(parsed)) = Parser::new(&input).parse::<List>().ok().and_then(|mut list| list.pop())
    else {
        return Err(unsignable());
    };
    let signature = STANDARD.encode(key.sign(&signature_base(message, &parsed)?).to_bytes());
    Ok([
        (HeaderName::from_static("signature-input"), header(format!("sig1={input}"))?),
        (HeaderName::from_static("signature"), header(format!("sig1=:{signature}:"))?),
    ])
}

pub(super) fn header(value: String) -> Result<HeaderValue, Invalid> {
    HeaderValue::try_from(value).map_err(|_| unsignable())
}

fn unsignable() -> Invalid {
    Invalid::new("the nonce or the directory's URL cannot be put in a header")
}
