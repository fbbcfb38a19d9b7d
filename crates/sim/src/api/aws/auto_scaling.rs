//! Auto Scaling: the self-managed groups, and the one behind each of EKS's node groups.

use serde_json::{Value, json};

use super::{
    Answer, Effect,
    Handler::{Change, Read},
    Service, operation, page,
    wire::Protocol,
};
use crate::{
    base::{Call, Caller, Json, Refusal, refuse, to_json},
    model::World,
    safety,
    scenario::{Nodegroup, ScalingGroup},
};

pub(super) const SERVICE: Service = Service {
    name: "autoscaling",
    protocol: Protocol::Query,
    operations: &[
        operation("DescribeAutoScalingGroups", "", Read(describe_groups)),
        operation("DescribeAutoScalingInstances", "", Read(describe_instances)),
        operation("DescribeInstanceRefreshes", "", Read(describe_refreshes)),
        operation("StartInstanceRefresh", "", Change(start_refresh)),
        operation("UpdateAutoScalingGroup", "", Change(update)),
        operation(
            "SuspendProcesses",
            "",
            Change(|world, call| set_processes(world, call, |it| Some(json!({"ProcessName": it})))),
        ),
        operation("ResumeProcesses", "", Change(|world, call| set_processes(world, call, |_| None))),
        operation("TerminateInstanceInAutoScalingGroup", "", Change(terminate)),
    ],
};

const INVALID: &str = "ValidationError";

fn behind(world: &World, group: &Nodegroup) -> Value {
    let (members, template) = (Value::from(group.rest.clone()), world.managed_template(group));
    // The instance type is in the launch template or among the overrides, never both.
    let types = match template["LaunchTemplateData"].get("InstanceType") {
        Some(_) => Vec::new(),
        None => members["instanceTypes"].as_array().cloned().unwrap_or(vec![json!("t3.medium")]),
    };
    let tag = |key: String, value: &str| json!({"Key": key, "Value": value, "PropagateAtLaunch": true});
    let size = group.scaling_config;
    json!({
        "AutoScalingGroupName": members["resources"]["autoScalingGroups"][0]["name"],
        "MinSize": size.min_size, "MaxSize": size.max_size, "DesiredCapacity": size.desired_size,
        "DefaultCooldown": 300, "HealthCheckType": "EC2", "CreatedTime": world.scenario.now,
        "AvailabilityZones": [format!("{}a", world.region.name)],
        "VPCZoneIdentifier": members.list("/subnets").iter().filter_map(Value::as_str).collect::<Vec<_>>().join(","),
        "MixedInstancesPolicy": {"LaunchTemplate": {
            "LaunchTemplateSpecification": {"LaunchTemplateId": template["LaunchTemplateId"], "Version": "1"},
            "Overrides": types.iter().map(|it| json!({"InstanceType": it})).collect::<Value>(),
        }},
        "Tags": [
            tag(format!("kubernetes.io/cluster/{}", world.cluster.control_plane.name), "owned"),
            tag("eks:nodegroup-name".to_owned(), &group.nodegroup_name),
        ],
    })
}

fn served(group: &ScalingGroup) -> Value {
    let mut group = to_json(group);
    if let Some(members) = group.as_object_mut() {
        // Other calls describe these.
        members.retain(|key, _| !matches!(key.as_str(), "LifecycleHooks" | "ScalingPolicies"));
    }
    // Auto Scaling has chosen some type that meets the requirements.
    let instance_type = group.to_string().contains("InstanceRequirements").then_some("m6i.large");
    for member in group.get_mut("Instances").and_then(Value::as_array_mut).into_iter().flatten() {
        member.fill(json!({"HealthStatus": "Healthy",  "InstanceType": instance_type}));
    }
    group
}

fn describe_groups(world: &World, call: &Call) -> Answer {
    let managed = world.cluster.nodegroups.iter().map(|group| behind(world, group));
    let is_wanted = |group: &Value| {
        let passes = |filter: &Value| {
            let is_it = |tag: &Value| {
                filter["Name"] == format!("tag:{}", tag.text("/Key")) && filter.list("/Values").contains(&tag["Value"])
            };
            group.list("/Tags").iter().any(is_it)
        };
        call.input["AutoScalingGroupNames"]
            .as_array()
            .is_none_or(|names| names.contains(&group["AutoScalingGroupName"]))
            && call.input.list("/Filters").iter().all(passes)
    };
    let all = managed.chain(world.region.auto_scaling_groups.iter().map(served));
    page(world, call, ("AutoScalingGroups", "NextToken"), 50, all.filter(is_wanted).collect())
}

fn describe_instances(world: &World, call: &Call) -> Answer {
    let ids = call.input.list("/InstanceIds");
    if ids.len() > 50 {
        return refuse(INVALID, "The number of instance ids that may be passed in is limited to 50");
    }
    let describe = |id: &Value| {
        let group = served(world.region.scaling_group_of(id.text(""))?);
        let mut member = group.list("/Instances").iter().find(|it| it["InstanceId"] == *id)?.clone();
        member.fill(json!({"AutoScalingGroupName": group["AutoScalingGroupName"]}));
        Some(member)
    };
    page(world, call, ("AutoScalingInstances", "NextToken"), 50, ids.iter().filter_map(describe).collect())
}

fn find(world: &World, call: &Call) -> Result<ScalingGroup, Refusal> {
    let name = call.input.text("/AutoScalingGroupName");
    world
        .region
        .scaling_group(name)
        .cloned()
        .map_or_else(|| refuse(INVALID, format!("AutoScalingGroup name not found - {name}")), Ok)
}

fn store(world: &mut World, group: ScalingGroup) -> Result<Effect, Refusal> {
    let name = group.name.clone();
    if let Some(slot) = world.region.scaling_group_mut(&name) {
        *slot = group.clone();
    }
    world.scale(&name);
    Ok(Effect::Made(json!({})))
}

fn describe_refreshes(world: &World, call: &Call) -> Answer {
    let group = find(world, call)?;
    let describe = |(index, left): (usize, &Vec<String>)| {
        let status = if left.is_empty() { "Successful" } else { "InProgress" };
        json!({"InstanceRefreshId": format!("refresh-{index}"), "AutoScalingGroupName": group.name, "Status": status})
    };
    page(
        world,
        call,
        ("InstanceRefreshes", "NextToken"),
        50,
        group.refreshes.iter().enumerate().rev().map(describe).collect(),
    )
}

fn start_refresh(world: &mut World, call: &Call) -> Result<Effect, Refusal> {
    let mut group = find(world, call)?;
    if group.refreshes.iter().any(|left| !left.is_empty()) {
        return refuse("InstanceRefreshInProgress", "An Instance Refresh is already in progress.");
    }
    group.refreshes.push(group.staying().map(|it| it.instance_id.clone()).collect());
    store(world, group)
}

fn update(world: &mut World, call: &Call) -> Result<Effect, Refusal> {
    let (mut group, input) = (find(world, call)?, &call.input);
    let size = |key: &str| input[key].as_str().and_then(|size| size.parse::<u16>().ok());
    group.min_size = size("MinSize").unwrap_or(group.min_size);
    group.max_size = size("MaxSize").unwrap_or(group.max_size);
    // A lower maximum takes the desired capacity down with it.
    group.desired_capacity = size("DesiredCapacity").unwrap_or(group.desired_capacity.min(group.max_size));
    if !(group.min_size..=group.max_size.min(1_000)).contains(&group.desired_capacity) {
        return refuse(INVALID, "Desired capacity must be between the specified min size and max size");
    }
    let in_policy = input.pointer("/MixedInstancesPolicy/LaunchTemplate/LaunchTemplateSpecification");
    if let Some(template) = in_policy.or(input.get("LaunchTemplate")) {
        group.set_version(template.text("/Version"));
        if world.launch_of(&group).is_null() || template["LaunchTemplateId"] != group.template()["LaunchTemplateId"] {
            return refuse(INVALID, "You must use a valid fully-formed launch template.");
        }
    }
    if call.caller != Caller::Outsider {
        safety::before_group_update(world, &group, input, call.caller);
    }
    if size("DesiredCapacity").is_some() {
        world.alert_scaling_policy(&group.name);
    }
    store(world, group)
}

fn set_processes(world: &mut World, call: &Call, entry: fn(&Value) -> Option<Value>) -> Result<Effect, Refusal> {
    let (mut group, named) = (find(world, call)?, call.input.list("/ScalingProcesses"));
    group.suspended_processes.retain(|it| !named.contains(&it["ProcessName"]));
    group.suspended_processes.extend(named.iter().filter_map(entry));
    safety::before_any_write(world);
    store(world, group)
}

fn terminate(world: &mut World, call: &Call) -> Result<Effect, Refusal> {
    let id = call.input.text("/InstanceId");
    let group = world.region.scaling_group_of(id).filter(|group| group.staying().any(|it| it.instance_id == id));
    let Some(group) = group else {
        return refuse(INVALID, format!("Instance Id not found - No managed instance found for instance ID: {id}"));
    };
    let (name, shrinks) = (group.name.clone(), call.input["ShouldDecrementDesiredCapacity"] == "true");
    if shrinks && group.desired_capacity <= group.min_size {
        return refuse(INVALID, "Terminating instance without replacement will violate group's min size constraint.");
    }
    safety::before_termination(world, &name, id);
    world.terminate_member(&name, id);
    if let Some(group) = world.region.scaling_group_mut(&name) {
        group.desired_capacity -= u16::from(shrinks);
    }
    world.scale(&name);
    Ok(Effect::Made(json!({})))
}
