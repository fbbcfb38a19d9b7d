//! Karpenter's NodePools, which Auto Mode has too, and what their nodes run.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};

use super::{DisruptionBudget, Node, NodeClass, Pool, disruption_budget};
use crate::base::{AmiId, GroupName, Minor, NodeName};

/// Karpenter rereads the cluster's version, each class and each NodeClaim every five minutes, one after the other.
pub(crate) const DRIFT_LAG: SignedDuration = SignedDuration::from_mins(15);

#[derive(Clone, Debug, Default)]
pub struct NodePools {
    pub all: Vec<NodePool>,
    /// `None` where RBAC does not allow reading them, as the first release's does not.
    pub claims: Option<NodeClaims>,
}

#[derive(Clone, Debug)]
pub struct NodePool {
    pub name: GroupName,
    /// In Auto Mode there is none, and AWS chooses the image.
    pub class: Option<NodeClass>,
    /// Those that apply to drift.
    pub budgets: Vec<DisruptionBudget>,
    /// With a `terminationGracePeriod`, no pod keeps its node from drifting.
    pub has_grace_period: bool,
}

#[derive(Clone, Debug, Default)]
pub struct NodeClaims {
    pub images: BTreeMap<NodeName, AmiId>,
    pub starting: Vec<StartingNode>,
}

/// An instance that Karpenter has launched, and that has not yet become a Ready node.
#[derive(Clone, Debug)]
pub struct StartingNode {
    pub claim: String,
    pub pool: GroupName,
    pub image: AmiId,
    pub since: Timestamp,
}

impl NodePool {
    pub fn id(&self) -> Pool {
        if self.class.is_some() { Pool::Karpenter(self.name.clone()) } else { Pool::AutoMode(self.name.clone()) }
    }
}

/// A pool whose NodePool cannot be found is taken to have Karpenter's defaults, and to follow the control plane.
impl NodePools {
    pub fn get(&self, pool: &Pool) -> Option<&NodePool> {
        self.all.iter().find(|it| *pool != Pool::Fargate && it.name == pool.name())
    }

    pub fn class_of(&self, pool: &Pool) -> Option<&NodeClass> {
        self.get(pool)?.class.as_ref()
    }

    /// Those that some pool uses, each once.
    pub fn classes(&self) -> impl Iterator<Item = &NodeClass> {
        let used = self.all.iter().filter_map(|pool| pool.class.as_ref());
        BTreeMap::from_iter(used.map(|class| (&class.name, class))).into_values()
    }

    /// Whether its new nodes get the control plane's version.
    pub(crate) fn follows_control_plane(&self, pool: &Pool) -> bool {
        self.class_of(pool).is_none_or(|class| class.alias().is_some())
    }

    /// With a control plane at `version`. An image of an unknown publisher is taken to be for that version.
    pub(crate) fn version_of_new_nodes(&self, pool: &Pool, version: Minor) -> Minor {
        let pinned = self.class_of(pool).filter(|class| class.alias().is_none());
        pinned.and_then(NodeClass::version).map_or(version, |own| own.min(version))
    }

    pub(crate) fn image_of(&self, node: &Node) -> Option<&AmiId> {
        self.claims.as_ref()?.images.get(&node.name)
    }

    /// Whether its class has moved on to another image. Without its NodeClaim, only another minor version shows that.
    pub fn has_drifted(&self, node: &Node) -> bool {
        let Some(class) = node.pool.as_ref().and_then(|pool| self.class_of(pool)) else { return false };
        match self.image_of(node) {
            Some(image) => class.has_unpinned(image) || (!class.images.is_empty() && !class.images.contains_key(image)),
            None => class.version().is_some_and(|version| version != node.kubelet),
        }
    }

    /// The first moment from `now` on at which its budgets let a node drift. There is none if its owner has shut it.
    pub(crate) fn opening(&self, pool: &Pool, now: Timestamp) -> Option<Timestamp> {
        disruption_budget::opening(self.budgets_of(pool), now)
    }

    /// How many of its `nodes` may drift at once.
    pub(crate) fn allowed(&self, pool: &Pool, nodes: usize, now: Timestamp) -> usize {
        disruption_budget::allowed(self.budgets_of(pool), nodes, now)
    }

    fn budgets_of(&self, pool: &Pool) -> &[DisruptionBudget] {
        self.get(pool).map_or(&[], |it| &it.budgets)
    }

    pub(crate) fn starting_nodes(&self, pool: &Pool) -> impl Iterator<Item = &StartingNode> {
        let name = pool.name();
        self.claims.iter().flat_map(|claims| &claims.starting).filter(move |it| it.pool == name)
    }
}
