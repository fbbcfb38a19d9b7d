//! Classing AWS's errors by their code, never by HTTP status alone: CloudFormation throttles with a 400.

use aws_smithy_runtime_api::client::{orchestrator::HttpResponse, result::SdkError};
use aws_smithy_types::error::metadata::ProvideErrorMetadata;
use stepup_core::base::{Class, Error, Result};

pub(crate) type Failure<E> = SdkError<E, HttpResponse>;

pub(crate) fn classify<E>(action: &str, failure: &Failure<E>) -> Error
where
    E: ProvideErrorMetadata + std::error::Error + 'static,
{
    match failure {
        SdkError::ServiceError(reply) => {
            let status = reply.raw().status().as_u16();
            let code = reply.err().code().map_or_else(|| format!("HTTP {status}"), str::to_owned);
            let message = reply.err().message().unwrap_or("no message");
            class_of(&code, status).error(format!("{action}: {code}: {message}"))
        }
        SdkError::ConstructionFailure(_) => Class::Unexpected.caused_by(action, failure),
        _ => Class::Transient.caused_by(action, failure),
    }
}

fn class_of(code: &str, status: u16) -> Class {
    const PASSING: [&str; 9] = [
        "ScalingActivityInProgress",
        "Throttl",
        "TooManyRequests",
        "RequestLimitExceeded",
        "SlowDown",
        "RequestTimeout",
        "ExpiredToken",
        "InternalServer",
        "ServerException",
    ];
    if status == 429 || status >= 500 || PASSING.iter().any(|part| code.contains(part)) {
        Class::Transient
    } else if status == 403 || code.contains("AccessDenied") || code.contains("Unauthorized") {
        Class::AccessDenied
    } else {
        Class::Refused
    }
}

pub trait Reply<T> {
    /// The reply, or the classed error of the call `action`.
    fn of(self, action: &str) -> Result<T>;

    /// The same, where an error whose code starts with `code` means that there is no such thing.
    fn unless(self, code: &str, action: &str) -> Result<Option<T>>;
}

impl<T, E: ProvideErrorMetadata + std::error::Error + 'static> Reply<T> for Result<T, Failure<E>> {
    fn of(self, action: &str) -> Result<T> {
        self.map_err(|failure| classify(action, &failure))
    }

    fn unless(self, code: &str, action: &str) -> Result<Option<T>> {
        match self {
            Err(failure) if failure.code().is_some_and(|it| it.starts_with(code)) => Ok(None),
            reply => reply.of(action).map(Some),
        }
    }
}

/// A member that the SDK's model calls optional and that no decision can do without.
pub fn required<T>(member: Option<T>, name: &str) -> Result<T> {
    member.ok_or_else(|| Class::Unexpected.error(format!("AWS's reply has no {name}")))
}

/// A count as AWS's calls take it.
pub(crate) fn size(count: usize) -> Result<i32> {
    i32::try_from(count).map_err(|error| unexpected("a size", &error))
}

pub fn unexpected(what: &str, cause: &dyn std::error::Error) -> Error {
    Class::Unexpected.caused_by(format!("could not make sense of {what}"), cause)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_code_outranks_the_status() {
        assert_eq!(class_of("Throttling", 400), Class::Transient);
        assert_eq!(class_of("ScalingActivityInProgress", 400), Class::Transient);
        assert_eq!(class_of("ExpiredTokenException", 403), Class::Transient);
        assert_eq!(class_of("AccessDeniedException", 400), Class::AccessDenied);
        assert_eq!(class_of("HTTP 502", 502), Class::Transient);
        assert_eq!(class_of("ValidationError", 400), Class::Refused);
    }
}
