//! Everything temporary that runs have made, each written down before it is made.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Entry;
use crate::{
    base::{ChangeSetName, ExecutionArn, GroupName, LogicalId, NodeClassName, StackId},
    change::{Change, PinChange},
    cloudformation::{Stack, TemplateOverride},
    cluster::{Pool, SystemWorkload},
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

/// What a cleanup is about. They are carried out in this order.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum CleanupId {
    Image(SystemWorkload),
    Canaries,
    ChangeSet(ChangeSetName),
    Template(StackId),
    Group(GroupName),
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
            Self::RestoreImage { workload } => CleanupId::Image(*workload),
            Self::RestorePin { pin } => CleanupId::Pin(pin.class.clone()),
            Self::ReleaseNodes { pool } => CleanupId::Hold(pool.clone()),
        }
    }

    pub fn until(&self) -> Until {
        match self {
            Self::TerminateCanaries { .. } | Self::DeleteChangeSet { .. } => Until::ChangeEnds,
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
