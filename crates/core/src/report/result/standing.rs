//! Where a run that has not ended stands.

use jiff::{SignedDuration, Timestamp};
use serde::Serialize;

use super::{
    ChangeRecord, ChangeStatus, HookRecord,
    conclude::{record, record_of},
};
use crate::{
    base::text::{counted, listed, spoken},
    report::estimate,
    state::{Hold, HookStatus, Journal, Plan, Root, Stage},
};

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Standing {
    /// What it is doing or waiting for.
    pub summary: String,
    pub changes: Vec<ChangeRecord>,
    pub elapsed_seconds: i64,
    /// For the whole plan, without waits for a window or an approval.
    pub expected_seconds: Option<i64>,
}

impl Standing {
    pub fn of(root: &Root, plan: Option<&Plan>, journal: &Journal, hold: Option<&Hold>, now: Timestamp) -> Self {
        let adopted = journal.of(&root.execution).filter(|entry| entry.slot.is_none()).filter_map(record_of);
        let changes: Vec<_> = adopted.chain(plan.into_iter().flat_map(|plan| planned(root, plan, journal))).collect();
        let running = changes.iter().filter(|change| change.status == ChangeStatus::Running);
        let running: Vec<_> = running.map(|change| change.resource.as_str()).collect();
        let hook = HookRecord::called(journal, &root.execution).into_iter().find(|it| it.status == HookStatus::Running);
        let summary = match (hold, plan) {
            (Some(hold), _) => hold.to_string(),
            _ if let Some(hook) = hook => format!("Waiting for the {hook}."),
            _ if !running.is_empty() => format!("Updating {}.", listed(running)),
            (_, None) => "Planning.".to_owned(),
            (_, Some(_)) => "Checking the cluster between two steps.".to_owned(),
        };
        Self {
            summary,
            changes,
            elapsed_seconds: now.duration_since(root.started_at).as_secs().max(0),
            expected_seconds: plan.map(|plan| estimate::duration(plan).as_secs()),
        }
    }

    pub fn of_cleanup(root: &Root, journal: &Journal, now: Timestamp) -> Self {
        let left = counted(journal.cleanups.iter().count(), "temporary thing");
        Self { summary: format!("Cleaning up {left}."), ..Self::of(root, None, journal, None, now) }
    }

    /// "12m 5s of about 45m".
    pub fn pace(&self) -> String {
        let time = |seconds| spoken(SignedDuration::from_secs(seconds));
        let expected = self.expected_seconds.map(|seconds| format!(" of about {}", time(seconds)));
        time(self.elapsed_seconds) + &expected.unwrap_or_default()
    }
}

fn planned<'a>(root: &'a Root, plan: &'a Plan, journal: &'a Journal) -> impl Iterator<Item = ChangeRecord> {
    let stages =
        (0..plan.legs.len()).flat_map(|leg| [Stage::ControlPlane, Stage::Addons, Stage::Nodes].map(|it| (leg, it)));
    stages.flat_map(|(leg, stage)| plan.stage(leg, stage)).filter_map(|(slot, change)| {
        match journal.at(&root.execution, slot) {
            Some(entry) if entry.is_preparing() => Some(record(change, ChangeStatus::Running)),
            Some(entry) if !entry.is_pending() => record_of(entry),
            _ => Some(record(change, ChangeStatus::Planned)),
        }
    })
}
