//! Which rollout has which clusters. Two that shared one would each take the other's work for a stage's success.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Rollout;
use crate::{
    base::{ClusterArn, Code, Outcome, text::listed},
    state::{ExecutionState, QUIET_PERIOD, Root},
};

/// A deployment has one list. A claim lapses when its rollout ends.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Claims {
    pub rollouts: Vec<Claim>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Claim {
    pub root: Root,
    clusters: BTreeSet<ClusterArn>,
}

impl Claim {
    pub fn holds(&self, state: ExecutionState, now: Timestamp) -> bool {
        match state {
            ExecutionState::Running => true,
            ExecutionState::Ended(_) => false,
            ExecutionState::Unknown => now.duration_since(self.root.started_at) < QUIET_PERIOD,
        }
    }
}

impl Rollout {
    /// Adds its own claim to the `others` that still hold, or ends as `Busy` if one of those shares a cluster.
    pub fn claim(&mut self, mut others: Vec<Claim>) -> Option<Claims> {
        let clusters: BTreeSet<_> = self.members.iter().map(|member| member.arn.clone()).collect();
        if let Some(other) = others.iter().find(|other| !other.clusters.is_disjoint(&clusters)) {
            let shared = listed(other.clusters.intersection(&clusters).map(|arn| self.name_of(arn)));
            let message = format!("The rollout {} is under way, and has {shared}.", other.root.execution.name());
            self.stop(Outcome::Busy, [Code::ClusterBusy.blocker("rollout", message, "Let it finish, or stop it.")]);
            return None;
        }
        others.push(Claim { root: self.root.clone(), clusters });
        Some(Claims { rollouts: others })
    }
}
