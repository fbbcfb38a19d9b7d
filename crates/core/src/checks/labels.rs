//! Node labels that keep a group's new nodes from starting, or its pods from running on them.

use super::Facts;
use crate::{
    base::{
        Code, Finding, Severity,
        text::{listed, quoted},
    },
    cluster::{Node, Nodegroup, ObjectId, Resource, Snapshot, is_of_one_node, is_refused_by_kubelets},
    state::Ahead,
};

/// A label that a workload's pods select, as their node in `group` has it.
struct Selected<'a> {
    workload: &'a ObjectId,
    group: &'a Nodegroup,
    key: &'a str,
    value: &'a String,
}

pub(super) fn check(Facts { snapshot, inspection, .. }: Facts<'_>, ahead: Ahead<'_>) -> Vec<Finding> {
    let rolling = || snapshot.groups.iter().filter(|group| ahead.roll_of(&group.name).is_some());
    let mut findings: Vec<_> = rolling().filter_map(refused).collect();
    for (workload, summary) in &inspection.summary.workloads {
        let selected = summary.node_labels.iter().filter_map(|((group, key), value)| {
            Some(Selected { workload, group: rolling().find(|it| it.name == *group)?, key, value })
        });
        findings.extend(selected.filter_map(|it| it.finding(snapshot, ahead)).min_by_key(|it| it.severity));
    }
    findings
}

/// EKS puts a new label on running nodes through the API, which takes any, and passes it to new kubelets as a flag.
/// It passes nothing to those of a custom AMI.
fn refused(group: &Nodegroup) -> Option<Finding> {
    let keys: Vec<_> = group.labels.keys().filter(|key| is_refused_by_kubelets(key)).collect();
    if keys.is_empty() || group.ami_type.is_custom() {
        return None;
    }
    let resource = Resource::Nodegroup(group.name.clone());
    let message = format!("{resource} has the label {}, with which no new kubelet starts.", listed(keys));
    let remedy = "Remove it with `aws eks update-nodegroup-config`, or move it to a domain of your own.";
    Some(Code::LabelRefused.blocker(resource, message, remedy))
}

impl Selected<'_> {
    fn finding(&self, snapshot: &Snapshot, ahead: Ahead<'_>) -> Option<Finding> {
        let Self { workload, group, key, value } = *self;
        let has_it = |node: &Node| node.labels.get(key) == Some(value);
        let stays = |node: &Node| node.group.as_ref().is_none_or(|name| ahead.drain_of(name).is_none());
        let is_declared = snapshot.groups.iter().any(|it| it.labels.get(key) == Some(value));
        if is_declared || snapshot.staying_nodes().any(|node| stays(node) && has_it(node)) {
            return None;
        }
        // User data can set any label, and a controller usually sets those of its own domain.
        let has_user_data = group.launch_template.is_some() || group.self_managed.is_some();
        let is_certain = is_of_one_node(key) || !(has_user_data || key.contains('/'));
        if !is_certain && has_user_data && snapshot.nodes_of(&group.name).all(has_it) {
            return None;
        }
        let label = quoted(&format!("{key}={value}"));
        let message = format!(
            "{workload} needs a node with the label {label}, which the new nodes of nodegroup/{} {} have.",
            group.name,
            if is_certain { "will not" } else { "may not" }
        );
        let remedy = if is_of_one_node(key) {
            "Select a label of the group instead."
        } else {
            "Add it to the group's own labels."
        };
        let severity = Severity::blocker_if(is_certain && workload.kind != "DaemonSet");
        Some(Code::LabelLost.finding(severity, workload, message, remedy))
    }
}
