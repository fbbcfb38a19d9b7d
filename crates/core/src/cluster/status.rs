//! The status and the tags that every EKS resource has.

use std::collections::BTreeMap;

pub type Tags = BTreeMap<String, String>;

/// The status of a cluster, an add-on or a node group.
#[derive(Clone, Debug, PartialEq, Eq, strum::Display, strum::EnumString)]
#[strum(serialize_all = "SCREAMING_SNAKE_CASE")]
pub enum Status {
    Active,
    Updating,
    Degraded,
    UpdateFailed,
    /// Being created or deleted, failed at either, or a status that this release does not know.
    #[strum(default)]
    Other(String),
}
