use notahuman_protocol::Refusal;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The issuer said no.
    #[error(transparent)]
    Refused(#[from] Refusal),
    /// This signer said no, and signed nothing.
    #[error("refusing to sign: {0}")]
    Unsafe(String),
    #[error("{0}")]
    Identity(String),
    /// A request that cannot be sent as it is.
    #[error("{0}")]
    Request(String),
    /// From the issuer or, in `fetch`, from the site.
    #[error("no answer from {issuer}")]
    Unreachable { issuer: String, source: reqwest::Error },
    #[error("{issuer} answered {status}, and not as a notahuman issuer does; check the URL")]
    NotAnIssuer { issuer: String, status: u16 },
}
