//! Who makes a call, and how one is refused.

use serde::{Deserialize, Serialize};
use serde_json::Value;

pub(crate) struct Call {
    /// With the API's own member names, path members included.
    pub(crate) input: Value,
    pub(crate) caller: Caller,
    pub(crate) account: String,
    pub(crate) region: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Caller {
    /// A function's own role.
    Function,
    Role(Role),
    /// CloudFormation, carrying out the product's change set.
    Stack,
    /// A person or another tool, to whom the safety rules do not apply.
    Outsider,
}

#[derive(Clone, Debug)]
pub(crate) struct Refusal {
    pub(crate) code: String,
    pub(crate) message: String,
}

pub(crate) fn refuse<T>(code: &str, message: impl Into<String>) -> Result<T, Refusal> {
    Err(Refusal { code: code.to_owned(), message: message.into() })
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Role {
    Reader,
    Operator,
}
