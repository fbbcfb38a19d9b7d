//! An EKS add-on that is installed.

use std::fmt;

use super::{Status, Tags};
use crate::base::{AddonName, AddonVersion};

#[derive(Clone, Debug)]
pub struct Addon {
    pub name: AddonName,
    pub arn: String,
    pub version: AddonVersion,
    pub status: Status,
    pub issues: Vec<String>,
    pub service_account_role_arn: Option<String>,
    pub configuration: Option<Configuration>,
    pub has_pod_identities: bool,
    pub tags: Tags,
}

/// An add-on's configuration values, which can hold secrets.
#[derive(Clone)]
pub struct Configuration(pub String);

impl Configuration {
    /// EKS takes JSON or YAML. `None` if it is neither.
    pub(crate) fn values(&self) -> Option<serde_json::Value> {
        serde_saphyr::from_str(&self.0).ok()
    }
}

impl fmt::Debug for Configuration {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Configuration(…)")
    }
}
