//! An AMI as EC2 describes it, and one that a group could move to.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Lineage;
use crate::base::AmiId;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Ami {
    pub id: AmiId,
    pub name: String,
    pub owner: String,
    pub architecture: String,
    pub is_available: bool,
    pub created: Timestamp,
    /// The device that it boots from, such as `/dev/xvda`.
    pub root_device: Option<String>,
}

impl Ami {
    /// By its name, which images that are built on AWS's usually keep that word of.
    pub fn is_al2023(&self) -> bool {
        self.name.to_lowercase().contains("al2023")
    }

    /// Whether the two are known to differ in more than their Kubernetes version and their date.
    pub fn is_other_system_than(&self, other: &Self) -> bool {
        match (Lineage::of(&self.name), Lineage::of(&other.name)) {
            (Some(ours), Some(theirs)) => !ours.includes(&other.name, theirs.version),
            _ => self.is_al2023() != other.is_al2023(),
        }
    }

    /// One of EKS's own.
    pub(crate) fn is_al2(&self) -> bool {
        self.name.starts_with("amazon-eks-") && !self.is_al2023()
    }
}

/// An image that a group may get.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Candidate {
    pub image: AmiId,
    /// An SSM parameter that names it, for a stack that takes its image that way.
    pub parameter: Option<String>,
}
