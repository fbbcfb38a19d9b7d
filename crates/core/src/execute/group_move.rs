//! The life of a move in the journal.

use jiff::Timestamp;

use crate::{
    base::{
        Code, Finding, GroupName, NodeName,
        text::{counted, listed, spoken},
    },
    change::GroupMove,
    rollout::{group_move::MoveProgress, rolling_update::WAIT_MAX},
    state::{Activity, CleanupId, Cleanups, Entry, Progress},
};

/// How far the entry's move has come. One that begins now puts its cleanup on record.
pub fn progress(entry: &Entry, change: &GroupMove, cleanups: &mut Cleanups, now: Timestamp) -> MoveProgress {
    if let Some(Activity::Move { progress }) = entry.activity() {
        return progress.clone();
    }
    cleanups.record_move(&entry.run, change, &[]);
    MoveProgress::new(now)
}

pub fn finish(entry: &mut Entry, change: &GroupMove, cleanups: &mut Cleanups, now: Timestamp) -> String {
    cleanups.forget(&CleanupId::Move(change.from.name.clone()));
    entry.close(Progress::Applied, change.emptied(), now);
    format!("Moved the workloads of nodegroup/{} to nodegroup/{}.", change.from.name, change.into.name)
}

/// Ends the move short, for `cause` if the run has no other. Its cleanup then uncordons the old nodes.
pub fn halt(entry: &mut Entry, change: &GroupMove, cause: Option<Finding>, now: Timestamp) -> String {
    let (from, into) = (&change.from.name, &change.into.name);
    let message = format!(
        "The move to nodegroup/{into} was halted. nodegroup/{from} keeps its nodes, and nodegroup/{into} what it has grown by."
    );
    let remedy =
        "Pods that have moved stay where they are. Run again to finish, or roll the nodes back to return them.";
    let note = cause.as_ref().map_or_else(|| message.clone(), |cause| cause.message.clone());
    entry.findings.extend(cause);
    entry.close(Progress::Failed, Code::RollHalted.warning(entry.change.resource(), message, remedy), now);
    note
}

pub fn not_joining(GroupMove { into, grows_to, .. }: &GroupMove, ready: usize) -> Finding {
    let (resource, ready) = (format!("nodegroup/{}", into.name), counted(ready, "Ready node"));
    let message =
        format!("After {}, {resource} has {ready} instead of {grows_to}, so no node was drained.", spoken(WAIT_MAX));
    Code::NodesDidNotJoin.blocker(
        &resource,
        message,
        "Read its health issues and its Auto Scaling activities, then run again.",
    )
}

pub fn not_empty(GroupMove { from, .. }: &GroupMove) -> Finding {
    let message = format!("nodegroup/{} was drained, but has nodes again or has not lost them.", from.name);
    Code::ChangedMeanwhile.blocker(
        format!("nodegroup/{}", from.name),
        message,
        "Keep autoscalers from growing it, then run again.",
    )
}

pub fn pods_keep_returning(GroupMove { from, .. }: &GroupMove, nodes: &[NodeName]) -> Finding {
    let message = format!("Pods keep coming back to cordoned nodes of nodegroup/{}: {}.", from.name, listed(nodes));
    let remedy = "Narrow the tolerations of the pods on them, or give the group `force`. Then run again.";
    Code::EvictionBlocked.blocker(format!("nodegroup/{}", from.name), message, remedy)
}

pub fn refused(group: &GroupName, why: &str) -> Finding {
    let message = format!("AWS refused a new size for nodegroup/{group}: {why}");
    Code::UpdateRefused.blocker(format!("nodegroup/{group}"), message, "Fix what it names, then run again.")
}

pub fn group_is_gone(group: &GroupName) -> Finding {
    let message = format!("nodegroup/{group} has been deleted.");
    Code::ChangedMeanwhile.blocker(format!("nodegroup/{group}"), message, "Correct `drainInto`, then run again.")
}
