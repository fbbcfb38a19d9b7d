//! Widths, moves, prepared launch template versions, and what Auto Scaling does by itself, added to a generated scenario.

use serde_json::{Value, json};

use super::{
    Dice,
    cluster::{Cluster, Group, Image, Minor, Owner},
};

pub(super) fn add(scenario: &mut Value, request: &mut Value, cluster: &Cluster, dice: &mut Dice) {
    for group in &cluster.groups {
        let width = dice.pick([json!(null), json!("auto"), json!("auto"), json!(2), json!("100%")]);
        request["nodegroups"][&group.name]["maxUnavailable"] = width;
    }
    for group in list(scenario, "nodegroups") {
        let configs = [
            json!({"maxUnavailable": 1}),
            json!({"maxUnavailable": 3}),
            json!({"maxUnavailablePercentage": 100, "updateStrategy": "MINIMAL"}),
        ];
        group["updateConfig"] = dice.pick(configs);
    }
    let mut faults = Vec::new();
    for group in list(scenario, "autoScalingGroups") {
        faults.extend(busy_scaling(group, dice));
    }
    for _ in 0..2 {
        let (action, after) = ("eks:UpdateNodegroupConfig", dice.within(0..=3));
        let hiccups = [
            json!({"lostReply": {"action": action}}),
            json!({"killed": {"action": action, "after": after}}),
            json!({"error": {"action": action, "code": "ServerException", "after": after, "times": 3}}),
        ];
        faults.push(dice.pick(hiccups));
    }
    push(scenario, "faults", faults);

    match dice.among(&cluster.groups) {
        Some(group) if dice.one_in(2) => add_move(scenario, request, cluster, group),
        Some(group) => add_prepared_version(scenario, request, cluster, group, dice),
        None => {}
    }
}

fn list<'a>(scenario: &'a mut Value, key: &str) -> impl Iterator<Item = &'a mut Value> {
    scenario[key].as_array_mut().into_iter().flatten()
}

fn push(scenario: &mut Value, key: &str, items: impl IntoIterator<Item = Value>) {
    if let Some(list) = scenario[key].as_array_mut() {
        list.extend(items);
    }
}

/// Returns the fault, if any, with which someone refreshes its instances.
fn busy_scaling(group: &mut Value, dice: &mut Dice) -> Option<Value> {
    let mut hooks = Vec::new();
    for transition in ["LAUNCHING", "TERMINATING"].into_iter().filter(|_| dice.one_in(3)).collect::<Vec<_>>() {
        let transition = format!("autoscaling:EC2_INSTANCE_{transition}");
        hooks.push(json!({"LifecycleTransition": transition, "completedAfter": dice.pick([20, 200, 1_000])}));
    }
    group["LifecycleHooks"] = hooks.into();
    if dice.one_in(3) {
        group["ScalingPolicies"] = json!([{"PolicyType": "TargetTrackingScaling"}]);
    }
    if dice.one_in(4) {
        group["NewInstancesProtectedFromScaleIn"] = true.into();
    }
    let input = json!({"AutoScalingGroupName": group["AutoScalingGroupName"]});
    let call = json!({"second": dice.within(0..=1_500), "action": "autoscaling:StartInstanceRefresh", "input": input});
    dice.one_in(4).then(|| json!({"outsideCall": call}))
}

fn add_move(scenario: &mut Value, request: &mut Value, cluster: &Cluster, group: &Group) {
    // An emptied group keeps its version, which rightly blocks a hop too far ahead of it, or a parameter that it shares.
    let is_strict = list(scenario, "faults").any(|fault| fault["strictNodeLag"] == true);
    let lag_max = if is_strict { 1 } else { 3 };
    if group.owner == Owner::Platform || (!group.is_self_managed && cluster.target.0 - group.version.0 > lag_max) {
        return;
    }
    let ami_type = match group.image {
        Image::Stock(ami_type) if !ami_type.starts_with("AL2_") => ami_type,
        _ => "AL2023_x86_64_STANDARD",
    };
    let sizes = json!({"minSize": 0, "maxSize": 40, "desiredSize": 0});
    push(scenario, "nodegroups", [json!({"nodegroupName": "sibling", "amiType": ami_type, "scalingConfig": sizes})]);
    let options = &mut request["nodegroups"][&group.name];
    (options["drainInto"], options["imageParameter"]) = ("sibling".into(), Value::Null);
}

fn add_prepared_version(scenario: &mut Value, request: &mut Value, cluster: &Cluster, group: &Group, dice: &mut Dice) {
    // A group on `$Latest` would launch it before the control plane is ready for it.
    let follows_latest =
        |it: &mut Value| it["AutoScalingGroupName"] == group.name && it.to_string().contains("$Latest");
    if !group.is_custom() || group.is_in_a_stack() || list(scenario, "autoScalingGroups").any(follows_latest) {
        return;
    }
    let image = group.image.id(Minor(dice.within(cluster.version.0..=cluster.target.0)), 0);
    let data = json!({"ImageId": image, "InstanceType": "m6i.large", "UserData": "IyEvYmluL3No"});
    let version = json!({"LaunchTemplateId": group.template_id(), "VersionNumber": 2, "LaunchTemplateData": data});
    push(scenario, "launchTemplateVersions", [version]);
    request["nodegroups"][&group.name]["launchTemplateVersion"] = 2.into();
}
