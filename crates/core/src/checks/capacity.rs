//! Whether the extra nodes that EKS launches for a roll fit the subnets and the vCPU quotas.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
};

use super::Facts;
use crate::{
    base::{Code, Finding, GroupName, InstanceType, NOTHING_TO_DO, SubnetId, text::counted},
    cluster::{Nodegroup, QuotaCode, Snapshot, Subnet},
    state::Ahead,
};

/// How many nodes of each group are replaced at once.
pub(super) type GroupWidths = BTreeMap<GroupName, usize>;

/// Something that new nodes draw on, with how much of it is free.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Pool<'a> {
    Addresses(&'a SubnetId, usize),
    Vcpus(QuotaCode, usize),
}

struct Demand<'a> {
    group: &'a GroupName,
    nodes: usize,
    amount: usize,
}

/// What each rolling group's demands follow from, whatever its width.
pub(super) struct Needs<'a>(Vec<Need<'a>>);

struct Need<'a> {
    group: &'a Nodegroup,
    subnets: Vec<&'a Subnet>,
    /// Its pods that have an address of their own.
    pods: usize,
    /// The quota that its nodes count against, and the vCPUs of one.
    vcpus: Option<(Pool<'a>, usize)>,
}

fn rolling<'a>(snapshot: &'a Snapshot, ahead: Ahead<'a>) -> impl Iterator<Item = &'a Nodegroup> {
    snapshot.groups.iter().filter(move |group| group.desired_size > 0 && ahead.roll_of(&group.name).is_some())
}

/// The quota that the group's smallest node counts against, and that node's vCPUs.
fn smallest_node(snapshot: &Snapshot, group: &Nodegroup) -> Option<(usize, QuotaCode)> {
    let machines = snapshot.nodes_of(&group.name).map(|node| &node.machine);
    machines.filter_map(|it| Some((it.vcpus?, QuotaCode::of(it.instance_type.as_ref()?, group.capacity_type)?))).min()
}

/// `types` are those of the groups that take part in a move.
pub fn quotas_to_read(snapshot: &Snapshot, ahead: Ahead<'_>, types: &BTreeSet<InstanceType>) -> BTreeSet<QuotaCode> {
    let growing = ahead.moves().filter_map(|change| snapshot.group(&change.into.name));
    let of_moves = growing.flat_map(|group| types.iter().filter_map(|name| QuotaCode::of(name, group.capacity_type)));
    rolling(snapshot, ahead).filter_map(|group| Some(smallest_node(snapshot, group)?.1)).chain(of_moves).collect()
}

/// Auto Scaling spreads nodes evenly over zones, and within one prefers the emptiest subnet.
pub(super) fn subnet_of_each_zone<'a>(Facts { inspection, .. }: Facts<'a>, group: &Nodegroup) -> Vec<&'a Subnet> {
    let mut subnets: Vec<_> = inspection.subnets.iter().flatten().filter(|it| group.subnets.contains(&it.id)).collect();
    subnets.sort_by_key(|subnet| subnet.free);
    BTreeMap::from_iter(subnets.into_iter().map(|subnet| (&subnet.zone, subnet))).into_values().collect()
}

impl<'a> Needs<'a> {
    pub(super) fn of(facts @ Facts { snapshot, inspection, .. }: Facts<'a>, ahead: Ahead<'a>) -> Self {
        let need = |group: &'a Nodegroup| Need {
            group,
            subnets: subnet_of_each_zone(facts, group),
            pods: inspection.summary.addresses.get(&group.name).copied().unwrap_or(0),
            vcpus: smallest_node(snapshot, group).and_then(|(vcpus, code)| Some((Pool::vcpus(facts, code)?, vcpus))),
        };
        Self(rolling(snapshot, ahead).map(need).collect())
    }

    /// Any groups may meet, so each pool has its hungriest first.
    fn demands(&self, widths: &GroupWidths) -> BTreeMap<Pool<'a>, Vec<Demand<'a>>> {
        let mut pools: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for need in &self.0 {
            for (pool, demand) in need.demands(widths.get(&need.group.name).copied().unwrap_or(1)) {
                pools.entry(pool).or_default().push(demand);
            }
        }
        for demands in pools.values_mut() {
            demands.sort_by_key(|demand| Reverse(demand.amount));
        }
        pools
    }

    /// How many groups may roll at once, of the `wanted` number, and what does not fit even one at a time.
    pub(super) fn check(&self, wanted: usize, widths: &GroupWidths) -> (usize, Vec<Finding>) {
        let (mut findings, mut tightest) = (Vec::new(), (wanted, None));
        for (pool, demands) in self.demands(widths) {
            findings.extend(demands.iter().filter(|it| it.amount > pool.free()).map(|demand| pool.shortage(demand)));
            let sums = demands.iter().scan(0, |sum, demand| Some(*sum + demand.amount).inspect(|it| *sum = *it));
            let fitting = sums.take_while(|sum| *sum <= pool.free()).count().max(1);
            if fitting < demands.len().min(tightest.0) {
                tightest = (fitting, Some(pool));
            }
        }
        let (concurrency, limit) = tightest;
        findings.extend(limit.map(|pool| {
            let message = format!("At most {} will roll at once: {}.", counted(concurrency, "group"), pool.describe());
            Code::ConcurrencyLowered.info("request.maxConcurrentGroups", message, NOTHING_TO_DO)
        }));
        (concurrency, findings)
    }

    /// Each pool that `at_once` groups of these widths could leave without a margin, with the groups that draw most.
    pub(super) fn overdrawn(&self, at_once: usize, widths: &GroupWidths) -> Vec<(String, Vec<&'a GroupName>)> {
        let overdrawn = |(pool, demands): (Pool<'_>, Vec<Demand<'a>>)| {
            let hungriest = || demands.iter().take(at_once);
            // The CNI's warm pools take addresses beyond the pods' own.
            let room = if let Pool::Addresses(_, free) = pool { free / 2 } else { pool.free() };
            (hungriest().map(|it| it.amount).sum::<usize>() > room)
                .then(|| (pool.describe(), hungriest().map(|it| it.group).collect()))
        };
        self.demands(widths).into_iter().filter_map(overdrawn).collect()
    }
}

impl<'a> Need<'a> {
    fn demands(&self, width: usize) -> Vec<(Pool<'a>, Demand<'a>)> {
        let Self { group, subnets, pods, vcpus } = self;
        let (nodes, moving_pods) = if group.terminates_first() {
            (usize::from(group.ami_type.is_custom()), 0)
        } else {
            let at_least = if group.self_managed.is_some() { 1 } else { 2 * subnets.len() };
            (width.max(at_least), pods.div_ceil(group.desired_size.div_ceil(width).max(1)))
        };
        let demand = |amount| Demand { group: &group.name, nodes, amount };
        // The CNI's warm pool takes more, but only what must fail is a reason to block.
        let in_each_zone = (nodes + moving_pods).div_ceil(subnets.len().max(1));
        let addresses = subnets.iter().filter(|subnet| subnet.cidr.is_some());
        let addresses = addresses.map(|it| (Pool::Addresses(&it.id, it.free), demand(in_each_zone)));
        addresses.chain(vcpus.map(|(pool, each)| (pool, demand(nodes * each)))).collect()
    }
}

impl Pool<'_> {
    pub(super) fn vcpus(Facts { inspection, .. }: Facts<'_>, code: QuotaCode) -> Option<Self> {
        inspection.quotas.get(&code).map(|quota| Self::Vcpus(code, quota.limit.saturating_sub(quota.used)))
    }

    pub(super) fn free(self) -> usize {
        let (Self::Addresses(_, free) | Self::Vcpus(_, free)) = self;
        free
    }

    pub(super) fn describe(self) -> String {
        match self {
            Self::Addresses(subnet, free) => format!("{subnet} has room for {free} more addresses"),
            Self::Vcpus(code, free) => format!("the EC2 quota {} has room for {free} more vCPUs", code.as_str()),
        }
    }

    pub(super) fn code_and_remedy(self) -> (Code, &'static str) {
        match self {
            Self::Addresses(..) => (Code::SurgeExceedsAddresses, "Free some addresses"),
            Self::Vcpus(..) => (Code::SurgeExceedsQuota, "Raise the quota"),
        }
    }

    fn shortage(self, Demand { group, nodes, amount }: &Demand<'_>) -> Finding {
        let ((code, remedy), nodes, room) = (self.code_and_remedy(), counted(*nodes, "extra node"), self.describe());
        let message = format!("The roll of nodegroup/{group} launches up to {nodes} and needs {amount}, but {room}.");
        let remedy = format!("{remedy}, lower its `maxUnavailable`, or give the group the update strategy MINIMAL.");
        code.blocker(format!("nodegroup/{group}"), message, remedy)
    }
}
