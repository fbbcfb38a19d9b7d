//! Telling owners that their source is stale, with the values to put in it.

use std::collections::BTreeMap;

use super::{Ownership, Part, Plan, Way};
use crate::{
    change::{Change, Resource},
    finding::{Code, Finding},
    names::StackName,
    stack::Author,
};

/// One finding for each stack that `changes` leave behind its source, and one for whatever no stack owns.
pub(crate) fn stale<'a>(plan: &Plan, changes: impl Iterator<Item = &'a Change>) -> Vec<Finding> {
    let last: BTreeMap<_, _> = changes.map(|change| (change.resource(), change)).collect();
    let mut by_stack: BTreeMap<_, (Vec<String>, bool)> = BTreeMap::new();
    for (resource, change) in
        last.iter().filter(|(resource, _)| !matches!(resource, Resource::Workload(_) | Resource::Pool(_)))
    {
        let owned = |part| plan.owners.iter().find(|it| it.resource == *resource && it.part == part);
        let is_custom = matches!(change, Change::Nodegroup(group) if group.ami_type.is_custom());
        let ownership = owned(if is_custom { Part::LaunchTemplate } else { Part::Itself });
        let settings =
            values(change).into_iter().enumerate().filter_map(|(index, ([terraform, cdk, property], value))| {
                Some(match ownership {
                    None => format!("{terraform} = \"{value}\""),
                    Some(it) if it.owner.author == Author::Cdk => format!("{cdk}: \"{value}\""),
                    Some(Ownership { sources: Some(sources), .. }) => {
                        format!("{} to \"{value}\"", sources.get(index)?.as_ref()?)
                    }
                    Some(it) => format!("{}.{property} to \"{value}\"", it.owner.logical_id),
                })
            });
        let (lines, has_control_plane) = by_stack.entry(ownership.map(|it| (&it.owner.stack, it.way))).or_default();
        lines.push(format!("For {resource}, set {}.", settings.collect::<Vec<_>>().join(" and ")));
        *has_control_plane |= *resource == Resource::ControlPlane && plan.target > plan.from;
    }

    by_stack.into_iter().map(|(stack, (lines, has_control_plane))| finding(stack, &lines, has_control_plane)).collect()
}

fn finding(stack: Option<(&StackName, Way)>, lines: &[String], has_control_plane: bool) -> Finding {
    let danger =
        if has_control_plane { " For seven days, applying the old cluster version can start a rollback." } else { "" };
    let remedy = lines.join(" ");
    match stack {
        Some((stack, Way::Api)) => {
            let message = format!(
                "What the stack {stack} owns changes by API, so the stack and its source keep the old values.{danger}"
            );
            Code::StackDrift.warning(stack, message, remedy)
        }
        Some((stack, Way::Stack)) => Code::SourceStale.warning(
            stack,
            format!("The source of the stack {stack} keeps the old values.{danger}"),
            remedy,
        ),
        None => {
            let message =
                format!("If Terraform or another tool manages this cluster, its source keeps the old values.{danger}");
            (if has_control_plane { Code::warning } else { Code::info })(Code::SourceStale, "source", message, remedy)
        }
    }
}

/// Each new value, with its name in Terraform, in CDK and in CloudFormation.
fn values(change: &Change) -> Vec<([&'static str; 3], String)> {
    const VERSION: [&str; 3] = ["version", "version", "Version"];
    match change {
        Change::ControlPlane { to, .. } => vec![(VERSION, to.to_string())],
        Change::Addon(change) => vec![(["addon_version", "addonVersion", "AddonVersion"], change.to.to_string())],
        Change::Workload(_) | Change::Pool(_) => Vec::new(),
        Change::Nodegroup(change) => {
            let release = |names| change.to.release.as_ref().map(|release| (names, release.to_string()));
            if change.ami_type.is_custom() {
                return Vec::from_iter(release(["image_id", "imageId", "LaunchTemplateData.ImageId"]));
            }
            let version = (VERSION, change.to.version.to_string());
            std::iter::once(version).chain(release(["release_version", "releaseVersion", "ReleaseVersion"])).collect()
        }
    }
}
