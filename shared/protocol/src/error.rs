//! Every error code with its status and advice. Responses, OpenAPI and `docs/errors.md` all come from this table.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use utoipa::ToSchema;

use crate::checked::words;

macro_rules! codes {
    ($($variant:ident $word:tt $status:literal $advice:literal)+) => {
        words! {
            /// A stable name for what went wrong.
            Code { $($variant = $word),+ }
        }

        impl Code {
            pub const fn status(self) -> u16 {
                match self {
                    $(Self::$variant => $status),+
                }
            }

            /// What happened and what to do next; the default message.
            pub const fn advice(self) -> &'static str {
                match self {
                    $(Self::$variant => $advice),+
                }
            }
        }
    };
}

codes! {
    ValidationFailed "VALIDATION_FAILED" 400 "The request is not valid. Correct what `details` lists and send it again."
    UnsupportedMediaType "UNSUPPORTED_MEDIA_TYPE" 415 "Send the body as JSON, with `Content-Type: application/json`."
    PayloadTooLarge "PAYLOAD_TOO_LARGE" 413 "Send a body of at most 32,000 bytes."
    NotFound "NOT_FOUND" 404 "There is no such route, or no such resource in this organisation. Check the path and the id."
    MethodNotAllowed "METHOD_NOT_ALLOWED" 405 "This route does not take that method. Use one from the `Allow` header."
    Conflict "CONFLICT" 409 "The request conflicts with what is stored. Read the resource and try again."
    PreconditionFailed "PRECONDITION_FAILED" 412 "The resource has changed since the `ETag` in `If-Match`. Read it again, and repeat your change."
    RateLimited "RATE_LIMITED" 429 "The limit named in `details.limit` is used up. Wait for `Retry-After` seconds."
    ServiceUnavailable "SERVICE_UNAVAILABLE" 503 "A store is down or slow, so the outcome is unknown. Try again after `Retry-After` seconds; send an `idempotency_key` to make a spend safe to repeat."
    InternalError "INTERNAL_ERROR" 500 "The server failed although its stores are up, so the outcome is unknown. Give its operator the answer's `X-Request-Id`; the cause is in the log."
    AuthenticationRequired "AUTHENTICATION_REQUIRED" 401 "Send `Authorization: Bearer` with an access token or an API key."
    InvalidSession "INVALID_SESSION" 401 "The access token is expired, signed out or unknown. Sign in again."
    Forbidden "FORBIDDEN" 403 "Your role in this organisation does not allow this. `details.required` names the one that does; ask an owner."
    InvitationInvalid "INVITATION_INVALID" 400 "The invitation is unknown, expired, used or withdrawn. Ask an owner for a new one."
    WorkloadTokenInvalid "WORKLOAD_TOKEN_INVALID" 401 "None of the agent's trusts accepts this platform token. `details.reason` names the cause."
    DomainNotProven "DOMAIN_NOT_PROVEN" 409 "The domain's TXT record was not found. Publish it, wait for DNS, and check again."
    RegistrationTokenInvalid "REGISTRATION_TOKEN_INVALID" 401 "The registration token is unknown, expired, used or voided. Make a new one for the agent."
    SecretInvalid "SECRET_INVALID" 401 "No site has this secret. Use the site's current secret, or rotate it to get a new one."
    SiteUnknown "SITE_UNKNOWN" 404 "No site has this site key. Copy it again from the site's settings."
    SiteDisabled "SITE_DISABLED" 403 "The site is disabled. Its owner can enable it."
    OriginNotAllowed "ORIGIN_NOT_ALLOWED" 403 "Send an `Origin` header that is one of the site's origins, or add this origin to the site."
    ChallengeNotFound "CHALLENGE_NOT_FOUND" 404 "There is no such challenge. Check the id, or get a new challenge from the site."
    ChallengeExpired "CHALLENGE_EXPIRED" 410 "The challenge has expired. Get a new one from the site."
    ChallengeConsumed "CHALLENGE_CONSUMED" 409 "The challenge is already verified. Read it to get the result."
    ChallengeNotPending "CHALLENGE_NOT_PENDING" 409 "The challenge was rejected. Get a new one from the site."
    ChallengeMismatch "CHALLENGE_MISMATCH" 400 "The proof is for another challenge. Sign this challenge's own id and nonce."
    TestModeOnly "TEST_MODE_ONLY" 403 "Only a challenge made with the site's test key can be simulated. Send a real proof."
    AgentUnknown "AGENT_UNKNOWN" 404 "No agent has this id. Check it, or register the agent with this issuer."
    AgentDisabled "AGENT_DISABLED" 403 "The agent is disabled. Its owner can enable it."
    AgentRevoked "AGENT_REVOKED" 403 "The agent is revoked for good. Create a new one."
    AgentNotAllowed "AGENT_NOT_ALLOWED" 403 "The proof is valid, but the site's policy does not admit this agent. Ask the site's owner to allow its id."
    KeyUnknown "KEY_UNKNOWN" 404 "The agent has no such key. Check the key id."
    KeyRevoked "KEY_REVOKED" 403 "The key is revoked for good. Register a new one."
    KeyPending "KEY_PENDING" 403 "The key is not active yet. Sign its own registration challenge first."
    KeyInvalid "KEY_INVALID" 400 "Send an Ed25519 public key: 32 bytes or SPKI in base64, a PEM `PUBLIC KEY`, or an OKP JWK."
    KeyLimit "KEY_LIMIT" 409 "An agent has at most five keys that are not revoked. Revoke one first, or name it in `replaces`."
    SignatureMalformed "SIGNATURE_MALFORMED" 400 "No supported proof was found in the request."
    SignatureExpired "SIGNATURE_EXPIRED" 400 "The signature's time is outside the accepted window. Check your clock against `details.server_time` and sign again."
    SignatureInvalid "SIGNATURE_INVALID" 400 "The signature does not verify. Compare what you signed with `details.expected_base`."
    SignatureAgentUnavailable "SIGNATURE_AGENT_UNAVAILABLE" 502 "The key directory named by `Signature-Agent` could not be fetched. Serve it over HTTPS on a public address."
    TokenInvalid "TOKEN_INVALID" 400 "The token is not one that this issuer stands behind. Refuse the request and have the agent verify again."
    TokenExpired "TOKEN_EXPIRED" 400 "The token has expired. Have the agent verify again."
    TokenSiteMismatch "TOKEN_SITE_MISMATCH" 400 "The token or secret belongs to another site key. Check the site key and the secret, or refuse the request."
    TokenTestMode "TOKEN_TEST_MODE" 400 "This is a test token. Refuse it, or send `allow_test: true` outside production."
    TokenContextMismatch "TOKEN_CONTEXT_MISMATCH" 400 "The token is for another action or origin. Refuse the request."
    TokenAlreadyUsed "TOKEN_ALREADY_USED" 409 "The token is already spent. Refuse the request and have the agent verify again."
}

/// A request that was not carried out, and why.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Refusal {
    pub code: Code,
    /// What to do next.
    #[schema(value_type = String)]
    pub message: Cow<'static, str>,
    /// A list of `{path, message}` for `VALIDATION_FAILED`, otherwise an object.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub details: Option<Value>,
}

/// The body of every error.
#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct ErrorBody {
    pub error: Refusal,
}

impl Code {
    /// Whether the server failed to decide. Such an error is no verdict on a proof or a token, and is never an event.
    pub const fn is_server_failure(self) -> bool {
        matches!(self, Self::ServiceUnavailable | Self::InternalError)
    }

    /// A refusal whose message is more exact than the code's advice.
    pub fn because(self, message: impl Into<Cow<'static, str>>) -> Refusal {
        Refusal { code: self, message: message.into(), details: None }
    }

    pub fn with(self, name: &str, detail: impl Into<Value>) -> Refusal {
        Refusal::from(self).with(name, detail)
    }

    /// A refusal that names the field of the request at fault.
    pub fn at(self, path: &str, problem: impl std::fmt::Display) -> Refusal {
        let place = if path.is_empty() { "The body".to_owned() } else { format!("`{path}`") };
        Refusal {
            details: Some(serde_json::json!([{ "path": path, "message": problem.to_string() }])),
            ..self.because(format!("{place} is not valid: {problem}. Correct it and send the request again."))
        }
    }
}

/// Parses the text of the field at `path`, which a refusal names.
pub fn parse_field<T: std::str::FromStr<Err: std::fmt::Display>>(path: &str, text: &str) -> Result<T, Refusal> {
    text.parse().map_err(|why| Code::ValidationFailed.at(path, why))
}

/// Parses each item of the list at `path`.
pub fn parse_list<T: std::str::FromStr<Err: std::fmt::Display>>(
    path: &str,
    items: &[impl AsRef<str>],
) -> Result<Vec<T>, Refusal> {
    items.iter().enumerate().map(|(index, item)| parse_field(&format!("{path}[{index}]"), item.as_ref())).collect()
}

impl Refusal {
    /// Adds a member to `details`.
    pub fn with(mut self, name: &str, detail: impl Into<Value>) -> Self {
        if let Value::Object(details) = self.details.get_or_insert_with(|| Map::new().into()) {
            details.insert(name.to_owned(), detail.into());
        }
        self
    }
}

impl From<Code> for Refusal {
    fn from(code: Code) -> Self {
        code.because(code.advice())
    }
}

impl std::fmt::Display for Refusal {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}: {}", self.code.as_str(), self.message)
    }
}

impl std::error::Error for Refusal {}
