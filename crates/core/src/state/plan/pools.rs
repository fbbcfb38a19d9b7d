//! What a plan says of NodePools, beyond their changes.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::{Leg, Plan};
use crate::{
    base::{GroupName, NodeClassName},
    change::{Change, Drift, PoolChange},
    cluster::{ManagedBy, Pin, Pool},
    state::Run,
};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct PoolPlan {
    /// For each pool that there was. One that the run must leave alone has `None`.
    pub(crate) drift: BTreeMap<GroupName, Option<Drift>>,
    /// For a pool that is made later.
    pub(crate) default_drift: Option<Drift>,
    /// The pools that stay on an image older than the recommended one.
    pub(crate) stale: BTreeSet<Pool>,
    pub(crate) deployed_pins: Vec<DeployedPin>,
}

/// A pin that the request asks to move, in a class that only its tool may write.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct DeployedPin {
    pub(crate) class: NodeClassName,
    pub(crate) tool: ManagedBy,
    pub(crate) to: Pin,
}

/// The roll of a pool that was empty, or that its owner held, when the plan was made.
///
/// It travels in the run's payload, because a function that may change the cluster may not write the plan.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct UnforeseenRoll {
    pub(crate) leg: usize,
    pub(crate) change: PoolChange,
    /// Whether its nodes will follow the control plane from now on.
    pub(crate) is_released: bool,
}

impl Plan {
    /// Adds the rolls that `run` has found, unless it has them already.
    pub fn add_unforeseen(&mut self, run: &Run) {
        for UnforeseenRoll { leg, change, is_released } in &run.unforeseen {
            let Some(Leg { changes, .. }) = self.legs.get_mut(*leg) else { continue };
            if changes.iter().filter_map(Change::pool).all(|known| known.pool != change.pool) {
                changes.push(Change::Pool(change.clone()));
            }
            if *is_released {
                self.held_pools.remove(&change.pool);
            }
        }
    }
}

impl PoolPlan {
    pub(crate) fn drift_of(&self, pool: &Pool) -> Option<Drift> {
        self.drift.get(&pool.name()).copied().unwrap_or(self.default_drift)
    }
}
