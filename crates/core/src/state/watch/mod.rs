//! A run's watch on the cluster's workloads: how each was before the run, and how it has been since.

#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use crate::{
    base::{ExecutionArn, Finding, WorkloadId},
    cluster::{Application, Applications, Replicas},
    request::Controls,
    rollout::{
        availability::WatchedWorkload,
        settling::{Health, Occasion, Settling, Suspect, Weight},
    },
};

/// Listing every pod is costly, so while the controllers show no loss it is done this often.
const POD_LIST_INTERVAL: SignedDuration = SignedDuration::from_mins(10);
/// As long as EKS allows a rollback. A loss that its owner has lived with for longer is the cluster's normal state.
const MEMORY: SignedDuration = SignedDuration::from_hours(7 * 24);

/// A cluster has one, which is that of the latest run that had something to do.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Watch {
    pub run: ExecutionArn,
    pub began_at: Timestamp,
    /// What could be read for the baseline. Later looks read the same.
    pub reads_controllers: bool,
    pub reads_pods: bool,
    looked_at: Timestamp,
    pub(crate) workloads: BTreeMap<WorkloadId, WatchedWorkload>,
    settling: Settling,
    /// The workloads that were short of pods when the run ended without success. `None` until it has reported.
    left_short: Option<BTreeSet<WorkloadId>>,
}

impl Watch {
    pub fn start(run: &ExecutionArn, live: &Applications, now: Timestamp) -> Self {
        Self {
            run: run.clone(),
            began_at: now,
            reads_controllers: live.has_controllers,
            reads_pods: live.has_pods,
            looked_at: now,
            workloads: live.all.iter().map(|(id, it)| (id.clone(), WatchedWorkload::starting(it))).collect(),
            settling: Settling::default(),
            left_short: None,
        }
    }

    /// Whether the controllers' own counts, which are all that `live` has, are reason enough to look no closer.
    pub fn is_reassured_by(
        &self,
        live: &Applications,
        controls: &Controls,
        occasion: Occasion,
        now: Timestamp,
    ) -> bool {
        let has_its_pods = |(id, live): (&WorkloadId, &Application)| {
            let Replicas { ready, wanted } = live.replicas();
            controls.ignores(id) || self.workloads.get(id).is_none_or(|it| ready >= it.expected(wanted))
        };
        let may_skip_pods = match occasion {
            Occasion::Soak => true,
            Occasion::BetweenBatches | Occasion::End => self.workloads.values().all(|it| it.is_listed),
            Occasion::AfterChange | Occasion::Gate => false,
        };
        may_skip_pods
            && live.has_controllers
            && self.settling.is_idle()
            && now.duration_since(self.looked_at) < POD_LIST_INTERVAL
            && live.all.iter().filter(|(_, it)| it.is_listed()).all(has_its_pods)
    }

    /// Records a whole look, and gives the workloads that have lost pods.
    pub fn observe(&mut self, live: &Applications, controls: &Controls, now: Timestamp) -> Vec<Suspect> {
        self.looked_at = now;
        // One that is known by its pods alone has none for a moment while its last is replaced, so it is not forgotten.
        self.workloads.retain(|id, it| it.before.is_some() || live.all.contains_key(id));
        for watched in self.workloads.values_mut() {
            watched.latest = Replicas::default();
        }
        for (id, application) in &live.all {
            self.workloads.entry(id.clone()).or_default().note(application);
        }
        let suspect = |(id, watched, live): (_, &WatchedWorkload, &Application)| {
            let weight = if live.replicas().ready == 0 { Weight::Down } else { Weight::Short };
            Suspect {
                progress: live.progress(),
                revisions: live.unwell_revisions(),
                is_on_new_nodes_only: live.is_unwell_on_new_nodes_only(),
                ..Suspect::new(watched.finding(id, live), weight)
            }
        };
        let mut suspects: Vec<_> = self.losses(live, controls).map(suspect).collect();
        suspects.sort_by_key(|suspect| suspect.weight != Weight::Down);
        suspects
    }

    pub fn judge(&mut self, suspects: &[Suspect], occasion: Occasion, now: Timestamp) -> Health {
        self.settling.judge(suspects, occasion, now)
    }

    /// How many workloads a loss would stop the run for.
    pub(crate) fn count(&self, controls: &Controls) -> usize {
        self.workloads.iter().filter(|(id, it)| it.expected(it.latest.wanted) > 0 && !controls.ignores(id)).count()
    }

    /// How many want pods and have none ready.
    pub(crate) fn count_down(&self) -> usize {
        self.workloads.values().filter(|it| it.latest.wanted > 0 && it.latest.ready == 0).count()
    }

    pub(crate) fn vanished(&self, controls: &Controls) -> Vec<Finding> {
        self.workloads.iter().filter(|(id, _)| !controls.ignores(id)).filter_map(|(id, it)| it.vanished(id)).collect()
    }

    pub(crate) fn close(&mut self, left_short: &[Suspect]) {
        self.left_short = Some(left_short.iter().map(|suspect| suspect.key.as_str().into()).collect());
    }

    /// Whether a later run must see if this one has left a workload broken.
    pub fn may_have_left_losses(&self, now: Timestamp) -> bool {
        self.left_short.as_ref().is_none_or(|short| !short.is_empty()) && now.duration_since(self.looked_at) < MEMORY
    }

    /// What this run has left broken. A later run's own baseline would take that for normal.
    pub(crate) fn losses_left(&self, live: &Applications, controls: &Controls) -> Vec<Finding> {
        let was_left = |id| self.left_short.as_ref().is_none_or(|short| short.contains(id));
        let left = self.losses(live, controls).filter(|(id, ..)| was_left(*id));
        left.map(|(id, watched, live)| watched.finding(id, live)).collect()
    }

    fn losses<'a>(
        &'a self,
        live: &'a Applications,
        controls: &'a Controls,
    ) -> impl Iterator<Item = (&'a WorkloadId, &'a WatchedWorkload, &'a Application)> {
        let both = live.all.iter().filter_map(|(id, live)| Some((id, self.workloads.get(id)?, live)));
        both.filter(|(id, watched, live)| watched.has_lost_pods(live) && !controls.ignores(id))
    }
}
