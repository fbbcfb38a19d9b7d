//! The replacement of a pool's nodes.

use serde::{Deserialize, Serialize};

use crate::{
    base::{AmiId, Minor, NodeClassName},
    cluster::{Node, NodePools, Pin, Pool},
};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PoolChange {
    pub pool: Pool,
    pub from: Minor,
    pub to: Minor,
    pub nodes: usize,
    #[serde(default, skip_serializing_if = "Drift::is_left")]
    pub drift: Drift,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pin: Option<PinChange>,
    /// Whether the run added it to its plan on finding old nodes that nobody could foresee.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_unforeseen: bool,
}

/// Who decides when a pool's nodes are replaced.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Drift {
    /// The run, which holds them until their turn and releases them in steps.
    Hold,
    /// Their controller. The first release knew no other way.
    #[default]
    Leave,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PinChange {
    pub class: NodeClassName,
    pub from: Pin,
    pub to: Pin,
    /// What `to` stands for.
    pub images: Vec<AmiId>,
}

impl Drift {
    fn is_left(&self) -> bool {
        *self == Self::Leave
    }
}

impl PoolChange {
    pub(crate) fn new(pool: &Pool, from: Minor, to: Minor, nodes: usize, drift: Drift) -> Self {
        Self { pool: pool.clone(), from, to, nodes, drift, pin: None, is_unforeseen: false }
    }

    /// Whether the run only looks on, so that no window has a say in it.
    pub(crate) fn is_only_followed(&self) -> bool {
        self.pool != Pool::Fargate && self.drift == Drift::Leave && self.pin.is_none()
    }

    /// Whether its class has the new pin, if there is one, and Karpenter has found the AMIs for it.
    pub(crate) fn is_pin_in_effect(&self, pools: &NodePools) -> bool {
        let Some(pin) = &self.pin else { return true };
        pools.class_of(&self.pool).is_some_and(|class| {
            class.pin() == Some(&pin.to)
                && !class.is_status_stale()
                && pin.images.iter().any(|image| class.images.contains_key(image))
        })
    }

    /// Those of the cluster's `nodes` that it has yet to replace.
    pub fn old_nodes<'a>(&self, nodes: &'a [Node], pools: &NodePools) -> Vec<&'a Node> {
        let gets_version = self.pin.is_some() || pools.follows_control_plane(&self.pool);
        let coming = if self.is_pin_in_effect(pools) { None } else { self.pin.as_ref() };
        let is_old = |node: &&Node| {
            let lacks_version = if self.to < self.from { node.kubelet > self.to } else { node.kubelet < self.to };
            let lacks_image = match coming {
                Some(pin) => pools.image_of(node).is_none_or(|image| !pin.images.contains(image)),
                None => pools.has_drifted(node),
            };
            lacks_image || (gets_version && lacks_version)
        };
        nodes.iter().filter(|node| node.pool.as_ref() == Some(&self.pool) && node.may_stay()).filter(is_old).collect()
    }

    pub(super) fn before(&self) -> String {
        match &self.pin {
            Some(pin) => format!("{} ({})", self.from, pin.from),
            None if self.from == self.to => format!("{} (an earlier image)", self.from),
            None => self.from.to_string(),
        }
    }

    pub(crate) fn after(&self) -> String {
        match &self.pin {
            Some(pin) => format!("{} ({})", self.to, pin.to),
            None if self.from == self.to => format!("{} (its class's image)", self.to),
            None => self.to.to_string(),
        }
    }
}
