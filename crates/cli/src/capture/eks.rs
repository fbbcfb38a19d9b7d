//! What EKS says, in the shape of its replies.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
};

use serde_json::{Value, json};
use stepup_core::{
    checks::{Caller, Deprecation, Insight},
    cluster::{
        Addon, AvailableVersions, CapacityType, Cluster, ClusterVersion, MaxUnavailable, Nodegroup, Publisher,
        Snapshot, Status, SystemWorkload, Taint, UpdateConfig, UpdateStrategy, is_refused_by_kubelets,
    },
};

/// An update that is under way cannot be captured, so its resource is taken as it was before.
fn status(status: &Status) -> String {
    if *status == Status::Updating { Status::Active.to_string() } else { status.to_string() }
}

fn health(issues: &[String]) -> Option<Value> {
    let issue = |issue: &String| {
        let (code, message) = issue.split_once(": ").unwrap_or((issue, ""));
        json!({"code": code, "message": message})
    };
    (!issues.is_empty()).then(|| json!({"issues": issues.iter().map(issue).collect::<Value>()}))
}

pub(super) fn cluster(name: &str, cluster: &Cluster) -> Value {
    json!({
        "name": name,
        "version": cluster.version,
        "status": status(&cluster.status),
        "health": health(&cluster.issues),
        "resourcesVpcConfig": {"subnetIds": cluster.subnets},
    })
}

pub(super) fn cluster_version(offer: &ClusterVersion) -> Value {
    json!({
        "clusterVersion": offer.version,
        "defaultVersion": offer.is_default.then_some(true),
        "endOfStandardSupportDate": offer.standard_support_ends,
        "endOfExtendedSupportDate": offer.extended_support_ends,
    })
}

fn update_config(UpdateConfig { max_unavailable, strategy }: UpdateConfig) -> Value {
    let (key, limit) = match max_unavailable {
        MaxUnavailable::Nodes(nodes) => ("maxUnavailable", nodes),
        MaxUnavailable::Percent(percent) => ("maxUnavailablePercentage", percent),
    };
    json!({key: limit, "updateStrategy": (strategy == Some(UpdateStrategy::TerminateFirst)).then_some("MINIMAL")})
}

fn taint(taint: &Taint) -> Value {
    json!({"key": taint.key, "value": taint.value, "effect": taint.effect_for_eks()})
}

pub(super) fn nodegroup(group: &Nodegroup, selected_labels: &BTreeSet<&str>, live: &Snapshot) -> Value {
    let matters = |(key, _): &(&String, _)| selected_labels.contains(key.as_str()) || is_refused_by_kubelets(key);
    let labels: BTreeMap<_, _> = group.labels.iter().filter(matters).collect();
    let node = live.nodes.iter().find(|node| node.group.as_ref() == Some(&group.name));
    json!({
        "nodegroupName": group.name,
        "amiType": group.ami_type,
        "version": group.version,
        "releaseVersion": group.release,
        "status": status(&group.status),
        "health": health(&group.issues),
        "scalingConfig": {"minSize": group.min_size, "maxSize": group.max_size, "desiredSize": group.desired_size},
        "updateConfig": update_config(group.update_config),
        "taints": (!group.taints.is_empty()).then(|| Vec::from_iter(group.taints.iter().map(taint))),
        "capacityType": match group.capacity_type {
            CapacityType::OnDemand => "ON_DEMAND",
            CapacityType::Spot => "SPOT",
            CapacityType::Reserved => "CAPACITY_BLOCK",
        },
        "instanceTypes": node.and_then(|node| node.machine.instance_type.as_ref()).or(group.instance_types.first()).map(|it| [it]),
        "subnets": group.subnets,
        "labels": (!labels.is_empty()).then_some(labels),
        "launchTemplate": group.launch_template.as_ref().map(|it| json!({"id": it.id, "version": it.version.to_string()})),
    })
}

pub(super) fn addon(addon: &Addon, available: &AvailableVersions) -> Value {
    let is_others =
        available.addons.iter().any(|((name, _), it)| *name == addon.name && it.publisher == Publisher::Other);
    json!({
        "addonName": addon.name,
        "addonVersion": addon.version,
        "status": status(&addon.status),
        "health": health(&addon.issues),
        "serviceAccountRoleArn": addon.service_account_role_arn,
        "owner": is_others.then_some("another-publisher"),
    })
}

pub(super) fn absent_addons(live: &Snapshot) -> Value {
    let absent =
        SystemWorkload::ALL.into_iter().filter(|id| live.workload(*id).is_none() && live.addon(&id.addon()).is_none());
    absent.map(|id| json!(id.addon())).collect()
}

/// Each with its default first.
pub(super) fn catalogues(available: &AvailableVersions) -> Value {
    let mut all = json!({});
    for ((addon, version), catalogue) in &available.addons {
        let mut versions: Vec<_> = catalogue.versions.iter().collect();
        versions.sort_by_key(|&it| Reverse((Some(it) == catalogue.default.as_ref(), it)));
        all[addon.as_str()][version.to_string()] = json!(versions);
    }
    all
}

pub(super) fn insight(insight: &Insight) -> Value {
    let caller = |it: &Caller| json!({"userAgent": it.user_agent, "lastRequestTime": it.last_seen});
    let deprecation = |it: &Deprecation| {
        json!({
            "usage": it.usage,
            "replacedWith": it.replacement,
            "stopServingVersion": it.removed_in,
            "clientStats": it.callers.iter().map(caller).collect::<Value>(),
        })
    };
    json!({
        "id": insight.id,
        "name": insight.name,
        "kubernetesVersion": insight.version,
        "insightStatus": {"status": insight.status.to_string(), "reason": insight.reason},
        "recommendation": insight.recommendation,
        "categorySpecificSummary": {"deprecationDetails": insight.deprecations.iter().map(deprecation).collect::<Value>()},
    })
}
