//! A key directory's response, signed by its key. Cloudflare ignores a key that has not signed it.

use std::ops::Range;

use base64::{Engine, engine::general_purpose::STANDARD};
use http::{
    HeaderMap, HeaderValue,
    header::{CACHE_CONTROL, CONTENT_TYPE},
};

use super::sign::header;
use crate::{
    Invalid, Origin,
    key::{Jwks, PrivateKey},
};

/// The headers and body that show `key` at `origin`, in the Unix seconds `validity`. The origin must be configured and not
/// read from a request, or anyone could get a signature that claims this key for a host of their own.
pub fn signed_directory(
    origin: &Origin,
    key: &PrivateKey,
    validity: Range<i64>,
) -> Result<(HeaderMap, String), Invalid> {
    let thumbprint = key.public().thumbprint();
    let input = format!(
        r#"("@authority";req);created={};expires={};keyid="{thumbprint}";alg="ed25519";tag="http-message-signatures-directory""#,
        validity.start, validity.end,
    );
    let signature = key.sign(&format!("\"@authority\";req: {}\n\"@signature-params\": {input}", origin.authority()));
    let mut headers = HeaderMap::new();
    headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/http-message-signatures-directory+json"));
    headers.insert(CACHE_CONTROL, HeaderValue::from_static("max-age=300"));
    headers.insert("signature-input", header(format!("sig1={input}"))?);
    headers.insert("signature", header(format!("sig1=:{}:", STANDARD.encode(signature.to_bytes())))?);
    let keys = Jwks { keys: vec![key.public().jwk(thumbprint)] };
    Ok((headers, serde_json::to_string(&keys).expect("a key set is plain data")))
}
