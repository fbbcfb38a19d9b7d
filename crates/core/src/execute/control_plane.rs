//! Noticing that someone else has moved the control plane.

use jiff::Timestamp;

use crate::{
    base::{Code, Direction, Finding, Minor, Outcome},
    cluster::{Resource, Update, UpdateStatus},
    rollout::agreement::is_in_doubt,
    state::Run,
};

/// Stops a run whose control plane someone else is moving, or has moved, since its API servers agreed on `planned`.
pub fn stop_if_moved(run: &mut Run, planned: Minor, live: Minor, updates: &[Update]) {
    let running = updates.iter().filter(|update| update.status == UpdateStatus::InProgress);
    let mut elsewhere = running.filter_map(|update| update.version).chain([live]).filter(|it| *it != planned);
    match elsewhere.next() {
        Some(other) if other < planned => stop_for_rollback(run, planned, other),
        Some(other) => run.stop(Outcome::Failed, [overtaken(planned, other)]),
        None => {}
    }
}

/// Stops an upgrade whose control plane someone else has begun to roll back since the run began.
pub fn stop_if_rolled_back(run: &mut Run, direction: Direction, cluster_updates: &[Update]) {
    let is_rollback = |it: &&Update| {
        it.direction == Direction::Back
            && matches!(it.status, UpdateStatus::InProgress | UpdateStatus::Successful)
            && run.began_at.is_some_and(|start| it.created > start)
    };
    if direction == Direction::Up
        && let Some(version) = cluster_updates.iter().filter(is_rollback).find_map(|it| it.version)
    {
        stop_for_rollback(run, version.next(), version);
    }
}

fn stop_for_rollback(run: &mut Run, from: Minor, to: Minor) {
    if run.sent_back_to.replace(to).is_none() {
        let message = format!("Someone else rolled the control plane back from {from} to {to} during this run.");
        let remedy = "Find what did it, such as a pipeline with the old version in its source. Then upgrade again, or finish \
                      the rollback with `stepup rollback`.";
        run.say(&message);
        run.stop(Outcome::Failed, [Code::ChangedMeanwhile.blocker(Resource::ControlPlane, message, remedy)]);
    }
}

/// For a run that is ending: whether anything may be changed, given all of the control plane's updates.
pub fn is_settled(run: &Run, live: Minor, cluster_updates: &[Update], now: Timestamp) -> bool {
    let is_moving = cluster_updates.iter().any(|update| update.status == UpdateStatus::InProgress);
    !is_moving && (run.agreed_on == Some(live) || !is_in_doubt(cluster_updates, now))
}

fn overtaken(planned: Minor, other: Minor) -> Finding {
    let message = format!("Someone else sent the control plane to {other} while this run was at {planned}.");
    Code::ChangedMeanwhile.blocker(Resource::ControlPlane, message, "Run again, to plan from where it is.")
}
