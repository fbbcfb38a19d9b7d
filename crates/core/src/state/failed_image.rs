//! The node images that runs have seen fail.

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use crate::{
    base::{AmiId, Release},
    images::AmiType,
};

/// Long enough that a nightly schedule does not try a bad image again before its successor is out.
pub(crate) const FAILURE_MEMORY: SignedDuration = SignedDuration::from_hours(30 * 24);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct FailedImage {
    pub ami: Option<AmiId>,
    /// A stock release means an image only together with its type.
    pub release: Option<(AmiType, Release)>,
    pub at: Timestamp,
}
