//! Nodes that a run does not replace itself. Karpenter and Auto Mode replace theirs, and Fargate's go with their pods.

mod karpenter;
mod progress;

use std::fmt;

use serde::{Deserialize, Serialize};

pub use self::{
    karpenter::{Alias, DriftBudget, ImageSource, NodePool},
    progress::{LOOK_INTERVAL, Renewal, Turn, held},
};
use crate::{
    live::{Mark, Node},
    names::GroupName,
    pods::{Budget, Weakness, WorkloadPod},
    text::listed,
    version::Minor,
};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Pool {
    Karpenter(GroupName),
    AutoMode(GroupName),
    Fargate,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PoolChange {
    pub pool: Pool,
    pub from: Minor,
    pub to: Minor,
    pub nodes: usize,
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
    /// Its name among a request's `nodegroups`.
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

    /// Why the node is not replaced whatever runs on it, if its owner has said so.
    pub(crate) fn node_hold(&self, node: &Node) -> Option<String> {
        (*self != Self::Fargate && node.has(Mark::DoNotDisrupt)).then(|| "it is marked do-not-disrupt".to_owned())
    }

    /// Why `pod`, which is under `budgets`, keeps its node from being replaced, if it does.
    pub(crate) fn pod_hold(&self, pod: &WorkloadPod, budgets: &[&Budget]) -> Option<String> {
        let is_barred = budgets.len() > 1 || budgets.iter().any(|it| it.is_absolute() && it.holds_back(pod));
        let why = match self {
            Self::Fargate if pod.controller.is_none() => "has no controller to bring it back".to_owned(),
            Self::Karpenter(_) | Self::AutoMode(_) if pod.weaknesses.contains(&Weakness::DoNotDisrupt) => {
                "is marked do-not-disrupt".to_owned()
            }
            _ if is_barred && pod.heeds_budgets() => {
                format!("is held by the disruption budget {}", listed(budgets.iter().map(|it| &it.name)))
            }
            _ => return None,
        };
        Some(format!("pod {}/{} {why}", pod.namespace, pod.name))
    }
}

impl PoolChange {
    pub fn old_nodes<'a>(&self, nodes: &'a [Node]) -> Vec<&'a Node> {
        let is_old = |node: &&Node| node.may_stay() && node.kubelet < self.to;
        nodes.iter().filter(|node| node.pool.as_ref() == Some(&self.pool)).filter(is_old).collect()
    }
}
