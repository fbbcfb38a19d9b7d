//! The parts of a cluster that a run can change.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{Pool, SystemWorkload};
use crate::base::{AddonName, GroupName};

/// Something that a run can change.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Resource {
    ControlPlane,
    Addon(AddonName),
    Workload(SystemWorkload),
    Nodegroup(GroupName),
    Pool(Pool),
    /// A throwaway node of this group, which boots ahead of its roll.
    Canary(GroupName),
}

impl fmt::Display for Resource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::ControlPlane => f.write_str("control-plane"),
            Self::Addon(name) => write!(f, "addon/{name}"),
            Self::Workload(id) => write!(f, "{}/{}", id.kind(), id.name()),
            Self::Nodegroup(name) => write!(f, "nodegroup/{name}"),
            Self::Pool(pool) => write!(f, "{pool}"),
            Self::Canary(group) => write!(f, "canary/{group}"),
        }
    }
}
