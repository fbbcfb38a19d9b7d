//! Workloads that an upgrade will be rough on. Each is told of once, however many pods it has.

use super::{Facts, pod_summary::Tally};
use crate::{
    base::{Code, Finding},
    cluster::{ObjectId, Weakness},
    state::Ahead,
};

pub(super) fn check(Facts { inspection, .. }: Facts<'_>, ahead: Ahead<'_>) -> Vec<Finding> {
    inspection.census.workloads.iter().flat_map(|(workload, tally)| warnings(workload, tally, ahead)).collect()
}

fn warnings(workload: &ObjectId, tally: &Tally, ahead: Ahead<'_>) -> Vec<Finding> {
    let has = |weakness| tally.weaknesses.contains(&weakness);
    let is_evicted = tally.groups.iter().any(|group| ahead.roll_of(group).is_some());
    let is_service = is_evicted && matches!(workload.kind.as_str(), "Deployment" | "StatefulSet" | "ReplicaSet");
    let is_replicated = is_service && tally.pods > 1;
    let rules = [
        (
            is_evicted && workload.kind == "Pod",
            Code::BarePod,
            "has no controller, so a drain ends it for good",
            "Put it in a Deployment or a Job.",
        ),
        (
            is_service && tally.pods == 1,
            Code::SingleReplica,
            "has one replica, so a drain interrupts it",
            "Add a replica.",
        ),
        (
            is_replicated && tally.budgets.is_empty(),
            Code::NoBudget,
            "has no disruption budget, so a drain can take all its pods",
            "Add a PodDisruptionBudget.",
        ),
        (
            is_replicated && has(Weakness::NoSpread),
            Code::NoSpread,
            "is not spread, so all its pods may be on one node",
            "Add topology spread constraints.",
        ),
        (
            is_service && has(Weakness::NoReadinessProbe),
            Code::NoReadinessProbe,
            "has no readiness probe, so a new pod counts before it works",
            "Add one.",
        ),
        (
            is_evicted && has(Weakness::NoGracePeriod),
            Code::NoGracePeriod,
            "has a grace period of zero, so an eviction kills it at once",
            "Give it time to stop.",
        ),
        (
            has(Weakness::DockerSocket),
            Code::DockerSocket,
            "mounts the Docker socket, which EKS's nodes no longer have",
            "Remove the mount.",
        ),
        (
            has(Weakness::GitRepoVolume),
            Code::GitRepoVolume,
            "has a gitRepo volume, and from 1.36 no kubelet runs such a pod",
            "Clone in an init container.",
        ),
    ];
    let broken = rules.into_iter().filter(|(applies, ..)| *applies);
    let autoscaler = tally.autoscaler.filter(|version| *version != ahead.target).map(|version| {
        let message = format!("{workload} is Cluster Autoscaler {version}, which is made for that minor alone.");
        Code::AutoscalerMismatch.warning(workload, message, format!("Move it to {} after the upgrade.", ahead.target))
    });
    broken
        .map(|(_, code, what, remedy)| code.warning(workload, format!("{workload} {what}."), remedy))
        .chain(autoscaler)
        .collect()
}
