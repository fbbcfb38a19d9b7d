//! Self-managed Auto Scaling groups, which keep their desired size and know nothing of pods.

use serde_json::{Value, json};

use super::{World, scaling_activities::zone_sizes};
use crate::{
    base::{Json, fill_members, hash, members},
    scenario::{Member, Nodegroup, ScalingGroup},
};

const ZONES: [char; 3] = ['a', 'b', 'c'];

/// A node of a self-managed group at the moment when its instance was terminated.
pub(crate) struct NodeLoss {
    pub(crate) second: u64,
    pub(crate) group: String,
    pub(crate) cause: &'static str,
    pub(crate) was_cordoned: bool,
    pub(crate) evictable_pods: usize,
    /// Whether nobody but the product has resized the group.
    pub(crate) is_left_alone_by_others: bool,
    /// Whether one of the product's functions was running.
    pub(crate) is_during_a_step: bool,
}

pub(crate) fn instance_of(node: &Value) -> &str {
    node.text("/spec/providerID").rsplit('/').next().unwrap_or("")
}

impl World {
    pub(crate) fn fill_scaling_groups(&mut self) -> Result<(), String> {
        let subnets = Vec::from_iter(self.cluster_subnets().iter().filter_map(Value::as_str)).join(",");
        let (created, cluster) = (self.days_ago(400), self.cluster.control_plane.name.clone());
        for mut group in self.region.auto_scaling_groups.clone() {
            let name = group.name.clone();
            let arn = self
                .region
                .arn("autoscaling", &format!("autoScalingGroup:{}:autoScalingGroupName/{name}", hash(&name, 8)));
            let tag =
                json!({"Key": format!("kubernetes.io/cluster/{cluster}"), "Value": "owned", "PropagateAtLaunch": true});
            let zones = ZONES.map(|zone| format!("{}{zone}", self.region.name));
            let defaults = json!({"AutoScalingGroupARN": arn, "VPCZoneIdentifier": subnets, "Tags": [tag], "CreatedTime": created,
                "AvailabilityZones": zones, "DefaultCooldown": 300, "HealthCheckType": "EC2"});
            fill_members(&mut group.rest, members(defaults));
            group.max_size = group.max_size.max(group.desired_capacity);
            if group.desired_capacity > 1_000 {
                return Err(format!("autoScalingGroups: {name:?} has a `DesiredCapacity` above the simulator's 1,000"));
            }
            if self.launch_of(&group).is_null() && !group.rest.contains_key("LaunchConfigurationName") {
                return Err(format!(
                    "autoScalingGroups: {name:?} needs a `LaunchTemplate` that is in `launchTemplateVersions`"
                ));
            }
            let listed = std::mem::take(&mut group.instances);
            let missing = usize::from(group.desired_capacity).saturating_sub(listed.len());
            if let Some(slot) = self.region.scaling_group_mut(&name) {
                *slot = group.clone();
            }
            for member in listed.into_iter().chain(vec![Member::default(); missing]) {
                let id = self.add_member(&name, member, "InService");
                self.register(&name, &id, self.days_ago(20));
            }
            self.cluster.intended_groups.insert(name, group);
        }
        Ok(())
    }

    /// The launch template version that the group's next instance gets.
    pub(crate) fn launch_of(&self, group: &ScalingGroup) -> Value {
        let (id, version) = (group.template().text("/LaunchTemplateId"), &group.template()["Version"]);
        let version = version.as_u64().map_or_else(|| version.text("").to_owned(), |number| number.to_string());
        self.template_number(id, &version)
            .map_or(Value::Null, |it| json!({"LaunchTemplateId": id, "Version": it.to_string()}))
    }

    pub(crate) fn launch_data<'a>(&'a self, template: &'a Value) -> &'a Value {
        let version = template
            .text("/Version")
            .parse()
            .ok()
            .and_then(|it| self.template_version(template.text("/LaunchTemplateId"), it));
        version.map_or(&Value::Null, |version| &version["LaunchTemplateData"])
    }

    /// A group without a name, whose nodes get none of EKS's labels.
    pub(crate) fn model_of(&self, group: &ScalingGroup, template: &Value) -> Nodegroup {
        let subnets: Vec<_> = group.rest.get("VPCZoneIdentifier").map_or("", |it| it.text("")).split(',').collect();
        let data = self.launch_data(template);
        Nodegroup {
            nodegroup_name: String::new(),
            ami_type: "CUSTOM".to_owned(),
            version: None,
            release_version: data.text("/ImageId").to_owned(),
            status: String::new(),
            scaling_config: Default::default(),
            rest: members(
                json!({"subnets": subnets, "instanceTypes": [data["InstanceType"]], "userData": data["UserData"]}),
            ),
        }
    }

    /// Completes the member, in the group's emptiest zone, and returns its id.
    pub(super) fn add_member(&mut self, name: &str, mut member: Member, state: &str) -> String {
        let fresh = format!("i-0{}", hash(format!("member {}", self.serial()), 16));
        let Some(group) = self.region.scaling_group(name) else { return fresh };
        let emptiest = zone_sizes(group).into_iter().min_by_key(|(_, size)| *size).map(|(zone, _)| zone.to_owned());
        let blanks = [
            (&mut member.instance_id, fresh),
            (&mut member.availability_zone, emptiest.unwrap_or_default()),
            (&mut member.lifecycle_state, state.to_owned()),
        ];
        for (blank, default) in blanks.into_iter().filter(|(given, _)| given.is_empty()) {
            *blank = default;
        }
        member.protected_from_scale_in |= group.rest.get("NewInstancesProtectedFromScaleIn") == Some(&json!(true));
        member.launch_template.fill(self.launch_of(group));
        let id = member.instance_id.clone();
        if let Some(group) = self.region.scaling_group_mut(name) {
            group.instances.push(member.clone());
        }
        id
    }

    /// Whether Auto Scaling has let go of its instance, which a lifecycle hook may still hold.
    pub(crate) fn is_terminating(&self, node: &Value) -> bool {
        let id = instance_of(node);
        self.region.scaling_group_of(id).is_some_and(|group| group.staying().all(|it| it.instance_id != id))
    }

    pub(crate) fn node_of(&self, instance: &str) -> Option<&Value> {
        self.nodes().find(|node| instance_of(node) == instance)
    }

    pub(super) fn register(&mut self, name: &str, id: &str, created: jiff::Timestamp) {
        let (Some(group), None) = (self.region.scaling_group(name), self.node_of(id)) else { return };
        let Some(member) = group.staying().find(|it| it.instance_id == id).cloned() else { return };
        let model = self.model_of(group, &member.launch_template);
        let mut node = self.new_node(Some(&model), created);
        *node.slot(&["spec", "providerID"]) = format!("aws:///{}/{id}", member.availability_zone).into();
        self.cluster.joined_images.insert(model.release_version);
        self.cluster.objects.put(node);
    }

    /// For an instance that is about to be terminated. The safety rules read these notes.
    pub(crate) fn note_loss(&mut self, group: &str, instance: &str, cause: &'static str) {
        let Some(node) = self.node_of(instance) else { return };
        let loss = NodeLoss {
            second: self.second,
            group: group.to_owned(),
            cause,
            was_cordoned: node["spec"]["unschedulable"] == true,
            evictable_pods: self.evictable_pods_on(node.text("/metadata/name")),
            is_left_alone_by_others: self.cluster.intended_groups.contains_key(group),
            is_during_a_step: self.acting.is_some(),
        };
        self.losses.push(loss);
    }
}
