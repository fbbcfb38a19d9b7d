//! A plan while it is being made.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
};

use super::Route;
use crate::{
    base::{AddonVersion, Code, Finding, Minor},
    change::Change,
    cluster::{Pool, Resource},
    state::{Leg, Plan, PoolPlan},
};

pub(super) struct Draft {
    legs: BTreeMap<Minor, Vec<Change>>,
    findings: Vec<Finding>,
    mistakes: Vec<Finding>,
    held_pools: BTreeSet<Pool>,
    /// Only what planning adds to the request's own options.
    pub(super) pools: PoolPlan,
}

impl Draft {
    pub(super) fn new(route: Route) -> Self {
        let hop = |(from, to)| (to, vec![Change::ControlPlane { from, to }]);
        let legs = route.versions().zip(route.versions().skip(1)).map(hop).collect();
        Self {
            legs,
            findings: Vec::new(),
            mistakes: Vec::new(),
            held_pools: BTreeSet::new(),
            pools: PoolPlan::default(),
        }
    }

    /// Gives `version` a leg, which verifies the API servers even if it changes nothing.
    pub(super) fn visit(&mut self, version: Minor) -> &mut Vec<Change> {
        self.legs.entry(version).or_default()
    }

    pub(super) fn add(&mut self, version: Minor, change: Change) {
        self.visit(version).push(change);
    }

    pub(super) fn note(&mut self, finding: Finding) {
        if !self.findings.contains(&finding) {
            self.findings.push(finding);
        }
    }

    /// Leaves the pool's nodes where their owner holds them.
    pub(super) fn hold(&mut self, pool: &Pool, oldest: Minor, why: &str, remedy: &str) {
        let message = format!("Nodes of {pool} stay on their image of {oldest}, because {why}.");
        self.note(Code::PoolHeld.warning(pool, message, remedy));
        self.held_pools.insert(pool.clone());
    }

    /// Keeps the run from holding or awaiting a pool that looks as if it would drift, and will not.
    pub(super) fn leave_alone(&mut self, pool: &Pool) {
        self.pools.drift.insert(pool.name(), None);
    }

    pub(super) fn blockers(&self) -> impl Iterator<Item = &Finding> {
        self.findings.iter().filter(|finding| finding.is_blocker())
    }

    /// Records a mistake in the request, which makes it invalid.
    pub(super) fn reject(&mut self, finding: Finding) {
        self.mistakes.push(finding);
    }

    pub(super) fn changes(&self, resource: &Resource) -> bool {
        self.legs.values().flatten().any(|change| change.resource() == *resource)
    }

    /// Where the changes before the leg at `version` leave an add-on or a workload, if any moves it.
    pub(super) fn version_before(&self, resource: &Resource, version: Minor) -> Option<&AddonVersion> {
        let earlier = self.legs.range(..version).flat_map(|(_, changes)| changes);
        earlier.rev().find(|change| change.resource() == *resource)?.addon_version()
    }

    /// Fills in `empty`, unless the request has mistakes.
    pub(super) fn finish(self, empty: Plan) -> Result<Plan, Vec<Finding>> {
        if !self.mistakes.is_empty() {
            return Err(self.mistakes);
        }
        let leg = |(version, mut changes): (Minor, Vec<Change>)| {
            // The longest roll starts first, so that short ones fill in beside it.
            changes.sort_by_key(|change| match change {
                Change::ControlPlane { .. } => (0, Reverse(0)),
                Change::Nodegroup(group) => (3, Reverse(group.batches)),
                Change::Canary(_) => (3, Reverse(usize::MAX)),
                Change::Move(_) => (4, Reverse(usize::MAX)),
                Change::Pool(pool) => (4, Reverse(pool.nodes)),
                _ => (if change.is_kube_proxy() { 1 } else { 2 }, Reverse(0)),
            });
            Leg { version, changes }
        };
        let pools = empty.pools.clone().map(|mut options| {
            options.drift.extend(self.pools.drift);
            PoolPlan { stale: self.pools.stale, deployed_pins: self.pools.deployed_pins, ..options }
        });
        Ok(Plan {
            pools,
            legs: self.legs.into_iter().map(leg).collect(),
            findings: self.findings,
            held_pools: self.held_pools,
            ..empty
        })
    }
}
