//! Everything temporary that runs have made, each written down before it is made.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Entry;
use crate::{
    base::{ChangeSetName, ExecutionArn, GroupName, LogicalId, NodeClassName, StackId},
    change::{Change, GroupMove, MoveEnd, PinChange},
    cloudformation::{Stack, TemplateOverride},
    cluster::{MaxUnavailable, Nodegroup, Pool, Snapshot, SystemWorkload, UpdateConfig},
    rollout::rolling_update::RollingUpdate,
};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Cleanups(Vec<Cleanup>);

/// It may stand for something that never came to be, since it is written first.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cleanup {
    /// The run that first needed it. Format 1 did not say.
    pub owner: Option<ExecutionArn>,
    pub undo: Undo,
    /// Why the latest attempt did not finish it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub setback: Option<String>,
}

/// A kind that this release does not know fails to load, so it cannot be lost by saving.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "camelCase")]
pub enum Undo {
    /// EC2 lists canaries by cluster, so one cleanup stands for those of all these groups.
    TerminateCanaries {
        groups: BTreeSet<GroupName>,
    },
    DeleteChangeSet {
        stack: StackId,
        name: ChangeSetName,
    },
    /// One stack update reverts all of a template's overrides.
    RevertTemplate {
        stack: StackId,
        overrides: Vec<TemplateOverride>,
    },
    /// Gives a self-managed group its own sizes, processes and nodes back.
    RestoreGroup {
        group: GroupName,
        roll: RollingUpdate,
    },
    /// Gives a managed group its own `maxUnavailable` back.
    RestoreWidth {
        group: GroupName,
        width: WidthOverride,
    },
    /// Takes a move's cordons, and its other marks, off the nodes of both groups.
    UnmarkNodes {
        from: MoveEnd,
        into: MoveEnd,
        /// The old group's processes that the move has suspended.
        paused: BTreeSet<String>,
    },
    /// Sees the workload's open rollout to its end, and puts the prior image back if that fails.
    RestoreImage {
        workload: SystemWorkload,
    },
    /// Puts a node class's pin back unless a node has proven the new one, since every new node gets its image.
    RestorePin {
        pin: PinChange,
    },
    /// Takes the hold of any run off the pool's nodes.
    ReleaseNodes {
        pool: Pool,
    },
}

/// A `maxUnavailable` that a group has for the length of its roll.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct WidthOverride {
    pub own: MaxUnavailable,
    pub ours: usize,
    pub state: WidthState,
    /// When `state` last changed. A read soon after may not show it.
    pub since: Timestamp,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum WidthState {
    Asked,
    Applied,
    /// EKS has been asked for the group's own again.
    Returning,
}

impl WidthOverride {
    /// What to send to take it back. `None` if the group has someone else's width, or its own.
    pub fn undo(&self, live: &Nodegroup) -> Option<UpdateConfig> {
        let is_ours = live.update_config.max_unavailable == MaxUnavailable::Nodes(self.ours);
        (is_ours && self.own != MaxUnavailable::Nodes(self.ours))
            .then_some(UpdateConfig { max_unavailable: self.own, ..live.update_config })
    }
}

/// What a cleanup is about. They are carried out in this order.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum CleanupId {
    Image(SystemWorkload),
    Canaries,
    ChangeSet(ChangeSetName),
    Template(StackId),
    Move(GroupName),
    Group(GroupName),
    Width(GroupName),
    Pin(NodeClassName),
    Hold(Pool),
}

/// How long something temporary is of use.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Until {
    /// A later run has no use for it, and removes it before planning.
    ChangeEnds,
    /// A later run can carry on with it.
    RunEnds,
    /// It protects the cluster from what a run has stopped in the middle of, so it outlasts that run.
    Resumed,
}

impl Undo {
    pub fn id(&self) -> CleanupId {
        match self {
            Self::TerminateCanaries { .. } => CleanupId::Canaries,
            Self::DeleteChangeSet { name, .. } => CleanupId::ChangeSet(name.clone()),
            Self::RevertTemplate { stack, .. } => CleanupId::Template(stack.clone()),
            Self::RestoreGroup { group, .. } => CleanupId::Group(group.clone()),
            Self::RestoreWidth { group, .. } => CleanupId::Width(group.clone()),
            Self::UnmarkNodes { from, .. } => CleanupId::Move(from.name.clone()),
            Self::RestoreImage { workload } => CleanupId::Image(*workload),
            Self::RestorePin { pin } => CleanupId::Pin(pin.class.clone()),
            Self::ReleaseNodes { pool } => CleanupId::Hold(pool.clone()),
        }
    }

    pub fn until(&self) -> Until {
        match self {
            Self::TerminateCanaries { .. }
            | Self::DeleteChangeSet { .. }
            | Self::RestoreWidth { .. }
            | Self::UnmarkNodes { .. } => Until::ChangeEnds,
            Self::RevertTemplate { .. }
            | Self::RestoreGroup { .. }
            | Self::RestoreImage { .. }
            | Self::RestorePin { .. } => Until::RunEnds,
            Self::ReleaseNodes { .. } => Until::Resumed,
        }
    }
}

impl FromIterator<Undo> for Cleanups {
    fn from_iter<I: IntoIterator<Item = Undo>>(all: I) -> Self {
        Self(all.into_iter().map(|undo| Cleanup { owner: None, undo, setback: None }).collect())
    }
}

impl Cleanups {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = &Cleanup> {
        self.0.iter()
    }

    pub fn get(&self, id: &CleanupId) -> Option<&Cleanup> {
        self.0.iter().find(|it| it.undo.id() == *id)
    }

    pub(crate) fn get_mut(&mut self, id: &CleanupId) -> Option<&mut Cleanup> {
        self.0.iter_mut().find(|it| it.undo.id() == *id)
    }

    /// Adds `undo`, or puts it in the place of the one about the same thing.
    pub fn record(&mut self, owner: &ExecutionArn, undo: Undo) {
        match self.get_mut(&undo.id()) {
            Some(cleanup) => cleanup.undo = undo,
            None => self.0.push(Cleanup { owner: Some(owner.clone()), undo, setback: None }),
        }
    }

    pub fn forget(&mut self, id: &CleanupId) {
        self.0.retain(|it| it.undo.id() != *id);
    }

    /// The processes that a move has suspended in its old group.
    pub fn paused_by_move(&self, from: &GroupName) -> BTreeSet<String> {
        match self.get(&CleanupId::Move(from.clone())).map(|it| &it.undo) {
            Some(Undo::UnmarkNodes { paused, .. }) => paused.clone(),
            _ => BTreeSet::new(),
        }
    }

    pub fn record_move(&mut self, owner: &ExecutionArn, GroupMove { from, into, .. }: &GroupMove, pausing: &[String]) {
        let mut paused = self.paused_by_move(&from.name);
        paused.extend(pausing.iter().cloned());
        self.record(owner, Undo::UnmarkNodes { from: from.clone(), into: into.clone(), paused });
    }

    pub fn record_canary(&mut self, owner: &ExecutionArn, group: &GroupName) {
        let mut groups = BTreeSet::from([group.clone()]);
        if let Some(Cleanup { undo: Undo::TerminateCanaries { groups: earlier }, .. }) = self.get(&CleanupId::Canaries)
        {
            groups.extend(earlier.clone());
        }
        self.record(owner, Undo::TerminateCanaries { groups });
    }

    /// Keeps a workload's image on record for as long as its rollout is open.
    pub fn track_rollout(&mut self, entry: &Entry) {
        let Change::Workload(change) = &entry.change else { return };
        if entry.is_open() {
            self.record(&entry.run, Undo::RestoreImage { workload: change.workload });
        } else {
            self.forget(&CleanupId::Image(change.workload));
        }
    }

    /// If the class is on an unproven pin already, what goes back is still the one before that.
    pub(crate) fn record_pin(&mut self, owner: &ExecutionArn, pin: &PinChange) {
        let from = match self.get(&CleanupId::Pin(pin.class.clone())) {
            Some(Cleanup { undo: Undo::RestorePin { pin: earlier }, .. }) => &earlier.from,
            _ => &pin.from,
        };
        self.record(owner, Undo::RestorePin { pin: PinChange { from: from.clone(), ..pin.clone() } });
    }

    /// Whether any node may be held.
    pub(crate) fn has_holds(&self) -> bool {
        self.0.iter().any(|it| matches!(it.undo, Undo::ReleaseNodes { .. }))
    }

    /// Of every stack.
    pub fn overrides(&self) -> Vec<TemplateOverride> {
        let mut all = Vec::new();
        for cleanup in &self.0 {
            if let Undo::RevertTemplate { overrides, .. } = &cleanup.undo {
                all.extend(overrides.clone());
            }
        }
        all
    }

    /// Adds what a stack update will override. The earlier ones stay on record too, since it may never happen.
    pub fn record_overrides(&mut self, owner: &ExecutionArn, stack: &StackId, coming: &[TemplateOverride]) {
        let mut overrides = self.overrides();
        overrides.retain(|it| it.stack == *stack && !coming.contains(it));
        overrides.extend_from_slice(coming);
        if !overrides.is_empty() {
            self.record(owner, Undo::RevertTemplate { stack: stack.clone(), overrides });
        }
    }

    /// Forgets the stack's overrides that are not, or no longer, in its template.
    pub fn reconcile(&mut self, stack: &Stack) {
        self.retain_overrides(|it| it.stack != stack.id || it.is_in(stack) != Ok(false));
    }

    /// Forgets the override of this add-on's `ResolveConflicts`, which then stays in its template for good.
    pub(crate) fn keep_conflict_mode(&mut self, stack: &StackId, addon: &LogicalId) -> Option<TemplateOverride> {
        let kept = self.overrides().into_iter().find(|it| it.is_mode_of(stack, addon))?;
        self.retain_overrides(|it| *it != kept);
        Some(kept)
    }

    fn retain_overrides(&mut self, keep: impl Fn(&TemplateOverride) -> bool) {
        self.0.retain_mut(|cleanup| {
            let Undo::RevertTemplate { overrides, .. } = &mut cleanup.undo else { return true };
            overrides.retain(&keep);
            !overrides.is_empty()
        });
    }

    /// What a roll has changed in this self-managed group, if one has.
    pub fn roll(&self, group: &GroupName) -> Option<&RollingUpdate> {
        match &self.get(&CleanupId::Group(group.clone()))?.undo {
            Undo::RestoreGroup { roll, .. } => Some(roll),
            _ => None,
        }
    }

    pub fn width(&self, group: &GroupName) -> Option<&WidthOverride> {
        match &self.get(&CleanupId::Width(group.clone()))?.undo {
            Undo::RestoreWidth { width, .. } => Some(width),
            _ => None,
        }
    }

    pub fn set_width_state(&mut self, group: &GroupName, state: WidthState, now: Timestamp) {
        if let Some(Cleanup { undo: Undo::RestoreWidth { width, .. }, .. }) =
            self.get_mut(&CleanupId::Width(group.clone()))
        {
            (width.state, width.since) = (state, now);
        }
    }

    /// The owner's `maxUnavailable` of a group that has `live`.
    pub fn own_width(&self, group: &GroupName, live: MaxUnavailable) -> MaxUnavailable {
        match self.width(group) {
            Some(width) if live == MaxUnavailable::Nodes(width.ours) => width.own,
            _ => live,
        }
    }

    /// Has `snapshot` show the widths that the groups' owners gave them.
    pub fn take_out_of(&self, snapshot: &mut Snapshot) {
        for group in &mut snapshot.groups {
            group.update_config.max_unavailable = self.own_width(&group.name, group.update_config.max_unavailable);
        }
    }

    /// For whoever takes over the roll of `group`, or of every group.
    pub(crate) fn restart_rolls(&mut self, only: Option<&GroupName>, now: Timestamp) {
        for cleanup in &mut self.0 {
            if let Undo::RestoreGroup { group, roll } = &mut cleanup.undo
                && only.is_none_or(|name| name == group)
            {
                roll.restart(now);
            }
        }
    }
}
