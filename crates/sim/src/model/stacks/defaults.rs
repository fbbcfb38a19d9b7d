//! What a scenario leaves out of a resource that a stack owns is taken from its template, so that it has not drifted.

use serde_json::{Value, json};

use super::template::Evaluator;
use crate::{
    base::{Json, hash},
    model::World,
};

impl World {
    /// `has_subnets` says whether the scenario gave the cluster's.
    pub(crate) fn fill_from_templates(&mut self, has_subnets: bool) -> Result<(), String> {
        let mut owned = Vec::new();
        for stack in &self.region.stacks {
            let resources = Evaluator::new(self, stack)?.resources().into_iter();
            owned.extend(
                resources.filter_map(|(logical, resource)| Some((stack.resources.get(&logical)?.clone(), resource))),
            );
        }
        let of_type = |kind: &'static str| {
            owned
                .iter()
                .filter(move |(_, resource)| resource["Type"] == kind)
                .map(|(id, resource)| (id, &resource["Properties"]))
        };
        for (id, properties) in of_type("AWS::EKS::Cluster") {
            let subnets = properties.list("/ResourcesVpcConfig/SubnetIds");
            if !has_subnets
                && *id == self.cluster.control_plane.name
                && let Some(vpc) = self.cluster.control_plane.rest.get_mut("resourcesVpcConfig")
                && !subnets.is_empty()
                && subnets.iter().all(Value::is_string)
            {
                *vpc.slot(&["subnetIds"]) = subnets.into();
            }
        }
        for (id, properties) in of_type("AWS::EKS::Nodegroup") {
            self.give_launch_template(id.rsplit('/').next().unwrap_or(""), &properties["LaunchTemplate"]);
        }
        for (id, properties) in of_type("AWS::EKS::Addon") {
            let Some(addon) = self.cluster.addon_mut(id.rsplit('|').next().unwrap_or("")) else { continue };
            for (property, member) in
                [("ServiceAccountRoleArn", "serviceAccountRoleArn"), ("ConfigurationValues", "configurationValues")]
            {
                if properties[property].is_string() {
                    addon.rest.entry(member).or_insert(properties[property].clone());
                }
            }
        }
        for (id, properties) in of_type("AWS::EC2::LaunchTemplate") {
            if self.template_versions(id).next().is_none() {
                let in_use =
                    self.cluster.nodegroups.iter().filter_map(|group| group.template()).find(|(used, _)| used == id);
                let (number, data) =
                    (in_use.map_or(1, |(_, number)| number), made_concrete(&properties["LaunchTemplateData"]));
                self.region
                    .launch_template_versions
                    .push(json!({"LaunchTemplateId": id, "VersionNumber": number, "LaunchTemplateData": data}));
            }
        }
        Ok(())
    }

    fn give_launch_template(&mut self, group: &str, written: &Value) {
        let Some(id) = written["Id"].as_str() else { return };
        let meant =
            written["Version"].as_str().unwrap_or(if written["Version"].is_null() { "$Default" } else { "$Latest" });
        let number = meant.parse().ok().or_else(|| self.template_number(id, meant)).unwrap_or(1);
        if let Some(group) = self.cluster.group_mut(group) {
            group.rest.entry("launchTemplate").or_insert(json!({"id": id, "version": number.to_string()}));
        }
    }
}

/// Makes up a value for each call that could not be evaluated.
fn made_concrete(value: &Value) -> Value {
    match value {
        Value::Object(members) if members.keys().any(|key| key.starts_with("Fn::") || key == "GetAtt") => {
            hash(value.to_string(), 16).into()
        }
        Value::Object(members) => members.iter().map(|(key, member)| (key, made_concrete(member))).collect(),
        Value::Array(items) => items.iter().map(made_concrete).collect(),
        other => other.clone(),
    }
}
