//! One account's resources in one region, apart from its clusters.

use std::collections::BTreeMap;

use serde_json::Value;

use super::{Instance, Parameter, stacks};
use crate::{
    base::{Minor, Place},
    scenario::{AddonOffer, ClusterVersion, ScalingGroup, Scenario, Stack},
};

pub(crate) struct Region {
    partition: &'static str,
    pub(crate) account: String,
    pub(crate) name: String,
    pub(crate) cluster_versions: Vec<ClusterVersion>,
    pub(crate) addon_versions: BTreeMap<String, BTreeMap<Minor, Vec<AddonOffer>>>,
    pub(crate) images: Vec<Value>,
    pub(crate) launch_template_versions: Vec<Value>,
    pub(crate) subnets: Vec<Value>,
    pub(crate) alarms: Vec<Value>,
    pub(crate) alarm_history: Vec<AlarmChange>,
    pub(crate) auto_scaling_groups: Vec<ScalingGroup>,
    pub(crate) stacks: Vec<Stack>,
    pub(crate) parameters: BTreeMap<String, Parameter>,
    pub(crate) instances: Vec<Instance>,
    pub(crate) change_sets: Vec<stacks::ChangeSet>,
    /// Oldest first.
    pub(crate) stack_events: Vec<Value>,
    /// The reply to each EC2 call that had a `ClientToken`.
    pub(crate) replies: BTreeMap<String, Value>,
}

pub(crate) struct AlarmChange {
    pub(crate) second: u64,
    pub(crate) name: String,
    pub(crate) from: String,
    pub(crate) to: String,
}

impl Region {
    /// With what the scenario says, and no defaults yet.
    pub(super) fn of(scenario: &Scenario) -> Self {
        Self {
            partition: scenario.partition(),
            account: scenario.account.clone(),
            name: scenario.region.clone(),
            cluster_versions: scenario.cluster_versions.clone(),
            addon_versions: scenario.addon_versions.clone(),
            images: scenario.images.clone(),
            launch_template_versions: scenario.launch_template_versions.clone(),
            subnets: scenario.subnets.clone(),
            alarms: scenario.alarms.clone(),
            alarm_history: Vec::new(),
            auto_scaling_groups: scenario.auto_scaling_groups.clone(),
            stacks: scenario.stacks.clone(),
            parameters: BTreeMap::new(),
            instances: Vec::new(),
            change_sets: Vec::new(),
            stack_events: Vec::new(),
            replies: BTreeMap::new(),
        }
    }

    /// Takes in what another cluster's scenario has put in the same account and region. The first to list a thing has it.
    pub(super) fn absorb(&mut self, other: Self) {
        add_new(&mut self.cluster_versions, other.cluster_versions, |it| it.cluster_version);
        add_new(&mut self.images, other.images, |it| it["ImageId"].clone());
        add_new(&mut self.launch_template_versions, other.launch_template_versions, |it| {
            ["LaunchTemplateId", "VersionNumber"].map(|key| it[key].clone())
        });
        add_new(&mut self.subnets, other.subnets, |it| it["SubnetId"].clone());
        add_new(&mut self.alarms, other.alarms, |it| it["AlarmName"].clone());
        self.auto_scaling_groups.extend(other.auto_scaling_groups);
        self.stacks.extend(other.stacks);
        for (addon, catalogues) in other.addon_versions {
            self.addon_versions.entry(addon).or_insert(catalogues);
        }
        for (name, parameter) in other.parameters {
            self.parameters.entry(name).or_insert(parameter);
        }
    }

    pub(super) fn is_at(&self, account: &str, name: &str) -> bool {
        self.account == account && self.name == name
    }

    pub(crate) fn partition(&self) -> &'static str {
        self.partition
    }

    pub(crate) fn place(&self) -> Place<'_> {
        Place { partition: self.partition, region: &self.name, account: &self.account }
    }

    pub(crate) fn arn(&self, service: &str, resource: &str) -> String {
        self.place().arn(service, resource)
    }

    pub(crate) fn scaling_group(&self, name: &str) -> Option<&ScalingGroup> {
        self.auto_scaling_groups.iter().find(|group| group.name == name)
    }

    pub(crate) fn scaling_group_mut(&mut self, name: &str) -> Option<&mut ScalingGroup> {
        self.auto_scaling_groups.iter_mut().find(|group| group.name == name)
    }

    /// The self-managed group that the instance belongs to.
    pub(crate) fn scaling_group_of(&self, instance: &str) -> Option<&ScalingGroup> {
        self.auto_scaling_groups.iter().find(|group| group.instances.iter().any(|it| it.instance_id == instance))
    }

    /// By name or id.
    pub(crate) fn stack(&self, name: &str) -> Option<&Stack> {
        self.stacks.iter().find(|stack| stack.stack_name == name || stack.id() == name)
    }

    pub(crate) fn stack_mut(&mut self, name: &str) -> Option<&mut Stack> {
        self.stacks.iter_mut().find(|stack| stack.stack_name == name || stack.id() == name)
    }
}

fn add_new<T, K: PartialEq>(known: &mut Vec<T>, others: Vec<T>, key: impl Fn(&T) -> K) {
    for other in others {
        if known.iter().all(|it| key(it) != key(&other)) {
            known.push(other);
        }
    }
}
