//! Nodes that a run does not replace itself. Karpenter and Auto Mode replace theirs, and Fargate's go with their pods.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::base::GroupName;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Pool {
    Karpenter(GroupName),
    AutoMode(GroupName),
    Fargate,
}

impl fmt::Display for Pool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Karpenter(name) | Self::AutoMode(name) => write!(f, "nodepool/{name}"),
            Self::Fargate => f.write_str("fargate"),
        }
    }
}

impl Pool {
    /// Its name in a request.
    pub(crate) fn name(&self) -> GroupName {
        match self {
            Self::Karpenter(name) | Self::AutoMode(name) => name.clone(),
            Self::Fargate => "fargate".into(),
        }
    }

    pub(crate) fn owner(&self) -> &'static str {
        match self {
            Self::Karpenter(_) => "Karpenter",
            Self::AutoMode(_) => "Auto Mode",
            Self::Fargate => "Fargate",
        }
    }
}
