//! The signer's side of Web Bot Auth.

use base64::{Engine, engine::general_purpose::STANDARD};
use http::{HeaderMap, HeaderValue};
use sfv::{List, ListEntry, Parser};

use super::{
    base::{Message, signature_base},
    web_bot_auth::TAG,
};
use crate::{Invalid, Origin, directory::DirectoryUrl, key::PrivateKey};

/// The `Accept-Signature` header that asks for a signature over `nonce`.
pub fn accept_signature(nonce: &str) -> String {
    format!(
        r#"sig1=("@authority" "signature-agent";key="sig1");created;expires;nonce="{nonce}";alg="ed25519";tag="{TAG}""#
    )
}

/// The three headers that answer `nonce` at `origin`, good for a minute from `created`.
pub fn sign(
    origin: &Origin,
    directory: &DirectoryUrl,
    key: &PrivateKey,
    nonce: &str,
    created: i64,
) -> Result<HeaderMap, Invalid> {
    let unsignable = || Invalid::new("the nonce or the directory's URL cannot be put in a header");
    // The nonce is a stranger's text: without this check it could add parameters of its own.
    if nonce.contains(['"', '\\']) {
        return Err(unsignable());
    }
    let header = |value: String| HeaderValue::try_from(value).map_err(|_| unsignable());
    let input = format!(
        r#"("@authority" "signature-agent";key="sig1");created={created};expires={};keyid="{}";alg="ed25519";nonce="{nonce}";tag="{TAG}""#,
        created + 60,
        key.public().thumbprint(),
    );
    let Some(ListEntry::InnerList(parsed)) = Parser::new(&input).parse::<List>().ok().and_then(|mut list| list.pop())
    else {
        return Err(unsignable());
    };
    let mut headers = HeaderMap::new();
    headers.insert("signature-agent", header(format!("sig1=\"{directory}\""))?);
    let base = signature_base(&Message { method: "POST", origin, target: "/", headers: &headers }, &parsed)?;
    headers.insert("signature-input", header(format!("sig1={input}"))?);
    headers.insert("signature", header(format!("sig1=:{}:", STANDARD.encode(key.sign(&base).to_bytes())))?);
    Ok(headers)
}
