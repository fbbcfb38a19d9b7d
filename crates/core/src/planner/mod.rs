//! The planner: from a snapshot, a request and what AWS offers, to every change with its version pinned.

mod addons;
mod custom;
mod draft;
mod image_filter;
mod moves;
mod nodegroups;
mod pins;
mod pool_options;
mod pools;
mod prepared;
mod proven;
pub mod rollback;
mod route;
mod sibling;
mod sources;
mod stack_updates;
#[cfg(test)]
mod tests;
pub mod workloads;

use std::collections::BTreeSet;

use jiff::Timestamp;

use self::draft::Draft;
pub(crate) use self::sources::StaleSources;
pub use self::{
    addons::reconfirm_addon,
    image_filter::ImageFilter,
    proven::cap_catalogues,
    route::{Route, unknown_cluster},
    sources::SourceUpdate,
    stack_updates::Stacks,
};
use crate::{
    base::{Direction, Finding, Minor},
    cluster::{AvailableVersions, Baseline, Node, Snapshot, Update},
    request::{NodeRolls, Request},
    rollout::agreement,
    state::{Journal, Plan},
};

/// Everything that a plan is made from.
#[derive(Clone, Copy)]
pub struct Inputs<'a> {
    pub request: &'a Request,
    pub route: Route,
    /// The request's, unless EKS or a stack needs more.
    pub node_rolls: NodeRolls,
    pub snapshot: &'a Snapshot,
    pub available: &'a AvailableVersions,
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

    pub(crate) fn empty_plan(self) -> Plan {
        let Self { request, route, snapshot, now, .. } = self;
        let skipped = snapshot.nodes.iter().filter(|node| request.skips_node(node)).filter_map(Node::owner_name);
        Plan {
            from: route.from,
            target: route.target,
            direction: Direction::Up,
            is_nodes_only: request.is_nodes_only(),
            overrides_insights: false,
            legs: Vec::new(),
            findings: Vec::new(),
            waived: Vec::new(),
            held_pools: BTreeSet::new(),
            pools: pools::options(self),
            baseline: Baseline::of(snapshot, now).skipping(skipped.collect()),
            owners: Vec::new(),
            stack_reads: BTreeSet::new(),
            max_concurrent_groups: request.max_concurrent_groups,
            first_group_alone: request.first_group_alone,
            groups_sharing_pdbs: BTreeSet::new(),
            controls: request.controls.clone(),
            dates: None,
        }
    }
}

/// Makes the plan, which is still to be [checked](crate::checks). `Err` means that the request asks for something that cannot be.
pub fn plan(inputs: Inputs<'_>) -> Result<Plan, Vec<Finding>> {
    let Inputs { request, route, now, .. } = inputs;
    if request.direction == Direction::Back {
        return Ok(rollback::plan(inputs));
    }
    let mut draft = Draft::new(route);
    // Neither the next hop nor reverting an override may start before the API servers agree.
    let has_work = route.target > route.from || !inputs.journal.cleanups.overrides().is_empty();
    if has_work && agreement::is_in_doubt(inputs.cluster_updates, now) {
        draft.visit(route.from);
    }
    // An earlier run may have made every change, and stopped short of its hooks or its bake.
    if inputs.journal.open_leg == Some(route.from) {
        draft.visit(route.from);
    }
    workloads::plan(inputs, &mut draft);
    addons::plan(inputs, &mut draft);
    nodegroups::plan(inputs, &mut draft);
    moves::plan(inputs, &mut draft);
    pools::plan(inputs, &mut draft);
    if inputs.node_rolls == NodeRolls::Fewest {
        nodegroups::check_fallback(inputs, &mut draft);
    }
    let mut plan = draft.finish(inputs.empty_plan())?;
    plan.findings.extend(proven::unproven(inputs, &plan));
    Ok(plan)
}
