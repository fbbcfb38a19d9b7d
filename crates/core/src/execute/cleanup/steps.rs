//! The next step of each kind of cleanup, from what was just read. A value goes back only while the live one is ours.

use jiff::Timestamp;

use crate::{
    base::{ChangeSetName, Code, GroupName, InstanceId, Minor, NodeName, Outcome, StackId, text::counted},
    change::{Change, Eviction},
    cloudformation::{ChangeSetState, PendingChangeSet, StackChain, StackUpdate, StackUpdateStatus, Task},
    cluster::{
        IgnoredNodes, Node, NodeClass, Pin, Pool, Resource, SystemWorkload, Update, UpdateConfig, UpdateStatus,
        Workload, WorkloadPod,
    },
    execute::{canary, control_plane, workload},
    images::Images,
    rollout::{
        Clock, DrainStep, EvictablePods,
        canary::InstanceState,
        rolling_update::{RollStatus, TemporaryMark},
    },
    state::{Activity, Cleanup, CleanupId, CleanupPass, Journal, Progress, Run, Undo},
};

#[derive(Debug)]
pub enum CleanupStep {
    /// Make these calls, which may be none, and look again in the next round.
    Continue(Vec<Call>),
    /// Make these, after which nothing is left.
    Finish(Vec<Call>),
    /// It cannot be done now, for this reason if its own description does not give one.
    Leave(Option<String>),
}

impl CleanupStep {
    pub fn calls(&self) -> &[Call] {
        match self {
            Self::Continue(calls) | Self::Finish(calls) => calls,
            Self::Leave(_) => &[],
        }
    }
}

#[derive(Debug)]
pub enum Call {
    Cordon(NodeName),
    Drain(InstanceId, Vec<WorkloadPod>),
    Terminate(InstanceId),
    DeleteChangeSet(StackId, ChangeSetName),
    UpdateStack(StackId, Box<StackUpdate>),
    SetImages(Box<Workload>, Images),
    Release(Pool, Vec<NodeName>),
    SetPin(Box<NodeClass>, Pin),
    SetWidth(GroupName, UpdateConfig),
    Unmark(TemporaryMark, Vec<NodeName>),
    Resume(GroupName, Vec<String>),
    /// Nothing may change until they agree on the control plane's version.
    AskApiServers,
    /// A roll or a stack update has made its own calls, with this to say.
    Made(Option<String>),
}

impl Call {
    pub fn is_a_write(&self) -> bool {
        !matches!(self, Self::AskApiServers)
    }

    pub(super) fn note(&self) -> Option<String> {
        match self {
            Self::Drain(instance, _) => Some(format!("Draining the canary {instance}, which was left behind.")),
            Self::Terminate(instance) => Some(format!("Removing the canary {instance}, which was left behind.")),
            Self::DeleteChangeSet(_, name) => Some(format!("Deleted the change set {name}, which was left behind.")),
            Self::SetImages(live, images) => {
                Some(format!("Putting {} back on {}.", Resource::Workload(live.id), images.main.label()))
            }
            Self::Release(pool, nodes) => {
                Some(format!("Took the hold off {} of {pool}.", counted(nodes.len(), "node")))
            }
            Self::SetPin(class, pin) => Some(format!("Putting {} back on {pin}.", class.name.resource())),
            Self::SetWidth(group, config) => {
                Some(format!("Putting the maxUnavailable of nodegroup/{group} back to {}.", config.max_unavailable))
            }
            Self::Unmark(TemporaryMark::Cordon, nodes) => Some(format!("Uncordoned {}.", counted(nodes.len(), "node"))),
            Self::Made(note) => note.clone(),
            Self::Cordon(_) | Self::Unmark(..) | Self::Resume(..) | Self::UpdateStack(..) | Self::AskApiServers => None,
        }
    }
}

/// The control plane as it is now.
pub struct ControlPlane {
    pub version: Minor,
    pub updates: Vec<Update>,
}

impl ControlPlane {
    pub fn is_moving(&self) -> bool {
        self.updates.iter().any(|update| update.status == UpdateStatus::InProgress)
    }

    pub(super) fn is_settled(&self, run: &Run, now: Timestamp) -> bool {
        control_plane::is_settled(run, self.version, &self.updates, now)
    }

    /// Whether its version is as it was when a run verified it, before `time`.
    fn is_unchanged_since(&self, time: Timestamp) -> bool {
        !self.is_moving() && self.updates.iter().all(|update| update.version.is_none() || update.created < time)
    }
}

/// A canary that is not yet terminated. One that joined unwatched may have taken pods since.
pub struct Canary {
    pub instance: InstanceId,
    pub state: InstanceState,
    pub node: Option<(Node, EvictablePods)>,
}

/// `control_plane` is `None` if the cluster has been deleted.
pub fn canaries(
    found: Vec<Canary>,
    control_plane: Option<&ControlPlane>,
    run: &Run,
    pass: &CleanupPass,
    journal: &Journal,
    now: Timestamp,
) -> CleanupStep {
    if found.is_empty() && canary::are_all_listed(journal, now.duration_since(pass.since)) {
        return CleanupStep::Finish(Vec::new());
    }
    let may_cordon =
        control_plane.is_some_and(|it| canary::may_cordon(journal, &it.updates) || it.is_settled(run, now));
    let mut calls = Vec::new();
    for Canary { instance, node, .. } in found.into_iter().filter(|it| it.state != InstanceState::ShuttingDown) {
        if let Some((node, pods)) = node
            && let DrainStep::Evict(pods) = pods.next(&node, Eviction::WithinBudgets, Clock::InTime)
        {
            if !node.is_cordoned {
                calls.push(if may_cordon { Call::Cordon(node.name) } else { Call::AskApiServers });
            }
            calls.push(Call::Drain(instance, pods));
        } else {
            calls.push(Call::Terminate(instance));
        }
    }
    CleanupStep::Continue(calls)
}

/// `state` is `None` if the change set or its stack is gone.
pub fn change_set(stack: &StackId, name: &ChangeSetName, state: Option<ChangeSetState>) -> CleanupStep {
    match state {
        Some(ChangeSetState::Creating) => CleanupStep::Continue(Vec::new()),
        Some(ChangeSetState::Ready | ChangeSetState::Failed(_) | ChangeSetState::Obsolete) => {
            CleanupStep::Finish(vec![Call::DeleteChangeSet(stack.clone(), name.clone())])
        }
        Some(ChangeSetState::Executing | ChangeSetState::Executed | ChangeSetState::ExecutionFailed) | None => {
            CleanupStep::Finish(Vec::new())
        }
    }
}

/// `chain` is `None` if the stack has been deleted, and `control_plane` if the cluster has.
pub fn template(
    chain: Option<&StackChain>,
    control_plane: Option<&ControlPlane>,
    run: &Run,
    journal: &mut Journal,
    now: Timestamp,
) -> CleanupStep {
    let Some(chain) = chain else { return CleanupStep::Finish(Vec::new()) };
    if chain.busy().is_some() {
        return CleanupStep::Continue(Vec::new());
    }
    let stack = chain.stack.id.clone();
    journal.cleanups.reconcile(&chain.stack);
    if journal.cleanups.get(&CleanupId::Template(stack.clone())).is_none() {
        return CleanupStep::Finish(Vec::new());
    }
    match chain.update(&"".into(), Task::Tidy, &journal.cleanups.overrides()) {
        Ok(Some(update)) if control_plane.is_none_or(|it| it.is_settled(run, now)) => {
            CleanupStep::Continue(vec![Call::UpdateStack(stack, Box::new(update))])
        }
        Ok(Some(_)) => CleanupStep::Continue(vec![Call::AskApiServers]),
        // Only versions are left, which wait for the rest of what their parameters feed.
        Ok(None) => CleanupStep::Leave(None),
        Err(obstacle) => CleanupStep::Leave(Some(format!("The stack cannot be updated: {obstacle}"))),
    }
}

/// Acts on how far the stack update that reverts overrides has come.
pub fn reverting(
    pending: PendingChangeSet,
    status: StackUpdateStatus,
    run: &mut Run,
    pass: &mut CleanupPass,
    journal: &mut Journal,
) -> CleanupStep {
    let (stack, mut calls) = (pending.stack.clone(), Vec::new());
    pass.reverting = None;
    match status {
        StackUpdateStatus::Pending => pass.reverting = Some(pending),
        StackUpdateStatus::StartOver | StackUpdateStatus::Withdrawn => {}
        StackUpdateStatus::Succeeded => {
            calls
                .push(Call::Made(Some(format!("Put the template's own settings back in the stack {}.", stack.name()))));
        }
        StackUpdateStatus::Failed(_, Some(cause))
            if let Some(kept) = journal.cleanups.keep_conflict_mode(&stack, &cause.resource) =>
        {
            let message = format!(
                "{kept}. EKS refused the template's own mode, which would undo or conflict with the add-on's edited fields."
            );
            let remedy = "Put that mode in your source, or move the edits to ConfigurationValues.";
            run.warn(Code::LeftBehind.warning(stack.name(), message, remedy));
            pass.inherited.remove(&CleanupId::Template(stack.clone()));
        }
        StackUpdateStatus::Refused(finding) | StackUpdateStatus::Failed(finding, _) => {
            run.stop(Outcome::Failed, [finding]);
            return CleanupStep::Leave(None);
        }
    }
    if journal.cleanups.get(&CleanupId::Template(stack)).is_some() {
        CleanupStep::Continue(calls)
    } else {
        CleanupStep::Finish(calls)
    }
}

/// Acts on a step of winding a roll down. Extra nodes go only by a drain within their pods' budgets.
pub fn group(
    group: &GroupName,
    status: RollStatus,
    run: &mut Run,
    journal: &mut Journal,
    now: Timestamp,
) -> CleanupStep {
    match status {
        RollStatus::Pending(None) => CleanupStep::Continue(Vec::new()),
        RollStatus::Pending(note) => CleanupStep::Continue(vec![Call::Made(note)]),
        RollStatus::Done => CleanupStep::Finish(vec![Call::Made(Some(format!(
            "nodegroup/{group} has its own sizes and settings again."
        )))]),
        RollStatus::NotJoining(_) | RollStatus::Undrained(_) => {
            if let Some(Cleanup { undo: Undo::RestoreGroup { roll, .. }, .. }) =
                journal.cleanups.get_mut(&CleanupId::Group(group.clone()))
            {
                run.stop(Outcome::Failed, [roll.keep_extra_nodes(group, now)]);
            }
            CleanupStep::Continue(Vec::new())
        }
    }
}

/// What the cluster shows of a workload.
pub struct Rollout<'a> {
    pub live: Option<Workload>,
    pub nodes: &'a [Node],
    pub control_plane: &'a ControlPlane,
}

/// Never rolls a workload forward: it only sees whether the image that was set works, and takes it back if not.
pub fn image(
    id: SystemWorkload,
    seen: Rollout<'_>,
    run: &mut Run,
    journal: &mut Journal,
    now: Timestamp,
) -> CleanupStep {
    let mut open = journal.entries_mut().iter_mut().filter(|entry| entry.is_open());
    let Some(entry) = open.rfind(|entry| entry.change.resource() == Resource::Workload(id)) else {
        return CleanupStep::Finish(Vec::new());
    };
    // A run that has waited for its own rollout until the deadline does not wait again.
    if entry.run == run.root.execution && entry.is_overdue(now) {
        return CleanupStep::Leave(None);
    }
    let is_undoing = matches!(entry.activity(), Some(Activity::RolloutUndo { .. }));
    let (change, live) = match (entry.change.clone(), seen.live) {
        (Change::Workload(change), Some(live))
            if live.image == change.to || (is_undoing && live.image == change.from) =>
        {
            (change, live)
        }
        _ => {
            entry.set(Progress::Dropped, now);
            return CleanupStep::Finish(Vec::new());
        }
    };
    let may_change = seen.control_plane.is_unchanged_since(entry.began_at) || seen.control_plane.is_settled(run, now);
    match workload::advance(entry, &change, Some(&live), &IgnoredNodes::down(seen.nodes, now), now) {
        Some(images) if may_change => CleanupStep::Continue(vec![Call::SetImages(Box::new(live), images)]),
        Some(_) => CleanupStep::Continue(vec![Call::AskApiServers]),
        None if entry.is_open() => CleanupStep::Continue(Vec::new()),
        None => {
            run.say(workload::describe(entry));
            // A run's own entries reach its result by themselves.
            if entry.progress == Progress::Failed && entry.run != run.root.execution {
                run.stop(Outcome::Failed, entry.findings.clone());
            }
            CleanupStep::Finish(Vec::new())
        }
    }
}
