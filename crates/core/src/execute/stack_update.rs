//! The life of a stack update in the journal: a change set is made, read, and only then executed.

use jiff::{SignedDuration, Timestamp};

use crate::{
    base::{Code, ExecutionArn, Finding, IdempotencyToken, Outcome, Severity, StackId, text::fingerprint},
    change::{Change, OnRefusal, VersionFallback, pace},
    cloudformation::{Event, Stack},
    cluster::{Nodegroup, Update, UpdateStatus},
    state::{Entry, Next, Progress, Run},
};

/// A change set is ready in seconds, and an update of a flag in under a minute.
pub const LOOK_INTERVAL: SignedDuration = SignedDuration::from_secs(10);

/// A token for `tidy-up`, which has no entry to take one from.
pub fn tidy_token(run: &ExecutionArn, stack: &StackId, now: Timestamp) -> IdempotencyToken {
    fingerprint(&format!("{run}\n{stack}\n{now}")).into()
}

/// A stack that is busy when a run plans is waited for, since its template may be about to change.
pub fn wait_for(mut run: Run, stack: &Stack, now: Timestamp) -> Run {
    let message = format!("The stack {} is {}.", stack.name, stack.status.0);
    if now.duration_since(*run.waiting_since.get_or_insert(now)) >= pace::BUSY_MAX {
        return run
            .end(Outcome::Blocked, [Code::StackBusy.blocker(&stack.name, message, "Run again once it has finished.")]);
    }
    run.say(format!("{message} Waiting."));
    run.after(pace::BUSY_INTERVAL, Next::Wait)
}

/// Closes an entry whose stack update failed. If an EKS update failed beneath it, that is polled first, for its details.
pub fn fail(entry: &mut Entry, finding: Finding, updates: &[Update], now: Timestamp) {
    let beneath = updates.iter().filter(|it| it.status == UpdateStatus::Failed && it.created >= entry.updated_at);
    let progress =
        beneath.max_by_key(|it| it.created).map_or(Progress::Failed, |it| Progress::Running { update: it.id.clone() });
    entry.close(progress, finding, now);
}

/// Readies another attempt if a group's stack update failed on the way its version and release were written.
pub fn fall_back(entry: &mut Entry, cause: &Event, now: Timestamp) -> Option<&'static str> {
    let Change::Nodegroup(group) = &mut entry.change else { return None };
    let reason = cause.reason.to_lowercase();
    let (fallback, note) = match group.fallback {
        _ if group.ami_type.is_custom() => return None,
        None if reason.contains("not valid for kubernetes version") => {
            (VersionFallback::AddVersion, "EKS refused the release alone, so the group's Version is written too.")
        }
        None | Some(VersionFallback::AddVersion)
            if reason.contains("cannot be combined") && group.on_refusal == OnRefusal::LetEksChoose =>
        {
            (
                VersionFallback::OneAtATime,
                "CloudFormation refused Version together with ReleaseVersion, so the release is left to EKS first.",
            )
        }
        _ => return None,
    };
    group.fallback = Some(fallback);
    entry.next_attempt(Progress::Planned, now);
    Some(note)
}

/// An autoscaled group's size may move at any time. A move to exactly the template's is taken for a reset.
pub fn size_reset(before: usize, live: &Nodegroup, in_template: Option<usize>) -> Option<Finding> {
    (live.desired_size != before && Some(live.desired_size) == in_template).then(|| {
        let (name, has_lost) = (&live.name, live.desired_size < before);
        let message = format!(
            "The stack update took nodegroup/{name} from {before} nodes to its template's {}.",
            live.desired_size
        );
        let remedy = match has_lost {
            true => format!("Scale it back to {before} now, and remove DesiredSize from the template. Then run again."),
            // EKS drains no node that it removes for a new size, so that is left to whoever scaled the group in.
            false => "Let your autoscaler remove the extra nodes, and remove DesiredSize from the template.".to_owned(),
        };
        Code::SizeReset.finding(Severity::blocker_if(has_lost), format!("nodegroup/{name}"), message, remedy)
    })
}
