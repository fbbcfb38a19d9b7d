//! Accounting for every node: who owns it, and how it reaches the target.

use std::collections::BTreeMap;

use super::Facts;
use crate::{
    base::{
        Code, Finding, NOTHING_TO_DO,
        text::{counted, listed},
    },
    change::{Change, Drift},
    cluster::{Node, Nodegroup, Pool, Resource, Snapshot},
    state::Ahead,
};

pub(super) fn check(facts @ Facts { snapshot, .. }: Facts<'_>, ahead: Ahead<'_>) -> Vec<Finding> {
    let mut owners: BTreeMap<String, Vec<&Node>> = BTreeMap::new();
    for node in snapshot.staying_nodes() {
        owners.entry(node.owner()).or_default().push(node);
    }
    let mut findings: Vec<_> = owners.values().filter_map(|nodes| held(nodes, facts, ahead)).collect();
    findings.extend(unowned(snapshot, ahead));
    // Where all are in managed groups, the changes say it all. Later legs would tell of fewer.
    if ahead.is_whole() && snapshot.staying_nodes().any(|node| !is_managed(node, snapshot)) {
        findings.extend(owners.iter().filter_map(|(owner, nodes)| {
            let has =
                if nodes.first()?.is_unowned() { "No group or pool owns".to_owned() } else { format!("{owner} has") };
            let message = format!("{has} {}, {}", counted(nodes.len(), "node"), fate(nodes, snapshot, ahead)?);
            Some(Code::NodesOwned.info(owner, message, NOTHING_TO_DO))
        }));
    }
    findings
}

fn is_managed(node: &Node, snapshot: &Snapshot) -> bool {
    node.group.as_ref().and_then(|name| snapshot.group(name)).is_some_and(|group| group.self_managed.is_none())
}

fn fate(nodes: &[&Node], snapshot: &Snapshot, ahead: Ahead<'_>) -> Option<String> {
    let (node, oldest) = (nodes.first()?, nodes.iter().map(|node| node.kubelet).min()?);
    Some(match (&node.group, &node.pool) {
        (Some(group), _) if let Some(change) = ahead.moves().find(|it| it.from.name == *group) => {
            format!("which the run drains into nodegroup/{}", change.into.name)
        }
        (Some(group), _) if ahead.roll_of(group).is_some() => {
            if is_managed(node, snapshot) {
                "which EKS replaces".to_owned()
            } else {
                "self-managed, which the run drains and replaces".to_owned()
            }
        }
        (_, Some(pool)) if ahead.touches(&Resource::Pool(pool.clone())) => match pool {
            Pool::Fargate => "whose pods the run restarts".to_owned(),
            _ if ahead.changes().filter_map(Change::pool).any(|it| it.pool == *pool && it.drift == Drift::Hold) => {
                format!(
                    "which {} replaces when the run takes its hold off. Until then consolidation pauses. The hold stops \
                 neither expiry nor an interruption, and a new node gets the new image",
                    pool.owner()
                )
            }
            _ => format!("which {} replaces while the run waits", pool.owner()),
        },
        _ => format!("left on {oldest}"),
    })
}

fn held(nodes: &[&Node], Facts { inspection, .. }: Facts<'_>, ahead: Ahead<'_>) -> Option<Finding> {
    let pool = nodes.first()?.pool.as_ref().filter(|pool| ahead.touches(&Resource::Pool((*pool).clone())))?;
    let old = nodes.iter().filter(|node| node.kubelet < ahead.target);
    let held: Vec<_> =
        old.filter_map(|it| Some(format!("{} ({})", it.name, inspection.summary.holds.get(&it.name)?))).collect();
    let message = format!("Nodes of {pool} are held where they are: {}.", listed(&held));
    (!held.is_empty())
        .then(|| Code::NodeHeld.warning(pool, message, "Release or replace them, or the run ends Incomplete."))
}

fn unowned(snapshot: &Snapshot, Ahead { target, .. }: Ahead<'_>) -> Option<Finding> {
    let old = snapshot.staying_nodes().filter(|node| node.is_unowned() && node.kubelet < target);
    let names: Vec<_> = old.map(Node::name_and_kind).collect();
    let message =
        format!("These nodes are in no group or pool, so this run does not replace them: {}.", listed(&names));
    let remedy = format!("Replace them once the control plane is at {target}. Until then runs end Incomplete.");
    (!names.is_empty()).then(|| Code::NodesUnmanaged.warning("nodes", message, remedy))
}

pub(super) fn unsupported(Facts { snapshot, .. }: Facts<'_>, ahead: Ahead<'_>) -> Vec<Finding> {
    let rolling = snapshot.groups.iter().filter(|group| ahead.roll_of(&group.name).is_some());
    rolling.filter_map(Nodegroup::obstacle).collect()
}
