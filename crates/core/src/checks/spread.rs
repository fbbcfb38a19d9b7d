//! How the pods of one workload, or of one disruption budget, lie over each group's nodes.

use std::collections::BTreeMap;

use crate::base::GroupName;

/// Nodes go by a number, since a large cluster has a hundred thousand of these counts.
#[derive(Debug, Default)]
pub(crate) struct Spread(BTreeMap<GroupName, BTreeMap<usize, usize>>);

impl Spread {
    pub(super) fn count(&mut self, group: &GroupName, node: usize) {
        *self.0.entry(group.clone()).or_default().entry(node).or_default() += 1;
    }

    pub(super) fn groups(&self) -> impl Iterator<Item = &GroupName> {
        self.0.keys()
    }

    pub(super) fn nodes_in(&self, group: &GroupName) -> usize {
        self.0.get(group).map_or(0, BTreeMap::len)
    }

    pub(super) fn pods(&self) -> usize {
        self.0.values().flat_map(BTreeMap::values).sum()
    }

    /// The pods on each of the group's nodes that has any, the fullest first.
    pub(super) fn loads_in(&self, group: &GroupName) -> Vec<usize> {
        let mut loads: Vec<_> = self.0.get(group).into_iter().flat_map(BTreeMap::values).copied().collect();
        loads.sort_unstable_by(|one, other| other.cmp(one));
        loads
    }
}
