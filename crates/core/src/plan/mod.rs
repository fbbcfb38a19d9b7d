//! The planner: from a snapshot, a request and what AWS offers, to every change with its version pinned.

mod addons;
mod ahead;
mod custom;
mod draft;
mod nodegroups;
mod ownership;
mod pools;
mod route;
mod sources;
mod stack_updates;
mod vetting;
pub mod workloads;

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use self::draft::Draft;
pub(crate) use self::{addons::minors_between, sources::StaleSources};
pub use self::{
    addons::reconfirm as reconfirm_addon,
    ahead::Ahead,
    ownership::{Ownership, Part, Way},
    route::{Route, may_name_empty_pool, unknown_cluster},
    sources::SourceUpdate,
    stack_updates::Stacks,
    vetting::Vetting,
};
use crate::{
    agreement,
    change::{Change, Resource},
    checks::Permission,
    control::Controls,
    error::{Class, Error},
    finding::{Code, Finding, NOTHING_TO_DO},
    health::Baseline,
    journal::Journal,
    live::{Snapshot, Update},
    names::GroupName,
    offers::Offers,
    request::{NodeRolls, Request},
    run::Stage,
    version::Minor,
};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Plan {
    pub from: Minor,
    pub target: Minor,
    #[serde(default)]
    pub direction: Direction,
    /// Whether EKS must be told to roll back in spite of insights, all of which the request has waived.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub overrides_insights: bool,
    pub legs: Vec<Leg>,
    pub findings: Vec<Finding>,
    pub baseline: Baseline,
    /// What stacks own, of all that the plan changes.
    pub owners: Vec<Ownership>,
    /// What those stacks read as the operator role. It is checked once, as the plan is made.
    #[serde(skip)]
    pub(crate) stack_reads: BTreeSet<Permission>,
    pub(crate) max_concurrent_groups: usize,
    pub(crate) first_group_alone: bool,
    /// Sets of groups whose pods share a disruption budget, and which therefore roll one after another.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub(crate) rivals: BTreeSet<BTreeSet<GroupName>>,
    /// The request's and the policy's, as of the latest checks.
    #[serde(default, skip_serializing_if = "Controls::are_none")]
    pub controls: Controls,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Direction {
    #[default]
    Up,
    /// A rollback.
    Back,
}

impl Direction {
    pub(crate) fn noun(self) -> &'static str {
        if self == Self::Up { "upgrade" } else { "rollback" }
    }

    /// Whether `version` has yet to reach `goal`.
    pub(crate) fn is_short(self, version: Minor, goal: Minor) -> bool {
        if self == Self::Up { version < goal } else { version > goal }
    }
}

/// The work at one Kubernetes version: the control plane's move to it, then add-ons, then node groups.
///
/// A leg at the cluster's own version has no control-plane change. It levels what lags, or serves `current`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Leg {
    pub version: Minor,
    pub changes: Vec<Change>,
}

/// A change's place in the plan.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Slot {
    leg: usize,
    index: usize,
}

/// Everything that a plan is made from.
#[derive(Clone, Copy)]
pub struct Inputs<'a> {
    pub request: &'a Request,
    pub route: Route,
    /// The request's, unless EKS or a stack needs more.
    pub node_rolls: NodeRolls,
    pub snapshot: &'a Snapshot,
    pub offers: &'a Offers,
    pub journal: &'a Journal,
    /// The control plane's updates, whoever started them.
    pub cluster_updates: &'a [Update],
    pub now: Timestamp,
}

impl Inputs<'_> {
    /// Whether nodes whose oldest kubelet is `kubelet` sit out the leg at `version`.
    fn nodes_may_wait(&self, kubelet: Minor, version: Minor) -> bool {
        self.node_rolls == NodeRolls::Fewest && version < self.route.target && kubelet.may_serve(version.next())
    }
}

/// Makes the plan, which is still to be [checked](crate::checks). `Err` means that the request asks for something that cannot be.
pub fn plan(inputs: Inputs<'_>) -> Result<Plan, Vec<Finding>> {
    let Inputs { request, route, now, .. } = inputs;
    if request.direction == Direction::Back {
        return Ok(crate::rollback::plan(inputs));
    }
    let mut draft = Draft::new(route);
    // Neither the next hop nor putting a lent flag back may start before the API servers agree.
    let has_work = route.target > route.from || !inputs.journal.debts.loans.is_empty();
    if has_work && agreement::is_in_doubt(inputs.cluster_updates, now) {
        draft.visit(route.from);
    }
    workloads::plan(inputs, &mut draft);
    addons::plan(inputs, &mut draft);
    nodegroups::plan(inputs, &mut draft);
    pools::plan(inputs, &mut draft);
    if inputs.node_rolls == NodeRolls::Fewest {
        nodegroups::check_fallback(inputs, &mut draft);
    }
    let (legs, findings) = draft.finish()?;
    Ok(Plan { legs, findings, ..Plan::empty(inputs) })
}

impl Plan {
    pub(crate) fn empty(Inputs { request, route, snapshot, now, .. }: Inputs<'_>) -> Self {
        Self {
            from: route.from,
            target: route.target,
            direction: Direction::Up,
            overrides_insights: false,
            legs: Vec::new(),
            findings: Vec::new(),
            baseline: Baseline::of(snapshot, now),
            owners: Vec::new(),
            stack_reads: BTreeSet::new(),
            max_concurrent_groups: request.max_concurrent_groups,
            first_group_alone: request.first_group_alone,
            rivals: BTreeSet::new(),
            controls: request.controls.clone(),
        }
    }

    pub fn changes(&self) -> impl DoubleEndedIterator<Item = &Change> {
        self.legs.iter().flat_map(|leg| &leg.changes)
    }

    pub fn resources(&self) -> BTreeSet<Resource> {
        self.changes().map(Change::resource).collect()
    }

    pub(crate) fn share_a_budget(&self, one: &GroupName, other: &GroupName) -> bool {
        self.rivals.iter().any(|groups| groups.contains(one) && groups.contains(other))
    }

    /// Says why the nodes roll on every hop although the request asked for fewer rolls.
    pub fn note_levelling(&mut self, why: &str) {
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
        self.stack_reads = rest.stack_reads;
        self.merge_findings(rest.findings);
        self
    }

    /// Adds `findings`, each in place of what was said before under its code about its resource.
    pub(crate) fn merge_findings(&mut self, findings: Vec<Finding>) {
        let renewed: BTreeSet<_> = findings.iter().map(|new| (new.code, new.resource.clone())).collect();
        self.findings.retain(|old| !renewed.contains(&(old.code, old.resource.clone())));
        self.findings.extend(findings);
    }

    pub fn is_blocked(&self) -> bool {
        self.findings.iter().any(Finding::is_blocker)
    }

    pub fn version_of(&self, leg: usize) -> Result<Minor, Error> {
        let version = self.legs.get(leg).map(|leg| leg.version);
        version.ok_or_else(|| Class::Unexpected.error(format!("the plan has no leg {leg}")))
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
            Change::Nodegroup(_) | Change::Pool(_) => stage == Stage::Nodes,
        })
    }
}

#[cfg(test)]
mod tests;
