//! Self-managed groups, and Karpenter's and Auto Mode's pools.

use serde_json::{Value, json};
use stepup_core::cluster::{
    Allowance, CapacityType, DisruptionBudget, GroupInstance, ImageSource, Node, NodeClass, NodePool, Pin,
    ScalingGroup, Snapshot, UnsupportedSetting, VersionSelector,
};

pub(super) fn scaling_group(group: &ScalingGroup) -> Value {
    let has = |setting| group.unsupported.contains(&setting);
    let template = group.template.as_ref().map(|launch| {
        let version = match launch.version {
            VersionSelector::Number(number) => number.to_string(),
            VersionSelector::Latest => "$Latest".to_owned(),
            VersionSelector::Default => "$Default".to_owned(),
        };
        json!({"LaunchTemplateId": launch.id, "Version": version})
    });
    let member = |GroupInstance { id, zone, template, .. }: &GroupInstance| {
        let template =
            template.as_ref().map(|it| json!({"LaunchTemplateId": it.id, "Version": it.version.to_string()}));
        json!({"InstanceId": id, "AvailabilityZone": zone, "LaunchTemplate": template, "LifecycleState": has(UnsupportedSetting::Standby).then_some("Standby")})
    };
    // Only its canary needs an instance type, and any will do for that.
    let overrides =
        [json!({"InstanceType": "m6i.large", "ImageId": has(UnsupportedSetting::SeveralImages).then_some("ami-0")})];
    let distribution =
        json!({"OnDemandPercentageAboveBaseCapacity": if group.capacity_type == CapacityType::Spot { 0 } else { 100 }});
    let policy = template.map(|it| {
        json!({"LaunchTemplate": {"LaunchTemplateSpecification": it, "Overrides": overrides}, "InstancesDistribution": distribution})
    });
    let zones: std::collections::BTreeSet<_> = group.members.iter().map(|member| &member.zone).collect();
    json!({
        "AutoScalingGroupName": group.name, "DesiredCapacity": group.desired, "MinSize": group.min, "MaxSize": group.max,
        "MixedInstancesPolicy": policy,
        "LaunchConfigurationName": has(UnsupportedSetting::LaunchConfiguration).then_some("redacted"),
        "DesiredCapacityType": has(UnsupportedSetting::Weights).then_some("vcpu"),
        "WarmPoolConfiguration": has(UnsupportedSetting::WarmPool).then(|| json!({"MinSize": 0})),
        "VPCZoneIdentifier": Vec::from_iter(group.subnets.iter().map(|id| id.as_str())).join(","),
        "AvailabilityZones": Some(zones).filter(|zones| !zones.is_empty()),
        "SuspendedProcesses": group.suspended.iter().map(|name| json!({"ProcessName": name})).collect::<Value>(),
        "Instances": group.members.iter().filter(|member| !member.is_leaving()).map(member).collect::<Value>(),
    })
}

/// The NodePools and their classes, with a NodeClaim for each node that has drifted. The others get their class's image.
pub(super) fn pools(live: &Snapshot) -> Vec<Value> {
    let drifted = live.nodes.iter().filter(|node| live.pools.has_drifted(node));
    let claim =
        |node: &Node| json!({"kind": "NodeClaim", "metadata": {"name": node.name}, "status": {"imageID": "ami-0"}});
    live.pools.classes().map(class).chain(live.pools.all.iter().map(pool)).chain(drifted.map(claim)).collect()
}

fn class(class: &NodeClass) -> Value {
    let terms: Vec<_> = match &class.source {
        ImageSource::Pinned(Pin::Alias(alias)) => vec![json!({"alias": alias})],
        ImageSource::Pinned(Pin::Ids(ids)) => ids.iter().map(|id| json!({"id": id})).collect(),
        ImageSource::Pinned(Pin::Parameters(values)) => values.keys().map(|it| json!({"ssmParameter": it})).collect(),
        ImageSource::Parameters(_) | ImageSource::Search => vec![json!({"name": "redacted"})],
    };
    let images: Vec<_> = class.images.iter().map(|(id, name)| json!({"id": id, "name": name})).collect();
    json!({
        "kind": "EC2NodeClass",
        "metadata": {"name": class.name, "annotations": class.managed_by.map(super::kubernetes::marks_of)},
        "spec": {"amiSelectorTerms": terms},
        "status": {"amis": images},
    })
}

fn pool(NodePool { name, class, budgets, has_grace_period }: &NodePool) -> Value {
    let budget = |DisruptionBudget { nodes, schedule }: &DisruptionBudget| {
        let nodes = match nodes {
            Allowance::Nodes(count) => count.to_string(),
            Allowance::Percent(percent) => format!("{percent}%"),
        };
        let (cron, minutes) = schedule.as_ref().map(|it| (&it.cron, it.duration.as_mins())).unzip();
        json!({"nodes": nodes, "schedule": cron, "duration": minutes.map(|it| format!("{it}m"))})
    };
    let class = match class {
        Some(class) => json!({"kind": "EC2NodeClass", "name": class.name}),
        None => json!({"kind": "NodeClass", "name": name}),
    };
    // Neither time is read, and the nodes' ages must not make them expire.
    let claim = json!({"nodeClassRef": class, "expireAfter": "Never", "terminationGracePeriod": has_grace_period.then_some("24h")});
    let spec =
        json!({"template": {"spec": claim}, "disruption": {"budgets": Vec::from_iter(budgets.iter().map(budget))}});
    json!({"kind": "NodePool", "metadata": {"name": name}, "spec": spec})
}
