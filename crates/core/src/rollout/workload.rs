//! Watching a self-managed workload roll out a new image, and deciding when to put the old one back.

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use crate::{
    base::text::{counted, listed, spoken},
    cluster::{Controller, IgnoredNodes, Pod, PodState, Workload},
};

/// Twice Kubernetes' own deadline for a Deployment without progress: an undo is a second rollout, and no cure for a slow one.
const STALL_MAX: SignedDuration = SignedDuration::from_mins(20);

/// A node without kube-proxy has stale Service rules, so a pod that cannot start gets only a few retries.
const BROKEN_MAX: SignedDuration = SignedDuration::from_mins(2);

/// The best that a rollout has done so far.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RolloutProgress {
    ready: usize,
    since: Timestamp,
}

impl RolloutProgress {
    pub fn starting(now: Timestamp) -> Self {
        Self { ready: 0, since: now }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum RolloutStatus {
    Complete,
    Advancing(RolloutProgress),
    Stuck(String),
    /// Nothing speaks against the image, but pods on dead nodes use up `maxUnavailable`.
    HeldUp(String),
}

pub(crate) fn assess(
    workload: &Workload,
    ignored: &IgnoredNodes,
    best: RolloutProgress,
    now: Timestamp,
) -> RolloutStatus {
    let is_new = |pod: &&Pod| pod.image.as_ref() == Some(&workload.image);
    let new_pods = || workload.pods.iter().filter(is_new);
    let ready = new_pods().filter(|pod| pod.state == PodState::Ready).count();
    let broken: Vec<_> = new_pods().filter(|pod| pod.state.is_broken()).collect();
    let lagging: Vec<_> = workload
        .pods
        .iter()
        .filter(|pod| !(ignored.cover(pod) || is_new(pod) && pod.state == PodState::Ready))
        .collect();

    let has_all_pods = workload.pods.len() >= workload.desired && (ready > 0 || workload.desired == 0);
    if workload.controller == Controller::InStep && has_all_pods && lagging.is_empty() && broken.is_empty() {
        return RolloutStatus::Complete;
    }
    let best = if ready > best.ready { RolloutProgress { ready, since: now } } else { best };
    let (wait_max, culprits) = if broken.is_empty() { (STALL_MAX, lagging) } else { (BROKEN_MAX, broken) };
    if now.duration_since(best.since) < wait_max {
        return RolloutStatus::Advancing(best);
    }
    let on_dead_nodes = workload.pods.iter().filter(|pod| pod.state != PodState::Ready && ignored.cover(pod));
    let dead: Vec<_> = on_dead_nodes.filter_map(|pod| pod.node.as_ref()).collect();
    let is_blameless =
        (ready > 0 || new_pods().next().is_none()) && culprits.iter().all(|pod| pod.state == PodState::Ready);
    if is_blameless && dead.len() >= workload.max_unavailable.max(1) {
        return RolloutStatus::HeldUp(listed(dead));
    }
    let reasons = culprits.into_iter().map(|pod| match pod.state {
        PodState::Ready => format!("{} still runs the other image", pod.name),
        _ => format!("{} {}", pod.name, pod.state),
    });
    RolloutStatus::Stuck(format!(
        "{ready} of {} became ready, and none in the last {} ({})",
        counted(workload.desired, "pod"),
        spoken(wait_max),
        listed(reasons)
    ))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        base::Code,
        change::{Change, OnFailure, WorkloadChange},
        cluster::{Baseline, NodeState, SystemWorkload},
        execute::workload::advance,
        fixtures,
        fixtures::{at, kube_proxy_image},
        images::Image,
        state::{Activity, Entry, Progress},
    };

    const OLD: &str = "v1.34.6-eksbuild.62";

    const NEW: &str = "v1.35.3-eksbuild.62";

    struct Case {
        entry: Entry,
        change: WorkloadChange,
        ignored: IgnoredNodes,
    }

    impl Case {
        fn rolling_out(undo: OnFailure) -> Self {
            let workload = SystemWorkload::KubeProxy;
            let (from, to) = (kube_proxy_image(OLD), kube_proxy_image(NEW));
            let change = WorkloadChange { workload, from, to, init: None, undo };
            let mut entry = Entry::intend(&"run".into(), None, Change::Workload(change.clone()), at(0));
            entry.launch(Activity::Rollout { watch: RolloutProgress::starting(at(0)) }, at(0));
            Self { entry, change, ignored: IgnoredNodes::default() }
        }

        fn sees(&mut self, second: i64, tag: &str, pods: &[(&str, PodState)]) -> Option<Image> {
            let live = fixtures::kube_proxy(tag, pods);
            advance(&mut self.entry, &self.change, Some(&live), &self.ignored, at(second)).map(|images| images.main)
        }
    }

    #[test]
    fn ready_old_pods_are_not_a_finished_rollout() {
        let mut case = Case::rolling_out(OnFailure::RestorePrior);
        case.sees(10, NEW, &[(NEW, PodState::Ready), (OLD, PodState::Ready)]);
        assert!(case.entry.is_under_way());
        case.sees(20, NEW, &[(NEW, PodState::Ready), (NEW, PodState::Ready)]);
        assert_eq!(case.entry.progress, Progress::Applied);
    }

    #[test]
    fn an_image_that_cannot_be_pulled_is_undone_even_across_a_crash() {
        let mut case = Case::rolling_out(OnFailure::RestorePrior);
        let stuck = [(NEW, PodState::CannotPull), (OLD, PodState::Ready)];
        assert_eq!(case.sees(119, NEW, &stuck), None);
        assert_eq!(case.sees(120, NEW, &stuck), Some(kube_proxy_image(OLD)));
        assert_eq!(case.sees(121, NEW, &stuck), Some(kube_proxy_image(OLD)));
        case.sees(150, OLD, &[(OLD, PodState::Ready), (OLD, PodState::Ready)]);
        assert_eq!((&case.entry.progress, case.entry.findings.len()), (&Progress::Undone, 1));
    }

    #[test]
    fn a_missing_prior_image_is_never_put_back() {
        let mut case = Case::rolling_out(OnFailure::Impossible);
        assert_eq!(case.sees(120, NEW, &[(NEW, PodState::Crashing)]), None);
        assert_eq!(case.entry.progress, Progress::Failed);
    }

    #[test]
    fn a_node_that_was_already_down_neither_fails_a_rollout_nor_proves_it() {
        let mut snapshot = fixtures::snapshot(34);
        snapshot.nodes[0].state = NodeState::NotReady;
        let mut case = Case::rolling_out(OnFailure::RestorePrior);
        case.ignored = IgnoredNodes::new(&snapshot.nodes, &Baseline::of(&snapshot, at(0)), &[], at(0));
        case.sees(10, NEW, &[(OLD, PodState::NotReady)]);
        assert!(case.entry.is_under_way());
        case.sees(20, NEW, &[(OLD, PodState::Terminating), (NEW, PodState::Ready)]);
        assert_eq!(case.entry.progress, Progress::Applied);
    }

    #[test]
    fn another_writers_image_is_left_alone() {
        let mut case = Case::rolling_out(OnFailure::RestorePrior);
        assert_eq!(case.sees(10, OLD, &[(OLD, PodState::Ready)]), None);
        assert_eq!(case.entry.findings[0].code, Code::ChangedMeanwhile);
    }
}
