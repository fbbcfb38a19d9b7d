//! Whether the extra nodes that EKS launches for a roll fit the subnets and the vCPU quotas.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
};

use super::Facts;
use crate::{
    base::{Code, Finding, GroupName, NOTHING_TO_DO, SubnetId, text::counted},
    cluster::{Nodegroup, QuotaCode, Snapshot, Subnet, UpdateStrategy},
    state::Ahead,
};

/// Something that rolling groups draw on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Pool<'a> {
    Addresses(&'a SubnetId),
    Vcpus(QuotaCode),
}

struct Demand<'a> {
    group: &'a GroupName,
    nodes: usize,
    amount: usize,
}

fn rolling<'a>(snapshot: &'a Snapshot, ahead: Ahead<'a>) -> impl Iterator<Item = &'a Nodegroup> {
    snapshot.groups.iter().filter(move |group| group.desired_size > 0 && ahead.roll_of(&group.name).is_some())
}

/// The quota that the group's smallest node counts against, and that node's vCPUs.
fn smallest_node(snapshot: &Snapshot, group: &Nodegroup) -> Option<(usize, QuotaCode)> {
    let machines = snapshot.nodes_of(&group.name).map(|node| &node.machine);
    machines.filter_map(|it| Some((it.vcpus?, QuotaCode::of(it.instance_type.as_ref()?, group.capacity_type)?))).min()
}

pub fn quotas_to_read(snapshot: &Snapshot, ahead: Ahead<'_>) -> BTreeSet<QuotaCode> {
    rolling(snapshot, ahead).filter_map(|group| Some(smallest_node(snapshot, group)?.1)).collect()
}

/// How many groups may roll at once, and what does not fit even one at a time.
pub(super) fn check(facts: Facts<'_>, ahead: Ahead<'_>) -> (usize, Vec<Finding>) {
    let mut pools: BTreeMap<(Pool<'_>, usize), Vec<Demand<'_>>> = BTreeMap::new();
    for (pool, demand) in rolling(facts.snapshot, ahead).flat_map(|group| demands(facts, group)) {
        pools.entry(pool).or_default().push(demand);
    }
    let (mut findings, mut tightest) = (Vec::new(), (facts.request.max_concurrent_groups, None));
    for (&(pool, free), demands) in &mut pools {
        demands.sort_by_key(|demand| Reverse(demand.amount));
        findings.extend(demands.iter().filter(|it| it.amount > free).map(|demand| pool.shortage(free, demand)));
        // Any of them may meet, so the hungriest decide.
        let sums = demands.iter().scan(0, |sum, demand| Some(*sum + demand.amount).inspect(|it| *sum = *it));
        let fitting = sums.take_while(|sum| *sum <= free).count().max(1);
        if fitting < demands.len().min(tightest.0) {
            tightest = (fitting, Some((pool, free)));
        }
    }
    let (concurrency, limit) = tightest;
    findings.extend(limit.map(|(pool, free)| {
        let message = format!("At most {} will roll at once: {}.", counted(concurrency, "group"), pool.describe(free));
        Code::ConcurrencyLowered.info("request.maxConcurrentGroups", message, NOTHING_TO_DO)
    }));
    (concurrency, findings)
}

/// What the group's roll takes from each pool, beside what is free there.
fn demands<'a>(
    Facts { snapshot, inspection, .. }: Facts<'a>,
    group: &'a Nodegroup,
) -> impl Iterator<Item = ((Pool<'a>, usize), Demand<'a>)> {
    let mut subnets: Vec<_> = inspection.subnets.iter().flatten().filter(|it| group.subnets.contains(&it.id)).collect();
    subnets.sort_by_key(|subnet| subnet.free);
    // Auto Scaling spreads nodes evenly over zones, and within one prefers the emptiest subnet.
    let zones: BTreeMap<_, &Subnet> = subnets.into_iter().map(|subnet| (&subnet.zone, subnet)).collect();
    let (nodes, moving_pods) = match group.strategy {
        UpdateStrategy::LaunchFirst => {
            let pods = inspection.summary.addresses.get(&group.name).copied().unwrap_or(0);
            let at_least = if group.self_managed.is_some() { 1 } else { 2 * zones.len() };
            (group.max_unavailable.max(at_least), pods.div_ceil(group.batches().max(1)))
        }
        UpdateStrategy::TerminateFirst => (usize::from(group.ami_type.is_custom()), 0),
    };
    let demand = move |amount| Demand { group: &group.name, nodes, amount };

    // The CNI's warm pool takes more, but only what must fail is a reason to block.
    let in_each_zone = (nodes + moving_pods).div_ceil(zones.len().max(1));
    let addresses = zones.into_values().filter(|subnet| subnet.cidr.is_some());
    let vcpus = smallest_node(snapshot, group).and_then(|(vcpus, code)| {
        let quota = inspection.quotas.get(&code)?;
        Some(((Pool::Vcpus(code), quota.limit.saturating_sub(quota.used)), demand(nodes * vcpus)))
    });
    addresses.map(move |it| ((Pool::Addresses(&it.id), it.free), demand(in_each_zone))).chain(vcpus)
}

impl Pool<'_> {
    fn describe(self, free: usize) -> String {
        match self {
            Self::Addresses(subnet) => format!("{subnet} has room for {free} more addresses"),
            Self::Vcpus(code) => format!("the EC2 quota {} has room for {free} more vCPUs", code.as_str()),
        }
    }

    fn shortage(self, free: usize, Demand { group, nodes, amount }: &Demand<'_>) -> Finding {
        let (code, remedy) = match self {
            Self::Addresses(_) => (Code::SurgeExceedsAddresses, "Free some addresses"),
            Self::Vcpus(_) => (Code::SurgeExceedsQuota, "Raise the quota"),
        };
        let (nodes, room) = (counted(*nodes, "extra node"), self.describe(free));
        let message = format!("The roll of nodegroup/{group} launches up to {nodes} and needs {amount}, but {room}.");
        code.blocker(
            format!("nodegroup/{group}"),
            message,
            format!("{remedy}, or give the group the update strategy MINIMAL."),
        )
    }
}
