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
    let before_nodes =
        made.iter().skip(hop).take_while(|entry| entry.change.group().is_none() && entry.change.pool().is_none());
    let began = before_nodes.map(|entry| entry.updated_at).max()?;
    Some(plan.controls.soak - now.duration_since(began)).filter(SignedDuration::is_positive)
}

/// A bake counts only the time for which some run has watched it.
pub(crate) fn bake_left(run: &Run, plan: &Plan, journal: &Journal, now: Timestamp) -> Option<SignedDuration> {
    if journal.open_leg != Some(plan.version_of(run.leg).ok()?) {
        return None;
    }
    let unrecorded = run.baking_since.map_or(SignedDuration::ZERO, |since| now.duration_since(since));
    Some(plan.controls.bake - journal.baked - unrecorded).filter(SignedDuration::is_positive)
}

/// Moves the time that `run` has baked into the journal, for a later run. The bucket keeps every version, so not at every look.
pub(crate) fn record_bake(run: &mut Run, journal: &mut Journal, now: Timestamp) {
    if let Some(since) = run.baking_since
        && (run.ending.is_some() || now.duration_since(since) >= SignedDuration::from_mins(10))
    {
        journal.baked += now.duration_since(since);
        run.baking_since = Some(now);
    }
}
