//! The pauses before a hop's first node and after its last, in which alarms get their chance to fire.

use jiff::{SignedDuration, Timestamp};

use crate::{
    change::Change,
    state::{Entry, Journal, Plan, Run},
};

/// It counts from the journal, so stopping a run and starting another does not get round it.
pub(crate) fn soak_left(run: &Run, plan: &Plan, journal: &Journal, now: Timestamp) -> Option<SignedDuration> {
    let version = plan.version_of(run.leg).ok()?;
    let is_the_hop =
        |entry: &Entry| matches!(entry.change, Change::ControlPlane { from, to } if to == version && from < to);
    let made: Vec<_> = journal.entries().iter().filter(|entry| entry.has_succeeded()).collect();
    // A hop that was rolled back and made again is in the journal twice.
    let hop = made.iter().rposition(|entry| is_the_hop(entry))?;
    // Add-ons that are patched once the nodes have rolled start no second soak.
    let before_nodes = made.iter().skip(hop).take_while(|entry| entry.change.group().is_none());
    let began = before_nodes.map(|entry| entry.updated_at).max()?;
    Some(plan.controls.soak - now.duration_since(began)).filter(SignedDuration::is_positive)
}

/// The same for the bake, which counts from the leg's last change.
pub(crate) fn bake_left(run: &Run, plan: &Plan, journal: &Journal, now: Timestamp) -> Option<SignedDuration> {
    if journal.open_leg != Some(plan.version_of(run.leg).ok()?) {
        return None;
    }
    let began = journal.entries().iter().map(|entry| entry.updated_at).max()?;
    Some(plan.controls.bake - now.duration_since(began)).filter(SignedDuration::is_positive)
}
