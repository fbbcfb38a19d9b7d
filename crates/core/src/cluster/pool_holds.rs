//! What keeps a pool's node from being replaced.

use super::{Mark, Node, Pdb, PodRisk, Pool, WorkloadPod};
use crate::base::text::listed;

/// Why the node is not replaced whatever runs on it, if its owner has said so.
pub(crate) fn node_hold(pool: &Pool, node: &Node) -> Option<String> {
    (*pool != Pool::Fargate && node.has(Mark::DoNotDisrupt)).then(|| "it is marked do-not-disrupt".to_owned())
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
