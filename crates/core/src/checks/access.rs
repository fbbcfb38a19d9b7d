//! Whether IAM will let the operator role make each planned change. A write cannot be tried, so its policy is simulated.

use std::collections::BTreeSet;

use super::Facts;
use crate::{
    base::{ClusterArn, Code, Finding, Location, Permission, Severity},
    change::{Change, IamAction},
    cluster::{Pin, Resource, Snapshot, control_plane_parameter},
    state::{Ahead, Part, Plan},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum IamDecision {
    Allowed,
    Denied,
    /// It rests on a condition or on a service control policy, which the simulation often gets wrong.
    Doubtful,
}

/// What the operator role needs for the plan from `leg` on.
pub fn permissions(plan: &Plan, leg: usize, snapshot: &Snapshot, cluster: &ClusterArn) -> BTreeSet<Permission> {
    let needs = |resource: &Resource, part, action, arn: Option<String>| match plan.stack_of(resource, part) {
        Some(owner) => ["cloudformation:CreateChangeSet", "cloudformation:ExecuteChangeSet"]
            .map(|action| Permission { action, resource: owner.root.to_string() })
            .to_vec(),
        None => Vec::from_iter(arn.map(|resource| Permission { action, resource })),
    };
    let of_change = |change: &Change| {
        let resource = change.resource();
        let arn = match &resource {
            Resource::ControlPlane => Some(cluster.to_string()),
            Resource::Addon(name) => snapshot.addon(name).map(|it| it.arn.clone()),
            Resource::Nodegroup(name) => snapshot.group(name).map(|it| it.arn.clone()),
            Resource::Pool(_) => pinned_parameter(change).map(|name| parameter_arn(cluster, name)),
            Resource::Workload(_) | Resource::Canary(_) => None,
        };
        let mut all = Vec::new();
        for action in change.profile().iam {
            match action {
                IamAction::Update(action) => all.extend(needs(&resource, Part::Itself, action, arn.clone())),
                IamAction::Always(action) => {
                    all.extend(needs(&resource, Part::Itself, action, None));
                    all.extend(arn.clone().map(|resource| Permission { action, resource }));
                }
                IamAction::OnDestination(action) => {
                    let into = change.group_move().and_then(|it| snapshot.group(&it.into.name));
                    all.extend(into.map(|group| Permission { action, resource: group.arn.clone() }));
                }
                IamAction::LaunchTemplate(action) => {
                    all.extend(needs(&resource, Part::LaunchTemplate, action, Some("*".into())))
                }
            }
        }
        all
    };
    let publishing = plan.controls.publishes_versions.then(|| Permission {
        action: "ssm:PutParameter",
        resource: parameter_arn(cluster, &control_plane_parameter(cluster)),
    });
    plan.ahead(leg).changes().flat_map(of_change).chain(plan.stack_reads.iter().cloned()).chain(publishing).collect()
}

fn pinned_parameter(change: &Change) -> Option<&String> {
    if let Pin::Parameters(values) = &change.pool()?.pin.as_ref()?.to { values.keys().next() } else { None }
}

fn parameter_arn(cluster: &ClusterArn, name: &str) -> String {
    let Location { partition, account, region } = &cluster.location;
    format!("arn:{partition}:ssm:{region}:{account}:parameter{name}")
}

pub(super) fn check(Facts { inspection, .. }: Facts<'_>, _: Ahead<'_>) -> Vec<Finding> {
    let finding = |(Permission { action, resource }, decision): &(Permission, IamDecision)| {
        let parameter = match action.split_once(':') {
            Some(("cloudformation", _)) => "StackNames",
            Some(("autoscaling", _)) => "ScalingGroupNames",
            Some(("s3", _)) => "TemplateBuckets",
            Some((_, call)) if ["Describe", "Get", "List"].iter().any(|verb| call.starts_with(verb)) => {
                "StackPolicyArn"
            }
            _ => "ClusterNames",
        };
        let is_certain = *decision == IamDecision::Denied;
        let verb = if is_certain { "may not" } else { "may be unable to" };
        let message = format!("By IAM's policy simulator, the operator role {verb} call {action} on {resource}.");
        let remedy = match parameter {
            _ if *action == "ssm:PutParameter" => "Deploy this release's roles, which may publish versions.".to_owned(),
            "TemplateBuckets" | "StackPolicyArn" => format!(
                "CloudFormation reads that as the operator role whenever it updates a stack without a service role. Allow it \
                 in the deployment's {parameter}, or give the stack a role."
            ),
            _ => format!("Check the deployment's {parameter}, and any permissions boundary or service control policy."),
        };
        (*decision != IamDecision::Allowed)
            .then(|| Code::PermissionMissing.finding(Severity::blocker_if(is_certain), action, message, remedy))
    };
    inspection.permissions.iter().filter_map(finding).collect()
}
