//! The safety rules for what is done through CloudFormation.

use serde_json::Value;

use super::{Violations, any_change};
use crate::{
    base::Json,
    model::{
        World,
        stacks::{Change, Revision, SCALING_GROUP, replaces_instances, template::Evaluator},
    },
    scenario::Stack,
};

pub(crate) fn before_stack_update(world: &mut World, change_set: usize) {
    let mut violations = any_change(world);
    let revisions = world.region.change_sets.get(change_set).map_or(&[][..], |set| &set.revisions);
    for Revision { before, after, changes, .. } in revisions {
        let name = &before.stack_name;
        for key in ["Tags", "Capabilities", "RoleARN"] {
            violations.add_if(before.get(key) != after.get(key), 6, format!("{key} of the stack {name} changed"));
        }
        let foreign = |stack: &Stack| stack.template_body.chars().filter(|c| !c.is_ascii()).count();
        violations.add_if(foreign(after) < foreign(before), 6, format!("the template of {name} lost characters"));
        violations.add_if(is_cdks(before), 7, format!("the CDK stack {name} was edited"));
        for change in changes {
            violations.add_if(
                change.kind() == SCALING_GROUP && !change.is_of_a_policy_alone() && replaces_instances(&change.old),
                8,
                format!("a rollback of {name} would have replaced the nodes of {} undrained", change.logical_id),
            );
            violations.add_if(
                !is_version_change(change),
                6,
                format!("more than a version or an image of {} changed", change.logical_id),
            );
        }
    }
    let moves =
        |kind| revisions.iter().flat_map(|it| &it.changes).any(|it| it.kind() == kind && !it.differences().is_empty());
    violations.add_if(
        moves("AWS::EKS::Cluster") && moves("AWS::EKS::Nodegroup"),
        7,
        "a cluster and a group moved in one stack update",
    );
    violations.record(world);
}

pub(super) fn is_cdks(stack: &Stack) -> bool {
    let marks = "AWS::CDK::Metadata Custom::AWSCDK BootstrapVersion aws:cdk:path aws:asset:path -cfn-exec-role-";
    let description = format!("{}{}", stack.template_body, Value::Object(stack.rest.clone()));
    marks.split(' ').any(|mark| description.contains(mark))
}

fn is_version_change(change: &Change) -> bool {
    let is_only = |property: &str, member: &str| {
        let rest = |resource: &Value| {
            resource["Properties"][property].as_object().cloned().map(|mut it| (it.shift_remove(member), it).1)
        };
        rest(&change.old) == rest(&change.new)
    };
    change.differences().into_iter().all(|property| match (change.kind(), property) {
        ("AWS::EKS::Cluster", "Version")
        | ("AWS::EKS::Addon", "AddonVersion" | "ResolveConflicts")
        | ("AWS::CloudFormation::Stack", "Parameters") => true,
        // Rule 10 sees to it that both are put back.
        (SCALING_GROUP, "UpdatePolicy") | ("AWS::CloudFormation::WaitConditionHandle", "Type") => true,
        ("AWS::EKS::Nodegroup", "Version" | "ReleaseVersion" | "ForceUpdateEnabled") => true,
        ("AWS::AutoScaling::AutoScalingGroup", "MixedInstancesPolicy") => {
            let rest = |resource: &Value| {
                let mut policy = resource["Properties"][property].clone();
                policy.slot(&["LaunchTemplate", "LaunchTemplateSpecification", "Version"]).take();
                policy
            };
            rest(&change.old) == rest(&change.new)
        }
        ("AWS::EKS::Nodegroup" | "AWS::AutoScaling::AutoScalingGroup", "LaunchTemplate") => {
            is_only(property, "Version")
        }
        ("AWS::EC2::LaunchTemplate", "LaunchTemplateData") => is_only(property, "ImageId"),
        _ => false,
    })
}

pub(super) fn check_leftovers(world: &World, violations: &mut Violations) {
    let mut ours = world
        .region
        .change_sets
        .iter()
        .filter(|set| set.revisions.iter().any(|it| world.scenario.has_stack(&it.before.stack_name)));
    let is_unexecuted = ours.any(|set| matches!(set.execution, Some("AVAILABLE" | "UNAVAILABLE")));
    violations.add_if(is_unexecuted, 10, "a change set was left behind");
    let switches = |stack: &Stack| {
        let resources = Evaluator::new(world, stack).map(|evaluator| evaluator.resources());
        resources.map(|all| {
            Vec::from_iter(all.values().map(|it| {
                ["/Properties/ForceUpdateEnabled", "/Properties/ResolveConflicts", "/UpdatePolicy"]
                    .map(|key| it.pointer(key).cloned())
            }))
        })
    };
    for original in &world.cluster.original_stacks {
        let Some(stack) = world.region.stack(&original.stack_name) else { continue };
        violations.add_if(
            switches(original) != switches(stack),
            10,
            format!("ForceUpdateEnabled, ResolveConflicts or UpdatePolicy was not put back in {}", stack.stack_name),
        );
    }
}
