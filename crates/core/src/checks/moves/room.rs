//! How far a group must grow to take another's workloads, and whether it can.

use std::collections::BTreeMap;

use super::Move;
use crate::{
    base::{Code, Finding, GroupName, text::counted},
    checks::{
        Facts,
        capacity::{Pool, subnet_of_each_zone},
    },
    cluster::{Hardware, QuotaCode},
    state::Plan,
};

/// A group that workloads move into, as the moves so far leave it.
#[derive(Clone, Copy)]
struct Destination {
    size: usize,
    /// Those of its nodes that have pods, or will.
    busy: usize,
}

impl Destination {
    fn of(it: Move<'_>) -> Self {
        let size = it.into.desired_size;
        Self { size, busy: it.facts.inspection.summary.occupied.nodes_in(&it.into.name).min(size) }
    }
}

/// Sizes each move from `leg` on: node for node as far as the group's maximum allows, and more if its nodes are smaller.
pub(in crate::checks) fn size(plan: &mut Plan, leg: usize, facts: Facts<'_>) {
    let mut destinations: BTreeMap<GroupName, Destination> = BTreeMap::new();
    for change in plan.moves_from(leg) {
        let planned = change.clone();
        let Some(it) = Move::of(facts, &planned) else { continue };
        let before = *destinations.entry(it.into.name.clone()).or_insert_with(|| Destination::of(it));
        let wanted =
            if change.is_resumed { change.grows_to } else { before.busy + it.from.desired_size.max(it.least()) };
        change.from.nodes = it.from.desired_size;
        change.grows_to = wanted.max(change.restores_min.unwrap_or(0)).min(it.into.max_size).max(before.size);
        change.joins_others |= !change.is_resumed && before.busy > 0;
        destinations
            .insert(it.into.name.clone(), Destination { size: change.grows_to, busy: wanted.min(change.grows_to) });
    }
}

/// The old nodes stay until the new ones have all the pods, so both must fit at once.
pub(super) fn check(moves: &[Move<'_>]) -> Vec<Finding> {
    let (mut destinations, mut findings) = (BTreeMap::new(), Vec::new());
    for &it in moves {
        let before = destinations.entry(&it.into.name).or_insert_with(|| Destination::of(it));
        let needed = if it.change.is_resumed { 0 } else { before.busy + it.least() };
        findings.extend((needed > it.into.max_size).then(|| it.too_small(needed)));
        findings.extend(it.shortages(it.change.grows_to.saturating_sub(before.size)));
        *before = Destination { size: it.change.grows_to, busy: needed };
    }
    findings
}

impl Move<'_> {
    /// The fewest new nodes that have the old ones' vCPUs and memory, and a zone for each volume.
    fn least(self) -> usize {
        let (old, new) = (self.hardware(self.from), self.hardware(self.into));
        let by = |amount: fn(&Hardware) -> usize| {
            let (largest, smallest) = (old.iter().map(|it| amount(it)).max()?, new.iter().map(|it| amount(it)).min()?);
            Some((self.from.desired_size * largest).div_ceil(smallest.max(1)))
        };
        let by_capacity = by(|it| it.vcpus).max(by(|it| it.memory_mib)).unwrap_or(self.from.desired_size);
        let inspection = self.facts.inspection;
        let has_volume = inspection.summary.workloads.iter().any(|(id, workload)| {
            let claims = workload.placements.get(&self.from.name).map_or(&[][..], |it| &it.claims);
            inspection.volumes.iter().any(|it| it.namespace == id.namespace && claims.contains(&it.claim))
        });
        by_capacity.max(if has_volume { self.zones().len() } else { 1 })
    }

    fn too_small(self, needed: usize) -> Finding {
        let (from, into) = (&self.from.name, &self.into.name);
        let message = format!(
            "nodegroup/{into} needs {} to take the workloads of nodegroup/{from}, and its maximum size is {}.",
            counted(needed, "node"),
            self.into.max_size
        );
        Code::MoveHasNoRoom.blocker(
            format!("nodegroup/{from}"),
            message,
            "Raise that maximum. If fewer nodes will do, waive this.",
        )
    }

    fn shortages(self, nodes: usize) -> Vec<Finding> {
        let Self { facts, from, into, .. } = self;
        let subnets = subnet_of_each_zone(facts, into);
        // The old nodes' warm pools keep the addresses of the pods that leave them.
        let pods = facts.inspection.summary.addresses.get(&from.name).copied().unwrap_or(0);
        let in_each_zone = (nodes + pods).div_ceil(subnets.len().max(1));
        let addresses =
            subnets.iter().filter(|it| it.cidr.is_some()).map(|it| (Pool::Addresses(&it.id, it.free), in_each_zone));
        let vcpus = self.types(into).into_iter().filter_map(|name| {
            let pool = Pool::vcpus(facts, QuotaCode::of(&name, into.capacity_type)?)?;
            Some((pool, nodes * facts.inspection.hardware.get(&name)?.vcpus))
        });
        let finding = |(pool, amount): (Pool<'_>, usize)| {
            let (code, remedy) = pool.code_and_remedy();
            let message = format!(
                "The move of nodegroup/{} launches {} beside the old ones and needs {amount}, but {}.",
                from.name,
                counted(nodes, "node"),
                pool.describe()
            );
            code.blocker(format!("nodegroup/{}", from.name), message, format!("{remedy}."))
        };
        let demands = addresses.chain(vcpus.min_by_key(|(_, amount)| *amount));
        demands.filter(|(pool, amount)| *amount > pool.free()).map(finding).collect()
    }
}
