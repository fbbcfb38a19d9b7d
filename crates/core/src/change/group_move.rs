//! Moving a group's workloads to another group, which leaves the first one empty.

use jiff::SignedDuration;
use serde::{Deserialize, Serialize};

use super::Eviction;
use crate::{
    base::{Code, Finding, GroupName},
    cluster::Nodegroup,
};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct GroupMove {
    pub from: MoveEnd,
    pub into: MoveEnd,
    pub eviction: Eviction,
    /// How many nodes are drained at once.
    pub batch: usize,
    /// How long a batch is expected to wait for disruption budgets.
    pub budget_wait: SignedDuration,
    /// The size that `into` grows to.
    pub grows_to: usize,
    /// The minimum size that `into` gets back, if this undoes a move that took it to zero.
    pub restores_min: Option<usize>,
    /// Whether `into` had workloads of its own, which a rollback could not tell from those that are moved.
    pub joins_others: bool,
    /// Whether it finishes an earlier run's, whose new nodes count although they have pods by now.
    pub is_resumed: bool,
}

/// A group as it was when the move was planned.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct MoveEnd {
    pub name: GroupName,
    pub is_managed: bool,
    pub nodes: usize,
    pub min: usize,
}

impl MoveEnd {
    fn of(group: &Nodegroup) -> Self {
        let is_managed = group.self_managed.is_none();
        Self { name: group.name.clone(), is_managed, nodes: group.desired_size, min: group.min_size }
    }
}

impl GroupMove {
    /// Node for node. The checks then size it by the instance types, and by which nodes are idle.
    pub(crate) fn new(from: &Nodegroup, into: &Nodegroup, eviction: Eviction) -> Self {
        Self {
            from: MoveEnd::of(from),
            into: MoveEnd::of(into),
            eviction,
            batch: from.width(),
            budget_wait: SignedDuration::ZERO,
            grows_to: into.desired_size + from.desired_size,
            restores_min: None,
            joins_others: false,
            is_resumed: false,
        }
    }

    /// What the owner is told once it is done.
    pub(crate) fn emptied(&self) -> Finding {
        let (from, into) = (&self.from.name, &self.into.name);
        let remedy = format!(
            "Delete it with the tool that made it, and take `drainInto` out of the request. Until then an autoscaler, or a \
             deployment of its old sizes, can give it nodes again. A rollback can use it only while it exists. Put the size of nodegroup/{into} in your source."
        );
        Code::GroupEmptied.info(
            format!("nodegroup/{from}"),
            format!("nodegroup/{from} is empty, and can be removed."),
            remedy,
        )
    }

    pub(crate) fn batches(&self) -> usize {
        self.from.nodes.div_ceil(self.batch.max(1))
    }
}
