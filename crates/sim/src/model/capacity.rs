//! Subnets and vCPU quotas, and the extra nodes of a group's update that must fit them.

use std::{collections::BTreeSet, net::Ipv4Addr};

use serde_json::{Value, json};

use super::{
    World,
    nodes::group_of,
    updates::{Goal, UpdateStatus},
};
use crate::{
    base::{Json, QUOTAS},
    scenario::Nodegroup,
};

const ROOMY_QUOTA: u32 = 100_000;

const TYPE_LABEL: &str = "/metadata/labels/node.kubernetes.io~1instance-type";

/// By the size in its name, which is right for nearly every type.
pub(crate) fn vcpus_of(instance_type: &str) -> u64 {
    match instance_type.rsplit('.').next().and_then(|size| size.strip_suffix("xlarge")) {
        Some(multiple) => multiple.parse::<u16>().map_or(4, |it| 4 * u64::from(it)),
        None if instance_type.contains("metal") => 96,
        None => 2,
    }
}

/// A running instance, as far as quotas go.
pub(crate) struct Machine {
    pub(crate) instance_type: String,
    pub(crate) is_spot: bool,
    pub(crate) vcpus: u64,
}

impl Machine {
    fn quota(&self) -> Option<&'static str> {
        let family = self.instance_type.split(|c: char| !c.is_alphabetic()).next()?;
        let counts = |families: &str, is_spot| is_spot == self.is_spot && families.split(' ').any(|it| it == family);
        QUOTAS.iter().find(|(_, families, is_spot)| counts(families, *is_spot)).map(|(code, ..)| *code)
    }
}

fn subnets_of(group: &Nodegroup) -> &[Value] {
    group.rest.get("subnets").map_or(&[], |subnets| subnets.list(""))
}

impl World {
    pub(crate) fn cluster_subnets(&self) -> &[Value] {
        self.cluster.control_plane.rest.get("resourcesVpcConfig").map_or(&[], |vpc| vpc.list("/subnetIds"))
    }

    pub(crate) fn fill_subnets(&mut self) {
        let used = self.cluster_subnets().iter().chain(self.cluster.nodegroups.iter().flat_map(subnets_of));
        for id in used.cloned().collect::<Vec<_>>() {
            if self.region.subnets.iter().all(|subnet| subnet["SubnetId"] != id) {
                self.region.subnets.push(json!({"SubnetId": id}));
            }
        }
        for ((index, subnet), zone) in self.region.subnets.iter_mut().enumerate().zip(['a', 'b', 'c'].iter().cycle()) {
            subnet.fill(json!({
                "AvailabilityZone": format!("{}{zone}", self.region.name),
                "CidrBlock": format!("10.{}.0.0/18", index % 256),
                "AvailableIpAddressCount": 16_000,
                "State": "available",
            }));
        }
    }

    pub(crate) fn subnets(&self) -> impl Iterator<Item = &Value> {
        self.region.subnets.iter().filter(|subnet| subnet["State"] != "deleted")
    }

    /// Why the control plane's subnets cannot take an update, if they cannot.
    pub(crate) fn subnet_trouble(&self) -> Option<String> {
        let ours: Vec<_> = self.subnets().filter(|it| self.cluster_subnets().contains(&it["SubnetId"])).collect();
        let roomy = ours.iter().filter(|subnet| subnet["AvailableIpAddressCount"].as_u64() >= Some(5));
        let zones: BTreeSet<_> = roomy.map(|subnet| subnet.text("/AvailabilityZone")).collect();
        if ours.len() < self.cluster_subnets().len() {
            Some("A subnet of the cluster does not exist".to_owned())
        } else {
            (zones.len() < 2 && ours.len() > 1).then(|| "Provided subnets need at least 5 IPs to be free".to_owned())
        }
    }

    /// With the VPC CNI a pod's address is from its node's subnet. Which one it is matters to nothing.
    pub(crate) fn pod_address(&self, node: &Value) -> Option<Ipv4Addr> {
        self.cluster.objects.get(&Self::workload_of("vpc-cni")?)?;
        let id = subnets_of(self.cluster.group(group_of(node))?).first()?;
        self.subnets().find(|subnet| subnet["SubnetId"] == *id)?.text("/CidrBlock").split('/').next()?.parse().ok()
    }

    fn machine_of(&self, node: &Value) -> Option<Machine> {
        let group = self.cluster.group(group_of(node));
        Some(Machine {
            instance_type: Some(node.text(TYPE_LABEL)).filter(|it| !it.is_empty())?.to_owned(),
            is_spot: group.is_some_and(|group| group.rest.get("capacityType") == Some(&json!("SPOT"))),
            vcpus: node.text("/status/capacity/cpu").parse().ok()?,
        })
    }

    /// The nodes' instances, and one for each quota that stands for everything else in the account.
    pub(crate) fn machines(&self) -> impl Iterator<Item = Machine> {
        let others = QUOTAS.iter().filter_map(|&(code, families, is_spot)| {
            let vcpus = self.scenario.quotas.get(code).filter(|quota| quota.used_elsewhere > 0)?.used_elsewhere.into();
            Some(Machine { instance_type: format!("{}1.large", families.split(' ').next()?), is_spot, vcpus })
        });
        self.nodes().filter(|node| !self.is_canary(node)).filter_map(|node| self.machine_of(node)).chain(others)
    }

    pub(crate) fn quota_limit(&self, code: &str) -> u32 {
        self.scenario.quotas.get(code).map_or(ROOMY_QUOTA, |quota| quota.limit)
    }

    /// The nodes that an update adds: twice the group's zones, or its `maxUnavailable` if that is more.
    fn surge(&self, group: &Nodegroup) -> u64 {
        let ours = self.subnets().filter(|subnet| subnets_of(group).contains(&subnet["SubnetId"]));
        let zones: BTreeSet<_> = ours.map(|subnet| subnet.text("/AvailabilityZone")).collect();
        let is_minimal = group.rest.get("updateConfig").is_some_and(|config| config["updateStrategy"] == "MINIMAL");
        if is_minimal || group.size() == 0 { 0 } else { group.batch_size().max(2 * zones.len()) as u64 }
    }

    /// Why the extra nodes of `group` cannot be launched beside those of the updates under way, if they cannot.
    pub(crate) fn launch_trouble(&self, group: &Nodegroup) -> Option<&'static str> {
        let running = self.cluster.updates.iter().filter(|update| update.status == UpdateStatus::InProgress);
        let others = running.filter_map(|it| if let Goal::Nodegroup(group) = &it.goal { Some(&**group) } else { None });
        let rolling: Vec<_> = others.chain([group]).collect();
        let model = |group: &Nodegroup| self.machine_of(self.nodes().find(|it| group_of(it) == group.nodegroup_name)?);

        let code = model(group).and_then(|machine| machine.quota());
        let share = |machine: Machine| if machine.quota() == code { machine.vcpus } else { 0 };
        let extra: u64 = rolling.iter().filter_map(|group| Some(self.surge(group) * share(model(group)?))).sum();
        let is_over_quota =
            code.is_some_and(|code| self.machines().map(share).sum::<u64>() + extra > self.quota_limit(code).into());

        let ours = self.subnets().filter(|subnet| subnets_of(group).contains(&subnet["SubnetId"]));
        let free: u64 = ours.filter_map(|subnet| subnet["AvailableIpAddressCount"].as_u64()).sum();
        let neighbours = rolling.iter().filter(|other| subnets_of(other) == subnets_of(group));
        match (self.surge(group), neighbours.map(|group| self.surge(group)).sum::<u64>() > free) {
            (0, _) => None,
            (_, true) => Some("InsufficientFreeAddresses"),
            _ => is_over_quota.then_some("VcpuLimitExceeded"),
        }
    }
}
