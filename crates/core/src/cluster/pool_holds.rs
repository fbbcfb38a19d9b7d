//! What keeps a pool's node from being replaced, apart from a run's own hold.

use super::{Mark, Node, NodePools, Pdb, PodRisk, Pool, WorkloadPod};
use crate::base::text::listed;

/// Why the node is not replaced whatever runs on it, if its owner has said so.
pub(crate) fn node_hold(pool: &Pool, node: &Node) -> Option<String> {
    let is_owners = node.has(Mark::DoNotDisrupt) && !node.has(Mark::Held);
    (*pool != Pool::Fargate && is_owners).then(|| "it is marked do-not-disrupt".to_owned())
}

/// Whether a pod can keep a node of this pool from being replaced.
pub(crate) fn heeds_pods(pool: &Pool, pools: &NodePools) -> bool {
    pools.get(pool).is_none_or(|it| !it.has_grace_period)
}

/// Why `pod`, which is under `budgets`, keeps its node from being replaced, if it does.
pub(crate) fn pod_hold(pool: &Pool, pod: &WorkloadPod, budgets: &[&Pdb]) -> Option<String> {
    let is_barred = budgets.len() > 1 || budgets.iter().any(|it| it.is_absolute() && it.holds_back(pod));
    let why = match pool {
        Pool::Fargate if pod.controller.is_none() => "has no controller to bring it back".to_owned(),
        Pool::Karpenter(_) | Pool::AutoMode(_) if pod.risks.contains(&PodRisk::DoNotDisrupt) => {
            "is marked do-not-disrupt".to_owned()
        }
        _ if is_barred && pod.is_subject_to_pdbs() => {
            format!("is held by the disruption budget {}", listed(budgets.iter().map(|it| &it.name)))
        }
        _ => return None,
    };
    Some(format!("pod {}/{} {why}", pod.namespace, pod.name))
}

/// The same at this moment, given all of the cluster's `budgets`. One that is only used up for now counts too.
pub fn present_pod_hold(pool: &Pool, pod: &WorkloadPod, budgets: &[Pdb]) -> Option<String> {
    let covering: Vec<_> = budgets.iter().filter(|it| it.covers(pod)).collect();
    pod_hold(pool, pod, &covering).or_else(|| {
        let spent = covering.iter().find(|it| pod.is_subject_to_pdbs() && it.holds_back(pod))?;
        Some(format!("the disruption budget {}/{} allows no eviction of {}", spent.namespace, spent.name, pod.name))
    })
}
