//! An AMI as EC2 describes it, and one that a group could move to.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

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

/// An image that a group may get.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Candidate {
    pub image: AmiId,
    /// An SSM parameter that names it, for a stack that takes its image that way.
    pub parameter: Option<String>,
}
