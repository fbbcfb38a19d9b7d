//! The life cycle of a change, which is the same for every kind.

use serde::{Deserialize, Serialize};

use crate::{
    base::UpdateId,
    cloudformation::PendingChangeSet,
    rollout::{group_move::MoveProgress, pool::PoolProgress, workload::RolloutProgress},
};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "state", rename_all = "camelCase")]
pub enum Progress {
    /// No call has been made for this attempt.
    Planned,
    /// Written down. The call may or may not have been made.
    Intended,
    /// EKS was busy, so the call had no effect.
    Deferred,
    /// A pool waits between two steps, for a window or for its budgets.
    Paused,
    /// Some of a pool's nodes stay old, which stops nothing else.
    Lapsed,
    /// Made, with the cluster's health still to be checked.
    Applied,
    Confirmed,
    /// The resource was already there, or is gone.
    Unneeded,
    /// Never made.
    Dropped,
    Failed,
    Undone,
    #[serde(untagged)]
    Active(Activity),
}

/// What is under way for a change, with the state that only its own strategy reads.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "state")]
pub enum Activity {
    #[serde(rename = "running")]
    EksUpdate { update: UpdateId },
    #[serde(rename = "inStack")]
    StackUpdate {
        #[serde(rename = "ticket")]
        pending: PendingChangeSet,
    },
    /// A self-managed workload's pods are getting the new image.
    #[serde(rename = "rollingOut")]
    Rollout { watch: RolloutProgress },
    /// That failed, and the prior image is going back.
    #[serde(rename = "undoing")]
    RolloutUndo { watch: RolloutProgress },
    /// A managed add-on has not become healthy, and its prior version is going back by this update.
    #[serde(rename = "puttingBack")]
    AddonUndo { update: Option<UpdateId> },
    /// A canary is booting.
    #[serde(rename = "trying")]
    Canary,
    /// The run is replacing a self-managed group's instances.
    #[serde(rename = "replacing")]
    RollingUpdate,
    /// EKS is giving a managed group the roll's `maxUnavailable`.
    #[serde(rename = "widening")]
    WidthUpdate { update: UpdateId },
    /// The run is moving a group's workloads to another.
    #[serde(rename = "moving")]
    Move { progress: MoveProgress },
    /// Karpenter or Auto Mode is replacing a pool's nodes.
    #[serde(rename = "drifting")]
    PoolRoll,
    /// Fargate's pods are being restarted.
    #[serde(rename = "renewing")]
    PoolRefresh {
        #[serde(rename = "renewal")]
        progress: PoolProgress,
    },
}

impl Activity {
    /// Whether the step that began it looks after it too, because the next move may be another write.
    pub(crate) fn is_watched(&self) -> bool {
        !matches!(self, Self::EksUpdate { .. })
    }

    /// Whether its next step may start the change, or more of it.
    pub(crate) fn awaits_execution(&self) -> bool {
        match self {
            Self::StackUpdate { pending } => !pending.is_executed,
            Self::RollingUpdate | Self::Move { .. } | Self::PoolRoll | Self::PoolRefresh { .. } => true,
            Self::EksUpdate { .. }
            | Self::Rollout { .. }
            | Self::RolloutUndo { .. }
            | Self::AddonUndo { .. }
            | Self::WidthUpdate { .. }
            | Self::Canary => false,
        }
    }

    /// The end of a sentence about a change that a run has left in this state. A canary or a width changes no node.
    pub(crate) fn unfinished(&self) -> Option<String> {
        match self {
            Self::EksUpdate { update } => Some(format!("is still running as update {update}")),
            Self::StackUpdate { pending } => Some(format!("is still under way in the stack {}", pending.stack.name())),
            Self::Rollout { .. }
            | Self::RollingUpdate
            | Self::Move { .. }
            | Self::PoolRoll
            | Self::PoolRefresh { .. } => Some("is still rolling out".to_owned()),
            Self::RolloutUndo { .. } | Self::AddonUndo { .. } => Some("is still being undone".to_owned()),
            Self::Canary | Self::WidthUpdate { .. } => None,
        }
    }
}
