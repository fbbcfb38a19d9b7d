//! A plan: every change of a run, with its version pinned.

mod ahead;
mod hash;
mod ownership;
mod pace;
mod pools;

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

pub use self::{
    ahead::Ahead,
    ownership::{Ownership, Part, UpdateVia},
    pace::Dates,
};
pub(crate) use self::{
    pace::Pace,
    pools::{DeployedPin, PoolPlan, UnforeseenRoll},
};
use super::{Slot, Stage};
use crate::{
    base::{Class, Code, Direction, Error, Finding, GroupName, Minor, NOTHING_TO_DO, Permission},
    change::Change,
    cloudformation::Owner,
    cluster::{Baseline, Pool, Resource, Versions},
    request::{Controls, Hook, HookPoint},
};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Plan {
    pub from: Minor,
    pub target: Minor,
    #[serde(default)]
    pub direction: Direction,
    /// Whether it is a rollback that leaves the control plane.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) is_nodes_only: bool,
    /// Whether EKS must be told to roll back in spite of insights, all of which the request has waived.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub overrides_insights: bool,
    pub legs: Vec<Leg>,
    pub findings: Vec<Finding>,
    /// The blockers among them whose waivers can expire, for the checks to judge again.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) waived: Vec<Waived>,
    /// The pools whose nodes their owner holds at an old version on purpose.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub(crate) held_pools: BTreeSet<Pool>,
    /// `None` if the cluster has no NodePools.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) pools: Option<PoolPlan>,
    pub baseline: Baseline,
    /// What stacks own, of all that the plan changes.
    pub owners: Vec<Ownership>,
    /// What those stacks read as the operator role. It is checked once, as the plan is made.
    #[serde(skip)]
    pub(crate) stack_reads: BTreeSet<Permission>,
    pub(crate) max_concurrent_groups: usize,
    pub(crate) first_group_alone: bool,
    /// Sets of groups whose pods share a disruption budget, and which therefore roll one after another.
    #[serde(default, rename = "rivals", skip_serializing_if = "BTreeSet::is_empty")]
    pub(crate) groups_sharing_pdbs: BTreeSet<BTreeSet<GroupName>>,
    /// The request's and the policy's, as of the latest checks.
    #[serde(default, skip_serializing_if = "Controls::are_none")]
    pub controls: Controls,
    /// `None` if some change fits no window.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub dates: Option<Dates>,
}

/// A blocker as it was found, and as the plan shows it under its waiver.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Waived {
    pub(crate) found: Finding,
    pub(crate) shown: Finding,
}

/// The work at one Kubernetes version: the control plane's move to it, then add-ons, then node groups.
///
/// A leg at the cluster's own version has no control-plane change. In it, whatever lags catches up, or is
/// patched for a target of `current`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Leg {
    pub version: Minor,
    pub changes: Vec<Change>,
}

impl Plan {
    pub fn changes(&self) -> impl DoubleEndedIterator<Item = &Change> {
        self.legs.iter().flat_map(|leg| &leg.changes)
    }

    /// Those whose versions it changes.
    pub fn resources(&self) -> BTreeSet<Resource> {
        let versioned = self.changes().filter(|change| !matches!(change, Change::Move(_) | Change::Canary(_)));
        versioned.map(Change::resource).collect()
    }

    pub(crate) fn share_a_pdb(&self, one: &GroupName, other: &GroupName) -> bool {
        self.groups_sharing_pdbs.iter().any(|groups| groups.contains(one) && groups.contains(other))
    }

    /// Says why the nodes roll on every hop although the request asked for fewer rolls.
    pub fn note_catch_up(&mut self, why: &str) {
        let message = format!("Node groups roll on every hop despite `nodeRolls: fewest`, because {why}.");
        self.findings.push(Code::NodesLevelled.info("request.nodeRolls", message, NOTHING_TO_DO));
    }

    /// This plan up to `leg`, and `rest` from there on. What is done keeps its slots.
    #[must_use]
    pub fn continued_by(mut self, leg: usize, rest: Self) -> Self {
        self.legs.truncate(leg);
        self.legs.extend(rest.legs);
        self.owners.retain(|old| rest.owners.iter().all(|new| (&new.resource, new.part) != (&old.resource, old.part)));
        self.owners.extend(rest.owners);
        (self.stack_reads, self.held_pools, self.pools) = (rest.stack_reads, rest.held_pools, rest.pools);
        self.dates = None;
        self.merge_findings(rest.findings);
        self
    }

    /// Adds `findings`, each in place of what was said before under its code about its resource.
    pub(crate) fn merge_findings(&mut self, findings: Vec<Finding>) {
        let renewed: BTreeSet<_> = findings.iter().map(|new| (new.code, new.resource.clone())).collect();
        self.findings.retain(|old| !renewed.contains(&(old.code, old.resource.clone())));
        self.findings.extend(findings);
    }

    /// The `targetVersion` that resumes it. A rollback of nodes alone is known by its `current`, which must stay.
    pub fn pinned_target(&self) -> Option<Minor> {
        (!self.is_nodes_only).then_some(self.target)
    }

    pub fn has_pools(&self) -> bool {
        self.pools.is_some()
    }

    pub fn is_blocked(&self) -> bool {
        self.findings.iter().any(Finding::is_blocker)
    }

    pub fn version_of(&self, leg: usize) -> Result<Minor, Error> {
        let version = self.legs.get(leg).map(|leg| leg.version);
        version.ok_or_else(|| Class::Unexpected.error(format!("the plan has no leg {leg}")))
    }

    /// Whether hooks and a bake go with this leg. They do not with one in which only add-ons catch up before the first hop.
    pub(crate) fn is_tested(&self, leg: &Leg) -> bool {
        let rolls_nodes = leg.changes.iter().any(Change::rolls_nodes);
        rolls_nodes || (!leg.changes.is_empty() && (leg.version > self.from || leg.version == self.target))
    }

    /// What the cluster would run after it, given what it runs now.
    pub fn versions_after(&self, mut versions: Versions) -> Versions {
        for change in self.changes() {
            let Some(mut after) = change.version_after() else { continue };
            let key = change.version_key();
            if change.group().is_some_and(|group| !group.strategy.uses_launch_template()) {
                after.launch_template_version = versions.0.get(&key).and_then(|it| it.launch_template_version);
            }
            versions.set(&key, after);
        }
        versions
    }

    /// The hooks that this leg calls.
    pub(crate) fn hooks_of<'a>(&'a self, leg: &'a Leg) -> impl Iterator<Item = &'a Hook> {
        self.controls.hooks.iter().filter(|hook| {
            self.is_tested(leg)
                && match hook.at {
                    HookPoint::BeforeHop | HookPoint::AfterControlPlane => {
                        leg.changes.iter().any(|change| change.resource() == Resource::ControlPlane)
                    }
                    HookPoint::AfterFirstGroup => leg.changes.iter().any(Change::rolls_nodes),
                    HookPoint::AfterNodes => true,
                }
        })
    }

    /// Whether the change in `slot` is where the plan leaves its resource.
    pub(crate) fn is_last_for_its_resource(&self, Slot { leg, index }: Slot) -> bool {
        let mut onwards = self.legs.iter().skip(leg).flat_map(|leg| &leg.changes).skip(index).map(Change::resource);
        onwards.next().is_some_and(|resource| onwards.all(|later| later != resource))
    }

    /// The changes that one stage of one leg makes.
    pub fn stage(&self, leg: usize, stage: Stage) -> impl Iterator<Item = (Slot, &Change)> {
        let changes = self.legs.get(leg).into_iter().flat_map(|leg| &leg.changes).enumerate();
        changes.map(move |(index, change)| (Slot { leg, index }, change)).filter(move |(_, change)| match change {
            Change::ControlPlane { .. } => stage == Stage::ControlPlane,
            Change::Addon(_) | Change::Workload(_) => stage == Stage::Addons,
            Change::Nodegroup(_) | Change::Pool(_) | Change::Move(_) | Change::Canary(_) => stage == Stage::Nodes,
        })
    }

    /// The stack that this part of the resource changes through, if it does.
    pub fn stack_of(&self, resource: &Resource, part: Part) -> Option<&Owner> {
        let found =
            self.owners.iter().find(|it| it.resource == *resource && it.part == part && it.way == UpdateVia::Stack);
        found.map(|ownership| &ownership.owner)
    }

    /// A stack takes one update at a time.
    pub(crate) fn share_a_stack(&self, one: &Resource, other: &Resource) -> bool {
        let roots = |resource| {
            [Part::Itself, Part::LaunchTemplate].map(|part| self.stack_of(resource, part).map(|it| &it.root))
        };
        roots(one).iter().any(|root| root.is_some() && roots(other).contains(root))
    }
}
