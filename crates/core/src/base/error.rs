//! The one error type that adapters and functions share, classed by what the caller should do.

use std::fmt::{Display, Write};

use serde::Deserialize;

use super::text::clipped;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    pub class: Class,
    pub message: String,
}

/// Displays as the error name that Retry and Catch see.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display, strum::EnumString, strum::EnumIter)]
#[non_exhaustive]
pub enum Class {
    /// Throttling, a 5xx, a dropped connection or a lost race: try again.
    #[strum(serialize = "Stepup.Transient")]
    Transient,
    /// The Kubernetes API did not answer, or its certificate was not the cluster's.
    #[strum(serialize = "Stepup.Unreachable")]
    Unreachable,
    /// The Kubernetes API refused the token. A new invocation makes a new one.
    #[strum(serialize = "Stepup.Unauthorized")]
    Unauthorized,
    /// A relay that has been idle for weeks is getting its network interface back.
    #[strum(serialize = "Stepup.Waking")]
    Waking,
    #[strum(serialize = "Stepup.AccessDenied")]
    AccessDenied,
    /// The service understood the call and will never accept it.
    #[strum(serialize = "Stepup.Refused")]
    Refused,
    /// This run no longer holds the cluster's lock, and must not write.
    #[strum(serialize = "Stepup.LockLost")]
    LockLost,
    /// A payload, a stored object or a reply that this release cannot make sense of.
    #[strum(serialize = "Stepup.Unexpected")]
    Unexpected,
}

impl Class {
    pub fn error(self, message: impl Display) -> Error {
        Error { class: self, message: clipped(&message.to_string(), 2_000) }
    }

    /// An error whose message is `context` followed by `cause` and each of its sources.
    pub fn caused_by(self, context: impl Display, cause: &dyn std::error::Error) -> Error {
        let mut message = context.to_string();
        for cause in std::iter::successors(Some(cause), |cause| cause.source()).map(ToString::to_string) {
            // Some errors repeat their source in their own text.
            if !message.ends_with(&cause) {
                let _ = write!(message, ": {cause}");
            }
        }
        self.error(message)
    }
}

impl Error {
    /// Whether the definitions retry it.
    pub fn may_pass(&self) -> bool {
        matches!(self.class, Class::Transient | Class::Unreachable | Class::Unauthorized | Class::Waking)
    }

    /// Whether the service said no, so that the call had no effect and asking again is pointless.
    pub fn is_refusal(&self) -> bool {
        matches!(self.class, Class::Refused | Class::AccessDenied)
    }
}

/// What a Catch puts in the payload.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Caught {
    error: String,
    cause: Option<String>,
}

impl From<Caught> for Error {
    fn from(Caught { error, cause }: Caught) -> Self {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Diagnostic {
            error_message: String,
        }

        let cause = cause.unwrap_or_else(|| "no cause was given".to_owned());
        let message = serde_json::from_str(&cause).map_or(cause, |body: Diagnostic| body.error_message);
        match error.parse::<Class>() {
            Ok(class) => class.error(message),
            Err(_) => Class::Unexpected.error(format!("{error}: {message}")),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn caught(error: &str, cause: &str) -> Error {
        Caught { error: error.into(), cause: Some(cause.into()) }.into()
    }

    #[test]
    fn our_errors_survive_a_catch() {
        let cause = r#"{"errorType": "Stepup.AccessDenied", "errorMessage": "no"}"#;
        assert_eq!(caught("Stepup.AccessDenied", cause), Class::AccessDenied.error("no"));
    }

    #[test]
    fn foreign_errors_keep_their_name() {
        assert_eq!(caught("Sandbox.Timedout", "after 60 s"), Class::Unexpected.error("Sandbox.Timedout: after 60 s"));
    }
}
