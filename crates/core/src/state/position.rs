//! Where in its plan a run is.

use serde::{Deserialize, Serialize};

/// A change's place in the plan.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Slot {
    pub(super) leg: usize,
    pub(super) index: usize,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Stage {
    #[default]
    Planning,
    /// Removing what an earlier run left behind, before planning.
    CleaningUp,
    /// Following updates that were under way when the run began.
    Tracking,
    /// Checking the cluster again between two legs.
    Gating,
    /// Waiting for an approval or a window.
    Holding,
    ControlPlane,
    Addons,
    Nodes,
}
