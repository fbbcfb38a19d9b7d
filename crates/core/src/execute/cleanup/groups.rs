//! The cleanups of a roll's width and of a move.

use jiff::{SignedDuration, Timestamp};

use super::steps::{Call, CleanupStep};
use crate::{
    base::GroupName,
    cluster::{Mark, Nodegroup, Resource, Update},
    rollout::{
        group_move::LiveGroup,
        rolling_update::{LAG, TemporaryMark},
    },
    state::{CleanupPass, Journal, Run, WidthState},
};

/// An execution's history has room for this much waiting.
const ROLL_WAIT_MAX: SignedDuration = SignedDuration::from_hours(24);

/// A managed group as it is now.
pub struct WidenedGroup {
    pub live: Nodegroup,
    pub running: Vec<Update>,
}

/// EKS takes no new width while it rolls the group, so that is waited for, however long past the usual limit.
pub fn width(
    WidenedGroup { live, running }: &WidenedGroup,
    run: &Run,
    pass: &mut CleanupPass,
    journal: &mut Journal,
    now: Timestamp,
) -> CleanupStep {
    let name: &GroupName = &live.name;
    let Some(width) = journal.cleanups.width(name) else { return CleanupStep::Finish(Vec::new()) };
    let may_not_show = now.duration_since(width.since) < LAG;
    // With nothing to put back, whatever runs on the group is someone else's affair.
    let is_settled = width.state == WidthState::Returning || (width.state == WidthState::Applied && !may_not_show);
    if is_settled && width.undo(live).is_none() {
        return CleanupStep::Finish(Vec::new());
    }
    if let Some(update) = running.first() {
        let resource = Resource::Nodegroup(name.clone());
        let is_given_up =
            journal.of(&run.root.execution).any(|it| it.change.resource() == resource && it.is_overdue(now));
        if is_given_up || now.duration_since(pass.since) >= ROLL_WAIT_MAX {
            return CleanupStep::Leave(Some(format!("EKS is still running update {}", update.id)));
        }
        if update.version.is_some() || update.template_version.is_some() {
            pass.awaited_roll_at = Some(now);
        }
        return CleanupStep::Continue(Vec::new());
    }
    match (width.undo(live), width.state == WidthState::Returning) {
        (Some(_), true) | (None, false) if may_not_show => CleanupStep::Continue(Vec::new()),
        (None, _) => CleanupStep::Finish(Vec::new()),
        (Some(config), _) => {
            journal.cleanups.set_width_state(name, WidthState::Returning, now);
            CleanupStep::Continue(vec![Call::SetWidth(name.clone(), config)])
        }
    }
}

/// Each group is `None` if it has been deleted. `name` is the old one's.
pub fn marks(name: &GroupName, from: Option<&LiveGroup>, into: Option<&LiveGroup>, journal: &Journal) -> CleanupStep {
    const MARKS: [(Mark, TemporaryMark); 3] = [
        (Mark::Cordoned, TemporaryMark::Cordon),
        (Mark::ExcludedByRun, TemporaryMark::Exclude),
        (Mark::Guarded, TemporaryMark::Guard),
    ];
    // No pod should land on a node that is about to be terminated. One that scale-in protection keeps is not.
    let is_emptying = from.is_some_and(|group| group.desired == 0 && group.nodes.len() > group.protected.len());
    let mut calls = Vec::new();
    for group in from.filter(|_| !is_emptying).into_iter().chain(into) {
        for (mark, claim) in MARKS {
            calls.extend(group.nodes_where(|node| node.has(mark)).map(|nodes| Call::Unmark(claim, nodes)));
        }
    }
    if is_emptying || !calls.is_empty() {
        return CleanupStep::Continue(calls);
    }
    let paused = Vec::from_iter(journal.cleanups.paused_by_move(name));
    let must_resume = from.is_some() && !paused.is_empty();
    CleanupStep::Finish(Vec::from_iter(must_resume.then(|| Call::Resume(name.clone(), paused))))
}
