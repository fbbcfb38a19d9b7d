//! Whether the scheduler would put each workload's pods on the new group's nodes: by labels, taints and volumes.

use std::collections::BTreeSet;

use super::Move;
use crate::{
    base::{
        Code, Finding, Severity,
        text::{listed, quoted},
    },
    checks::capacity::subnet_of_each_zone,
    cluster::{CapacityType, LabelRequirement, ObjectId, Placement, is_of_one_node, is_zone_label, may_be_lost},
};

pub(super) fn check(it: Move<'_>) -> Vec<Finding> {
    let (from, into) = (&it.from.name, &it.into.name);
    let mut findings = Vec::new();
    for (workload, summary) in &it.facts.inspection.summary.workloads {
        // Nothing makes a bare pod again, wherever it could run.
        let Some(placement) =
            summary.placements.get(from).filter(|_| !matches!(workload.kind.as_str(), "Pod" | "Node"))
        else {
            continue;
        };
        let obstacle =
            it.unmet_label(placement).or_else(|| it.taint(placement)).or_else(|| it.volume(workload, placement));
        let Some((why, remedy)) = obstacle else { continue };
        let message = format!("{workload} runs in nodegroup/{from} and cannot run in nodegroup/{into}: {why}.");
        let remedy = format!("{remedy} If it has somewhere else to go, waive this.");
        findings.push(Code::MoveDoesNotFit.finding(
            Severity::blocker_if(workload.kind != "DaemonSet"),
            workload,
            message,
            remedy,
        ));
    }
    findings
}

impl Move<'_> {
    /// Empty if the subnets could not be read.
    pub(super) fn zones(self) -> BTreeSet<String> {
        subnet_of_each_zone(self.facts, self.into).into_iter().map(|subnet| subnet.zone.clone()).collect()
    }

    /// The values that the new group's nodes have for the label, with `None` for its absence. Empty if nothing says.
    fn values_of(self, key: &str) -> Vec<Option<String>> {
        let Self { facts, into, .. } = self;
        let on_nodes = facts.snapshot.nodes_of(&into.name).find_map(|node| node.labels.get(key));
        let known: Vec<String> = match key.trim_start_matches("beta.") {
            _ if is_of_one_node(key) => vec![String::new()],
            _ if let Some(value) = into.labels.get(key).or(on_nodes) => vec![value.clone()],
            _ if is_zone_label(key) => self.zones().into_iter().collect(),
            "kubernetes.io/arch" => Vec::from_iter(self.architecture(into).map(|it| it.to_string())),
            "node.kubernetes.io/instance-type" | "kubernetes.io/instance-type" => {
                self.types(into).iter().map(ToString::to_string).collect()
            }
            "eks.amazonaws.com/nodegroup" if into.self_managed.is_some() => return vec![None],
            // User data gives a self-managed group's nodes the rest, and it may have no node to show them.
            _ if into.self_managed.is_some() => Vec::new(),
            "eks.amazonaws.com/nodegroup" => vec![into.name.to_string()],
            "eks.amazonaws.com/capacityType" if into.capacity_type == CapacityType::Spot => vec!["SPOT".to_owned()],
            "eks.amazonaws.com/capacityType" => vec!["ON_DEMAND".to_owned()],
            "kubernetes.io/os" if into.ami_type.is_windows() => vec!["windows".to_owned()],
            "kubernetes.io/os" if !into.ami_type.is_custom() => vec!["linux".to_owned()],
            _ if may_be_lost(key) || key.contains("eksctl.io/node") => return vec![None],
            _ => Vec::new(),
        };
        known.into_iter().map(Some).collect()
    }

    fn unmet_label(self, placement: &Placement) -> Option<(String, &'static str)> {
        let is_unmet = |it: &&LabelRequirement| {
            let values = self.values_of(&it.key);
            !values.is_empty() && !values.iter().any(|value| it.is_met_by(value.as_deref()))
        };
        // One term is enough, so there is an obstacle only if each has one.
        let unmet: Option<Vec<_>> = placement.terms.iter().map(|term| term.iter().find(is_unmet)).collect();
        let LabelRequirement { key, values, must_have } = unmet?.first().copied()?;
        let label =
            quoted(&values.as_ref().map_or_else(|| key.clone(), |values| format!("{key}={}", values.join("|"))));
        let why = format!("it needs a node {} the label {label}", if *must_have { "with" } else { "without" });
        Some((why, "Change the new group's labels, or what the workload selects."))
    }

    /// A taint that the old group has too is one that an agent takes off each new node.
    fn taint(self, placement: &Placement) -> Option<(String, &'static str)> {
        let mut taints = self.into.taints.iter().filter(|taint| !self.from.taints.contains(taint));
        let taint = taints.find(|taint| placement.is_kept_off_by(taint))?;
        Some((
            format!("it does not tolerate the taint {}", quoted(&taint.to_string())),
            "Remove the taint, or have the workload tolerate it.",
        ))
    }

    fn volume(self, workload: &ObjectId, placement: &Placement) -> Option<(String, &'static str)> {
        let (zones, volumes) = (self.zones(), &self.facts.inspection.volumes);
        let mut own =
            volumes.iter().filter(|it| it.namespace == workload.namespace && placement.claims.contains(&it.claim));
        let stranded = own.find(|volume| !zones.is_empty() && volume.zones.is_disjoint(&zones))?;
        let why = format!(
            "the volume of its claim {} is in {}, where that group has no subnet",
            stranded.claim,
            listed(&stranded.zones)
        );
        Some((why, "Make the new group with a subnet in that zone."))
    }
}
