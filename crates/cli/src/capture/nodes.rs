//! Self-managed groups, and Karpenter's and Auto Mode's pools.

use serde_json::{Value, json};
use stepup_core::cluster::{
    CapacityType, DisruptionBudget, GroupInstance, ImageSource, NodePool, ScalingGroup, UnsupportedSetting,
    VersionSelector,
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
        "Instances": group.members.iter().filter(|member| !member.is_leaving).map(member).collect::<Value>(),
    })
}

/// The NodePool and, unless it is Auto Mode's, a node class of the same name.
pub(super) fn pool(NodePool { name, images, budget }: &NodePool) -> impl Iterator<Item = Value> {
    let terms = match images {
        ImageSource::Aws => None,
        ImageSource::Alias(alias) => Some(json!([{"alias": alias.0}])),
        ImageSource::Pinned => Some(json!([{"name": "redacted"}])),
    };
    let budgets = match budget {
        DisruptionBudget::Open => json!([]),
        DisruptionBudget::Scheduled => json!([{"nodes": "0", "schedule": "@daily"}]),
        DisruptionBudget::Zero => json!([{"nodes": "0"}]),
    };
    let class = json!({"kind": if terms.is_some() { "EC2NodeClass" } else { "NodeClass" }, "name": name});
    let spec = json!({"template": {"spec": {"nodeClassRef": class}}, "disruption": {"budgets": budgets}});
    let class = terms
        .map(|terms| json!({"kind": "EC2NodeClass", "metadata": {"name": name}, "spec": {"amiSelectorTerms": terms}}));
    class.into_iter().chain([json!({"kind": "NodePool", "metadata": {"name": name}, "spec": spec})])
}
