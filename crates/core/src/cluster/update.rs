//! EKS's updates, and its answers to calls that ask for one.

use std::fmt;

use jiff::Timestamp;

use crate::base::{AddonVersion, Direction, InstanceId, Minor, NodeName, Release, UpdateId, text::listed};

/// An EKS update, as DescribeUpdate gives it.
#[derive(Clone, Debug)]
pub struct Update {
    pub id: UpdateId,
    pub status: UpdateStatus,
    pub direction: Direction,
    pub version: Option<Minor>,
    pub release: Option<Release>,
    pub addon_version: Option<AddonVersion>,
    /// All that the update of a group with a custom AMI says of its target.
    pub template_version: Option<u64>,
    pub errors: Vec<ErrorDetail>,
    pub created: Timestamp,
}

/// An update's error, or a resource's health issue.
#[derive(Clone, Debug)]
pub struct ErrorDetail {
    pub code: String,
    pub message: String,
    pub resource_ids: Vec<String>,
}

impl fmt::Display for ErrorDetail {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.code, self.message)?;
        if self.resource_ids.is_empty() { Ok(()) } else { write!(f, " ({})", listed(&self.resource_ids)) }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UpdateStatus {
    InProgress,
    Successful,
    Failed,
    Cancelled,
}

/// EKS's answer to a call that asks for an update.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum UpdateResponse {
    Accepted(UpdateId),
    /// Another update is running, whether or not the resource's status shows it.
    Busy(String),
    /// A parameter's value is not one that EKS takes.
    BadParameter(String),
    Refused(String),
}

impl Update {
    /// The nodes that could not be drained, if that is why it failed.
    pub fn undrained_nodes(&self) -> Option<Vec<NodeName>> {
        self.resources_of("PodEvictionFailure")
    }

    /// The instances that never joined, if that is why it failed. EKS does not always name them.
    pub fn unjoined_instances(&self) -> Option<Vec<InstanceId>> {
        let mut instances: Vec<InstanceId> = self.resources_of("NodeCreationFailure")?;
        instances.retain(|instance| instance.as_str().starts_with("i-"));
        Some(instances)
    }

    fn resources_of<T: for<'a> From<&'a str>>(&self, code: &str) -> Option<Vec<T>> {
        let errors: Vec<_> = self.errors.iter().filter(|error| error.code == code).collect();
        (!errors.is_empty())
            .then(|| errors.iter().flat_map(|error| &error.resource_ids).map(|id| id.as_str().into()).collect())
    }
}
