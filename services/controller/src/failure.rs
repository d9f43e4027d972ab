//! Why a resource is not ready, as its condition tells it.

use notahuman_protocol::{Code, Invalid, Refusal};

pub type Result<T, E = Failure> = std::result::Result<T, E>;

#[derive(Debug)]
pub struct Failure {
    pub reason: String,
    pub message: String,
}

impl Failure {
    pub fn new(reason: &str, message: impl ToString) -> Self {
        Self { reason: reason.to_owned(), message: message.to_string() }
    }

    pub fn is(&self, code: Code) -> bool {
        self.reason == reason_for(code)
    }
}

/// Kubernetes writes reasons in camel case, as Rust does variants.
fn reason_for(code: Code) -> String {
    format!("{code:?}")
}

impl From<Refusal> for Failure {
    fn from(refusal: Refusal) -> Self {
        let reason = reason_for(refusal.code);
        match refusal.code {
            // It is never made again: whoever deleted it meant to end its rights.
            Code::NotFound => {
                Self::new(&reason, "It is no longer in the registry. Delete this resource, and make a new one.")
            }
            _ => Self::new(&reason, refusal.message),
        }
    }
}

impl From<Code> for Failure {
    fn from(code: Code) -> Self {
        Refusal::from(code).into()
    }
}

impl From<notahuman_common::Error> for Failure {
    fn from(error: notahuman_common::Error) -> Self {
        error.0.into()
    }
}

impl From<notahuman::Error> for Failure {
    fn from(error: notahuman::Error) -> Self {
        match error {
            notahuman::Error::Refused(refusal) => refusal.into(),
            other => Self::new("ServiceUnavailable", other),
        }
    }
}

impl From<kube::Error> for Failure {
    fn from(error: kube::Error) -> Self {
        match error {
            kube::Error::Api(status) => Self::new("KubernetesRefused", status.message),
            other => Self::new("KubernetesUnavailable", other),
        }
    }
}

impl From<Invalid> for Failure {
    fn from(why: Invalid) -> Self {
        Self::new("StatusInvalid", why)
    }
}

impl std::fmt::Display for Failure {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}: {}", self.reason, self.message)
    }
}

impl std::error::Error for Failure {}
