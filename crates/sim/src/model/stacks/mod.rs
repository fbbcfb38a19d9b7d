//! CloudFormation stacks: their parameters, and the change sets that compare two states of one.

mod compare;
mod defaults;
mod execution;
pub(crate) mod template;

use std::collections::BTreeSet;

use serde_json::{Value, json};

pub(crate) use self::execution::{POLL_SECONDS, Run, SCALING_GROUP};
use self::template::{Evaluator, parse, scalar};
use super::{Event, World};
use crate::{
    base::{Json, fill_members, hash, members},
    scenario::Stack,
};

pub(crate) const NESTED: &str = "AWS::CloudFormation::Stack";

const EMPTY: &str =
    "The submitted information didn't contain changes. Submit different information to create a change set.";

pub(crate) struct ChangeSet {
    pub(crate) name: String,
    pub(crate) created: u64,
    /// The root stack first, then the nested ones.
    pub(crate) revisions: Vec<Revision>,
    pub(crate) shows_nested: bool,
    /// `AVAILABLE`, `EXECUTE_IN_PROGRESS` and so on. `None` once it is deleted.
    pub(crate) execution: Option<&'static str>,
    /// Why it could not be made.
    pub(crate) failure: Option<&'static str>,
    pub(crate) token: Value,
    pub(crate) run: execution::Run,
}

pub(crate) struct Revision {
    pub(crate) before: Stack,
    pub(crate) after: Stack,
    pub(crate) changes: Vec<Change>,
    /// What its change set lists, which cannot know the outputs of other nested stacks.
    pub(crate) listed: Vec<Change>,
}

#[derive(Clone)]
pub(crate) struct Change {
    pub(crate) stack: String,
    pub(crate) logical_id: String,
    /// Evaluated, and `Null` for a resource that is added or removed.
    pub(crate) old: Value,
    pub(crate) new: Value,
    /// Properties that are listed because they read an attribute of a changing resource, with that attribute.
    pub(crate) reads: Vec<(String, String)>,
}

impl Change {
    pub(crate) fn kind(&self) -> &str {
        if self.new.is_null() { self.old.text("/Type") } else { self.new.text("/Type") }
    }

    /// The properties, and other attributes, whose values differ.
    pub(crate) fn differences(&self) -> BTreeSet<&str> {
        let pairs = [(&self.old, &self.new), (&self.old["Properties"], &self.new["Properties"])];
        let differing = pairs.into_iter().flat_map(|(old, new)| {
            let keys = [old, new].into_iter().filter_map(Value::as_object).flat_map(|members| members.keys());
            keys.filter(move |key| *key != "Properties" && old[*key] != new[*key]).map(String::as_str)
        });
        differing.collect()
    }

    /// CloudFormation stores such a change with the template, and takes it for no update of the resource.
    pub(crate) fn is_of_a_policy_alone(&self) -> bool {
        self.reads.is_empty() && self.differences() == ["UpdatePolicy"].into()
    }

    /// A change set's `RequiresRecreation`, by the resource schemas.
    pub(crate) fn recreation(&self, property: &str) -> &'static str {
        let (always, conditionally) = match self.kind() {
            "AWS::EKS::Nodegroup" => (
                "AmiType CapacityType ClusterName DiskSize InstanceTypes NodeRole NodegroupName RemoteAccess Subnets",
                "",
            ),
            "AWS::EKS::Cluster" => ("Name RoleArn EncryptionConfig OutpostConfig", ""),
            "AWS::EKS::Addon" => ("AddonName ClusterName", ""),
            "AWS::EC2::LaunchTemplate" => ("LaunchTemplateName", ""),
            "AWS::AutoScaling::AutoScalingGroup" => (
                "AutoScalingGroupName InstanceId",
                "LaunchConfigurationName LaunchTemplate MixedInstancesPolicy VPCZoneIdentifier",
            ),
            _ => ("ImageId Url VpcId", ""),
        };
        let is_among = |names: &str| names.split(' ').any(|it| it == property);
        match (is_among(always), is_among(conditionally)) {
            (true, _) => "Always",
            (_, true) => "Conditionally",
            _ => "Never",
        }
    }
}

impl World {
    pub(crate) fn fill_stacks(&mut self) -> Result<(), String> {
        let mut stacks = self.region.stacks.clone();
        for stack in &mut stacks {
            let name = stack.stack_name.clone();
            let problem = |why| format!("stacks: {name}: {why}");
            let template = parse(&stack.template_body).map_err(problem)?;
            let id = self.region.arn("cloudformation", &format!("stack/{name}/{}", hash(&name, 12)));
            let capabilities =
                Vec::from_iter(stack.template_body.contains("AWS::IAM::").then_some("CAPABILITY_NAMED_IAM"));
            let defaults = json!({"StackId": id, "StackStatus": "CREATE_COMPLETE", "CreationTime": self.days_ago(400), "Capabilities": capabilities, "Description": template["Description"]});
            fill_members(&mut stack.rest, members(defaults));
            let given = stack.get("Parameters").list("").to_vec();
            let mut parameters = self.bind(&template, &given, &[]).map_err(problem)?;
            // What the scenario says was resolved at the last update stands.
            for parameter in parameters.iter_mut().filter(|it| it.get("ResolvedValue").is_some()) {
                let earlier = given
                    .iter()
                    .find(|it| it["ParameterKey"] == parameter["ParameterKey"])
                    .and_then(|it| it.get("ResolvedValue"));
                if let Some(value) = earlier {
                    *parameter.slot(&["ResolvedValue"]) = value.clone();
                }
            }
            stack.rest.insert("Parameters".to_owned(), parameters.into());
            // The scenario need name only the physical ids that matter.
            for (logical, resource) in &Evaluator::new(self, stack).map_err(problem)?.resources() {
                let prefix = match resource.text("/Type") {
                    "AWS::EC2::LaunchTemplate" => "lt",
                    "AWS::EC2::Subnet" => "subnet",
                    _ => &name,
                };
                stack
                    .resources
                    .entry(logical.clone())
                    .or_insert_with(|| format!("{prefix}-0{}", hash(format!("{name}{logical}"), 16)));
            }
            if stack.status().ends_with("_IN_PROGRESS") {
                self.schedule(self.scenario.seconds.stack, Event::StackSettles(name));
            }
        }
        for stack in &stacks {
            Evaluator::new(self, stack)?.check_size().map_err(|why| format!("stacks: {}: {why}", stack.stack_name))?;
        }
        self.region.stacks = stacks;
        self.link_nested_stacks();
        self.cluster.original_stacks = self.region.stacks.clone();
        Ok(())
    }

    /// A stack whose name or id is another's physical id is nested in it. Parents are listed first.
    fn link_nested_stacks(&mut self) {
        for name in self.region.stacks.iter().map(|stack| stack.stack_name.clone()).collect::<Vec<_>>() {
            let Some(mut parent) = self.region.stack(&name).cloned() else { continue };
            let (template, links) = (
                parse(&parent.template_body).unwrap_or(Value::Null),
                json!({"ParentId": parent.id(), "RootId": parent.get("RootId").as_str().unwrap_or(parent.id())}),
            );
            for (_, physical) in
                parent.resources.iter_mut().filter(|(logical, _)| template["Resources"][logical]["Type"] == NESTED)
            {
                if let Some(child) = self.region.stack_mut(physical) {
                    fill_members(&mut child.rest, members(links.clone()));
                    *physical = child.id().to_owned();
                }
            }
            if let Some(stack) = self.region.stack_mut(&name) {
                stack.resources = parent.resources.clone();
            }
        }
    }

    pub(crate) fn settle_stack(&mut self, name: &str) {
        let Some(stack) = self.region.stack(name) else { return };
        let status = if stack.status().contains("ROLLBACK") { "UPDATE_ROLLBACK_COMPLETE" } else { "UPDATE_COMPLETE" };
        self.set_stack_status(name, status);
    }

    /// The value of an export. One that no stack's outputs give is taken to be what is live.
    pub(crate) fn exported(&self, name: &str) -> String {
        let mut outputs = self.region.stacks.iter().flat_map(|stack| stack.get("Outputs").list(""));
        let subnets =
            self.cluster.control_plane.rest.get("resourcesVpcConfig").map_or(&[][..], |vpc| vpc.list("/subnetIds"));
        match outputs.find(|output| output["ExportName"] == name) {
            Some(output) => output.text("/OutputValue").to_owned(),
            None if name.to_lowercase().contains("subnets") => {
                subnets.iter().filter_map(Value::as_str).collect::<Vec<_>>().join(",")
            }
            None => format!("value-of-{name}"),
        }
    }

    /// The parameters of an update. One that is not given falls to its default, not to its previous value.
    pub(crate) fn bind(&self, template: &Value, given: &[Value], previous: &[Value]) -> Result<Vec<Value>, String> {
        let declared = template["Parameters"].as_object();
        if let Some(unknown) = given.iter().find(|it| template["Parameters"].get(it.text("/ParameterKey")).is_none()) {
            return Err(format!("Parameters: [{}] do not exist in the template", unknown.text("/ParameterKey")));
        }
        let bind = |(name, declaration): (&String, &Value)| {
            let find = |all: &[Value]| all.iter().find(|it| it["ParameterKey"] == *name).cloned();
            let source =
                find(given).and_then(|it| if it["UsePreviousValue"] == "true" { find(previous) } else { Some(it) });
            let value = scalar(source.as_ref().map_or(&declaration["Default"], |it| &it["ParameterValue"]));
            let value = value.ok_or_else(|| format!("Parameters: [{name}] must have values"))?;
            let allowed = declaration["AllowedValues"].as_array();
            if allowed.is_some_and(|allowed| allowed.iter().all(|it| scalar(it).as_ref() != Some(&value))) {
                return Err(format!("Parameter '{name}' must be one of AllowedValues"));
            }
            let mut parameter = json!({"ParameterKey": name, "ParameterValue": value});
            if declaration.text("/Type").starts_with("AWS::SSM::Parameter::Value") {
                let resolved = self
                    .region
                    .parameters
                    .get(&value)
                    .ok_or_else(|| format!("Unable to fetch parameters [{value}] from parameter store"))?;
                parameter["ResolvedValue"] = resolved.value.clone().into();
            }
            Ok(parameter)
        };
        declared.into_iter().flatten().map(bind).collect()
    }

    pub(crate) fn add_change_set(&mut self, name: &str, revisions: Vec<Revision>, shows_nested: bool, token: Value) {
        let is_empty = revisions.iter().all(|revision| revision.changes.iter().all(Change::is_of_a_policy_alone));
        let failure = match revisions.iter().find(|it| shows_nested && it.selects_from_the_unknown()) {
            Some(_) => Some("Nested change set was not successfully created: Currently in FAILED."),
            None => is_empty.then_some(EMPTY),
        };
        let execution = Some(if failure.is_some() { "UNAVAILABLE" } else { "AVAILABLE" });
        let (name, created) = (name.to_owned(), self.second);
        self.region.change_sets.push(ChangeSet {
            name,
            created,
            revisions,
            shows_nested,
            execution,
            failure,
            token,
            run: execution::Run::default(),
        });
    }
}

/// Whether the resource's `UpdatePolicy` has CloudFormation replace an Auto Scaling group's instances.
pub(crate) fn replaces_instances(resource: &Value) -> bool {
    let policy = &resource["UpdatePolicy"];
    ["AutoScalingRollingUpdate", "AutoScalingInstanceRefresh"].iter().any(|name| policy.get(name).is_some())
        || policy["AutoScalingReplacingUpdate"]["WillReplace"] == "true"
}
