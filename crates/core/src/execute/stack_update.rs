//! The life of a stack update in the journal: a change set is made, read, and only then executed.

use jiff::{SignedDuration, Timestamp};

use super::tracking;
use crate::{
    base::{Code, Error, ExecutionArn, Finding, IdempotencyToken, Outcome, Severity, StackId, text::fingerprint},
    change::{Change, OnRefusal, VersionFallback, pace},
    cloudformation::{
        Event, Owner, PendingChangeSet, Purpose, Stack, StackChain, StackUpdate, StackUpdateStatus, Task,
    },
    cluster::{Nodegroup, Update, UpdateStatus},
    state::{Activity, Cleanups, Entry, Next, Phase, Progress, Run},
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
    let mut waits = run.check_waits();
    let since = *waits.stack_busy_since.get_or_insert(now);
    run.phase = Phase::Checking(waits);
    if now.duration_since(since) >= pace::BUSY_MAX {
        return run
            .end(Outcome::Blocked, [Code::StackBusy.blocker(&stack.name, message, "Run again once it has finished.")]);
    }
    run.say(format!("{message} Waiting."));
    run.after(pace::BUSY_INTERVAL, Next::Wait)
}

/// A change needs three stack updates at most. More means that someone else keeps updating the stack.
const ATTEMPTS_MAX: u32 = 20;

pub enum Preparation {
    /// The template already says so.
    Unneeded,
    Submit(Box<StackUpdate>),
    /// The entry has been deferred or closed, for this reason.
    NotNow(String),
}

/// Works out the stack update that does `task` for `entry`. `chain` is `None` if the stack has been deleted.
pub fn prepare(
    entry: &mut Entry,
    owner: &Owner,
    chain: Option<&StackChain>,
    task: Task<'_>,
    cleanups: &Cleanups,
    now: Timestamp,
) -> Preparation {
    let resource = entry.change.resource();
    let finding = match chain {
        Some(chain) if entry.attempt < ATTEMPTS_MAX => {
            if let Some(busy) = chain.busy() {
                return Preparation::NotNow(tracking::defer(
                    entry,
                    &format!("the stack {} is {}", busy.name, busy.status.0),
                    now,
                ));
            }
            match chain.update(&owner.logical_id, task, &cleanups.overrides()) {
                Ok(Some(update)) => return Preparation::Submit(Box::new(update)),
                Ok(None) => return Preparation::Unneeded,
                Err(obstacle) => obstacle.finding(resource, &owner.stack),
            }
        }
        _ => {
            let message =
                format!("The stack {} has been deleted, or keeps being updated by someone else.", owner.stack);
            Code::ChangedMeanwhile.blocker(resource, message, "Run again.")
        }
    };
    Preparation::NotNow(entry.abandon(finding, now))
}

pub fn purpose_of(task: Task<'_>) -> Purpose {
    if matches!(task, Task::Evict(_) | Task::Protect(_) | Task::SetPolicyAside) {
        Purpose::Switch
    } else {
        Purpose::Move
    }
}

/// Records that the change set for `update` has been made, and says so.
pub fn submitted(
    entry: &mut Entry,
    owner: &Owner,
    task: Task<'_>,
    update: &StackUpdate,
    pending: PendingChangeSet,
    now: Timestamp,
) -> String {
    if let (Task::Move(_), Change::Nodegroup(group)) = (task, &mut entry.change)
        && update.leaves_release_open(&owner.logical_id)
    {
        group.to.release = None;
    }
    let what = match task {
        Task::Evict(_) => format!("the ForceUpdateEnabled of {}", entry.change.resource()),
        Task::SetPolicyAside => format!("the UpdatePolicy of {}", entry.change.resource()),
        Task::Protect(_) => format!("the ResolveConflicts of {}", entry.change.resource()),
        _ => entry.change.to_string(),
    };
    entry.launch(Activity::StackUpdate { pending }, now);
    entry.look_again(LOOK_INTERVAL, now);
    format!("Made a change set in the stack {} for {what}.", owner.root.name())
}

/// Records that CloudFormation would not make the change set, and says so.
pub fn refused(entry: &mut Entry, error: &Error, now: Timestamp) -> String {
    let message = format!("CloudFormation refused a change set for {}: {error}", entry.change);
    entry.abandon(
        Code::UpdateRefused.blocker(entry.change.resource(), message, "Fix what it names, then run again."),
        now,
    )
}

/// What must be read before the entry can go on.
#[derive(Debug, PartialEq, Eq)]
pub enum FollowUp {
    Nothing,
    /// The resource's EKS updates, for [`fail`].
    Failure(Finding),
    /// The resource itself. The stack's success is not the resource's, and live state says whether more is needed.
    Resource,
}

/// Records how far the entry's stack update has come.
pub fn observe(
    entry: &mut Entry,
    pending: PendingChangeSet,
    status: StackUpdateStatus,
    run: &mut Run,
    now: Timestamp,
) -> FollowUp {
    match status {
        StackUpdateStatus::Pending => {
            let is_long = pending.is_executed && pending.purpose == Purpose::Move;
            entry.look_again(if is_long { entry.usual_wait(now) } else { LOOK_INTERVAL }, now);
            entry.progress = Progress::Active(Activity::StackUpdate { pending });
        }
        StackUpdateStatus::StartOver | StackUpdateStatus::Withdrawn => entry.next_attempt(Progress::Planned, now),
        StackUpdateStatus::Refused(finding) => run.say(entry.abandon(finding, now)),
        StackUpdateStatus::Failed(finding, cause) => match cause.and_then(|cause| fall_back(entry, &cause, now)) {
            Some(note) => run.say(note),
            None => {
                run.say(&finding.message);
                return FollowUp::Failure(finding);
            }
        },
        StackUpdateStatus::Succeeded => {
            run.say(format!("The stack {} has been updated.", pending.stack.name()));
            entry.edits.extend(pending.edits);
            entry.next_attempt(if entry.change.is_an_update() { Progress::Intended } else { Progress::Planned }, now);
            return FollowUp::Resource;
        }
    }
    FollowUp::Nothing
}

/// Closes an entry whose stack update failed. If an EKS update failed beneath it, that is polled first, for its details.
pub fn fail(entry: &mut Entry, finding: Finding, updates: &[Update], now: Timestamp) {
    let beneath = updates.iter().filter(|it| it.status == UpdateStatus::Failed && it.created >= entry.updated_at);
    let progress = beneath
        .max_by_key(|it| it.created)
        .map_or(Progress::Failed, |it| Progress::Active(Activity::EksUpdate { update: it.id.clone() }));
    entry.close(progress, finding, now);
}

/// Readies another attempt if a group's stack update failed on the way its version and release were written.
pub(crate) fn fall_back(entry: &mut Entry, cause: &Event, now: Timestamp) -> Option<&'static str> {
    let Change::Nodegroup(group) = &mut entry.change else { return None };
    let reason = cause.reason.to_lowercase();
    let (fallback, note) = match group.fallback {
        _ if group.strategy.uses_launch_template() => return None,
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        base::Minor,
        cloudformation::{Author, tests::chain},
        fixtures::{self, at},
        state::Stage,
    };

    const HOP: Change = Change::ControlPlane { from: Minor::v1(34), to: Minor::v1(35) };

    fn stack_at(version: &str) -> StackChain {
        chain(
            &format!(
                "Resources:\n  Cluster:\n    Type: AWS::EKS::Cluster\n    Properties:\n      Version: '{version}'\n"
            ),
            &[],
        )
    }

    fn prepared(chain: Option<&StackChain>, attempt: u32) -> (Preparation, Entry) {
        let owner = Owner {
            stack: "s".into(),
            id: "s".into(),
            root: "s".into(),
            logical_id: "Cluster".into(),
            author: Author::Other,
        };
        let mut entry = Entry { attempt, ..Entry::intend(&"run".into(), None, HOP, at(0)) };
        (prepare(&mut entry, &owner, chain, Task::Move(&HOP), &Cleanups::default(), at(0)), entry)
    }

    #[test]
    fn a_stack_is_updated_only_if_it_is_there_is_free_and_needs_it() {
        assert!(matches!(prepared(Some(&stack_at("1.34")), 1).0, Preparation::Submit(_)));
        assert!(matches!(prepared(Some(&stack_at("1.35")), 1).0, Preparation::Unneeded));
        assert_eq!(prepared(None, 1).1.progress, Progress::Dropped);
        assert_eq!(prepared(Some(&stack_at("1.34")), ATTEMPTS_MAX).1.progress, Progress::Dropped);
        let mut busy = stack_at("1.34");
        busy.stack.status.0 = "UPDATE_IN_PROGRESS".to_owned();
        assert_eq!(prepared(Some(&busy), 1).1.progress, Progress::Deferred);
    }

    #[test]
    fn a_stacks_success_is_not_taken_for_the_resources() {
        let (Preparation::Submit(update), mut entry) = prepared(Some(&stack_at("1.34")), 1) else { panic!() };
        let StackUpdate { expectation, edits, .. } = *update;
        let pending = PendingChangeSet {
            stack: "s".into(),
            token: entry.token(),
            expectation,
            purpose: Purpose::Move,
            is_executed: true,
            edits,
        };
        let follow_up =
            observe(&mut entry, pending, StackUpdateStatus::Succeeded, &mut fixtures::run(Stage::ControlPlane), at(9));
        assert_eq!((follow_up, entry.progress, entry.edits.len()), (FollowUp::Resource, Progress::Intended, 1));
    }
}
