//! Whether one workload has lost a material share of its pods.

use serde::{Deserialize, Serialize};

use crate::{
    base::{Code, Finding, WorkloadId, text::clipped},
    cluster::{Application, PodTrouble, Replicas},
};

/// A loss is material if it is more than one pod in this many. A Deployment's default rollout takes down a quarter.
const TOLERATED_SHARE: usize = 4;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct WatchedWorkload {
    /// `None` if it appeared during the run.
    pub(crate) before: Option<Replicas>,
    /// What it is held to: its most recent whole state or, if it has had none, its best.
    standard: Replicas,
    pub(crate) latest: Replicas,
    /// Whether its controller says how many pods it wants. If not, it is known by its pods alone.
    #[serde(default, rename = "isListed")]
    pub(crate) is_listed: bool,
    /// Whether it has been seen with no unwell pod, but for those on dead nodes.
    #[serde(default, rename = "hasBeenWell")]
    has_been_well: bool,
}

impl WatchedWorkload {
    pub(crate) fn starting(live: &Application) -> Self {
        let replicas = live.replicas();
        Self {
            before: Some(replicas),
            standard: replicas,
            latest: replicas,
            is_listed: live.is_listed(),
            has_been_well: live.is_well(),
        }
    }

    pub(crate) fn note(&mut self, live: &Application) {
        let replicas = live.replicas();
        self.is_listed = live.is_listed();
        self.has_been_well |= live.is_well();
        let is_whole = replicas.ready == replicas.wanted && replicas.ready > 0;
        if is_whole || replicas.ready > self.standard.ready {
            self.standard = replicas;
        }
        self.latest = replicas;
    }

    /// Pods that an autoscaler has added need not be ready yet, and those that it has removed are not missed.
    pub(crate) fn expected(&self, wanted: usize) -> usize {
        let Replicas { ready, wanted: then } = self.standard;
        let in_proportion = ready.saturating_mul(wanted).checked_div(then).unwrap_or(0).max(1);
        ready.min(in_proportion).min(wanted)
    }

    pub(crate) fn has_lost_pods(&self, live: &Application) -> bool {
        let Replicas { ready, wanted } = live.replicas();
        let expected = self.expected(wanted);
        let lost = expected.saturating_sub(ready + live.on_down_nodes);
        let is_down = ready == 0 && expected > 0;
        // Pods that are added on old nodes make up the number, and change nothing about the new ones.
        let is_new_trouble = lost > 0 || self.has_been_well;
        is_down || lost.saturating_mul(TOLERATED_SHARE) > expected || (is_new_trouble && live.is_broken_by_new_nodes())
    }

    /// For one that is known by its pods alone and has none left, which may or may not be what its owner meant.
    pub(crate) fn vanished(&self, id: &WorkloadId) -> Option<Finding> {
        let before = self.before.filter(|it| it.ready > 0 && !self.is_listed && self.latest.wanted == 0)?;
        let message =
            format!("{id} had {before} pods ready and now has no pod. The run cannot read how many it wants.");
        let remedy = "Unless it was deleted or scaled to zero, see whether a quota or a webhook refuses its pods.";
        Some(Code::WorkloadUnavailable.warning(id, message, remedy))
    }

    pub(crate) fn finding(&self, id: &WorkloadId, live: &Application) -> Finding {
        let mut causes: Vec<_> = live.troubles.iter().map(|(trouble, pods)| describe(trouble, *pods)).collect();
        if live.missing_pods() > 0 {
            causes.push(format!("{} not created, as when a quota or a webhook refuses pods", live.missing_pods()));
        }
        let causes = if causes.is_empty() { String::new() } else { format!(": {}", causes.join("; ")) };
        let place = if live.is_unwell_on_new_nodes_only() { " Its pods are unwell only on new nodes." } else { "" };
        let message = format!("{id} had {} pods ready and now has {}{causes}.{place}", self.standard, live.replicas());
        let remedy = "Find the cause with `kubectl describe` and fix it, or name the workload in `ignoreWorkloads`.";
        Code::WorkloadUnavailable.blocker(id, message, remedy)
    }
}

fn describe(trouble: &PodTrouble, pods: usize) -> String {
    match trouble {
        PodTrouble::Unschedulable(reason) => format!("{pods} Pending ({})", clipped(reason.trim_end_matches('.'), 250)),
        PodTrouble::CannotPull => format!("{pods} unable to pull an image"),
        PodTrouble::Crashing => format!("{pods} crashing"),
        PodTrouble::Starting => format!("{pods} still starting"),
        PodTrouble::Stopping => format!("{pods} still stopping"),
        PodTrouble::NotReady => format!("{pods} running but not ready"),
    }
}
