//! Workloads that an upgrade will be rough on. Each is told of once, however many pods it has.

use super::{Facts, pod_summary::WorkloadSummary};
use crate::{
    base::{Code, Finding},
    cluster::{ObjectId, PodRisk},
    state::Ahead,
};

pub(super) fn check(Facts { inspection, .. }: Facts<'_>, ahead: Ahead<'_>) -> Vec<Finding> {
    inspection
        .summary
        .workloads
        .iter()
        .flat_map(|(workload, workload_summary)| warnings(workload, workload_summary, ahead))
        .collect()
}

fn warnings(workload: &ObjectId, workload_summary: &WorkloadSummary, ahead: Ahead<'_>) -> Vec<Finding> {
    let has = |risk| workload_summary.risks.contains(&risk);
    let is_evicted = workload_summary.spread.groups().any(|group| ahead.drain_of(group).is_some());
    let is_service = is_evicted && matches!(workload.kind.as_str(), "Deployment" | "StatefulSet" | "ReplicaSet");
    let is_replicated = is_service && workload_summary.pods > 1;
    let rules = [
        (
            is_evicted && workload.kind == "Pod",
            Code::BarePod,
            "has no controller, so a drain ends it for good",
            "Put it in a Deployment or a Job.",
        ),
        (
            is_service && workload_summary.pods == 1,
            Code::SingleReplica,
            "has one replica, so a drain interrupts it",
            "Add a replica.",
        ),
        (
            is_replicated && workload_summary.budgets.is_empty(),
            Code::NoBudget,
            "has no disruption budget, so a drain can take all its pods",
            "Add a PodDisruptionBudget.",
        ),
        (
            is_replicated && has(PodRisk::NoSpread),
            Code::NoSpread,
            "is not spread, so all its pods may be on one node",
            "Add topology spread constraints.",
        ),
        (
            is_service && has(PodRisk::NoReadinessProbe),
            Code::NoReadinessProbe,
            "has no readiness probe, so a new pod counts before it works",
            "Add one.",
        ),
        (
            is_evicted && has(PodRisk::NoGracePeriod),
            Code::NoGracePeriod,
            "has a grace period of zero, so an eviction kills it at once",
            "Give it time to stop.",
        ),
        (
            is_evicted && workload.kind != "Pod" && has(PodRisk::ToleratesCordon),
            Code::ToleratesDrain,
            "tolerates the taint of a cordon, so its pods may land on the node that is being drained until the drain gives up",
            "Have it tolerate only the taints that it needs.",
        ),
        (
            has(PodRisk::DockerSocket),
            Code::DockerSocket,
            "mounts the Docker socket, which EKS's nodes no longer have",
            "Remove the mount.",
        ),
        (
            has(PodRisk::GitRepoVolume),
            Code::GitRepoVolume,
            "has a gitRepo volume, and from 1.36 no kubelet runs such a pod",
            "Clone in an init container.",
        ),
    ];
    let broken = rules.into_iter().filter(|(applies, ..)| *applies);
    broken.map(|(_, code, what, remedy)| code.warning(workload, format!("{workload} {what}."), remedy)).collect()
}
