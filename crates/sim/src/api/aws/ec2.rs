//! EC2's images, launch templates, subnets and instances.

use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::{Value, json};

use super::{
    Answer, Effect,
    Handler::{Change, Read},
    Service, operation, page,
    wire::Protocol,
};
use crate::{
    base::{Call, Json, Refusal, refuse},
    model::{Instance, Machine, World, drop_snapshots, vcpus_of},
    safety,
    scenario::Nodegroup,
};

pub(super) const SERVICE: Service = Service {
    name: "ec2",
    protocol: Protocol::Ec2,
    operations: &[
        operation("DescribeImages", "", Read(describe_images)),
        operation("DescribeLaunchTemplateVersions", "", Read(describe_template_versions)),
        operation("DescribeInstances", "", Read(describe_instances)),
        operation("DescribeInstanceTypes", "", Read(describe_instance_types)),
        operation("DescribeRegions", "", Read(describe_regions)),
        operation("DescribeSubnets", "", Read(describe_subnets)),
        operation("GetConsoleOutput", "", Read(get_console_output)),
        operation("CreateLaunchTemplateVersion", "", Change(|world, call| once(world, call, create_template_version))),
        operation("ModifyLaunchTemplate", "", Change(modify_template)),
        operation("RunInstances", "", Change(|world, call| once(world, call, run_instances))),
        operation("TerminateInstances", "", Change(terminate_instances)),
    ],
};

const STATE: &str = "instance-state-name";

const NO_TEMPLATE: &str = "InvalidLaunchTemplateId.NotFound";

/// A repeated `ClientToken` gets the first call's reply.
fn once(world: &mut World, call: &Call, make: fn(&mut World, &Call) -> Answer) -> Result<Effect, Refusal> {
    let token = call.input["ClientToken"].as_str();
    if let Some(reply) = token.and_then(|token| world.region.replies.get(token)) {
        return Ok(Effect::Replayed(reply.clone()));
    }
    if token.is_some_and(|token| token.len() > 64) {
        return refuse("InvalidParameterValue", "The client token is longer than 64 characters");
    }
    let reply = make(world, call)?;
    safety::before_any_change(world);
    world.region.replies.extend(token.map(|token| (token.to_owned(), reply.clone())));
    Ok(Effect::Made(reply))
}

/// Whether the call's filters all pass. Of the wildcards, only a final `*` is known.
fn passes(call: &Call, value_of: impl Fn(&str) -> Option<String>) -> bool {
    call.input.list("/Filters").iter().all(|filter| {
        let value = value_of(filter.text("/Name"));
        let mut patterns = filter.list("/Values").iter().filter_map(Value::as_str);
        value.is_some_and(|value| {
            patterns.any(|it| it.strip_suffix('*').map_or(value == it, |start| value.starts_with(start)))
        })
    })
}

fn is_among(call: &Call, list: &str, value: &Value) -> bool {
    call.input[list].as_array().is_none_or(|wanted| wanted.contains(value))
}

fn describe_images(world: &World, call: &Call) -> Answer {
    let is_wanted = |image: &&Value| {
        is_among(call, "ImageIds", &image["ImageId"])
            && is_among(call, "Owners", &image["OwnerId"])
            && passes(call, |name| (name == "name").then(|| image.text("/Name").to_owned()))
    };
    let found: Vec<_> = world.region.images.iter().filter(is_wanted).cloned().collect();
    if found.len() < call.input.list("/ImageIds").len() {
        return refuse("InvalidAMIID.NotFound", format!("The image id '{}' does not exist", call.input["ImageIds"]));
    }
    let render = |mut image: Value| {
        image.fill(json!({"ImageState": image["State"], "ImageOwnerId": image["OwnerId"]}));
        let is_sent = |key: &String| !["State", "OwnerId", "kubeletVersion"].contains(&key.as_str());
        if let Some(members) = image.as_object_mut() {
            members.retain(|key, _| is_sent(key));
        }
        image
    };
    page(world, call, ("ImagesSet", "NextToken"), 1_000, found.into_iter().map(render).collect())
}

fn group_with_template<'a>(world: &'a World, id: &str) -> Option<&'a Nodegroup> {
    world.cluster.nodegroups.iter().find(|group| world.managed_template(group)["LaunchTemplateId"] == id)
}

fn versions_of(world: &World, id: &str) -> Result<Vec<Value>, Refusal> {
    let managed = group_with_template(world, id).map(|group| world.managed_template(group));
    let versions: Vec<_> = world.template_versions(id).cloned().chain(managed).collect();
    if versions.is_empty() {
        refuse(NO_TEMPLATE, format!("The specified launch template {id} does not exist"))
    } else {
        Ok(versions)
    }
}

fn describe_template_versions(world: &World, call: &Call) -> Answer {
    let id = call.input.text("/LaunchTemplateId");
    let mut versions = versions_of(world, id)?;
    versions.retain(|version| {
        let number = &version["VersionNumber"];
        let aliases = ["$Latest", "$Default"].into_iter().filter(|it| world.template_number(id, it) == number.as_u64());
        aliases.map(Value::from).chain([number.to_string().into()]).any(|name| is_among(call, "Versions", &name))
    });
    page(world, call, ("LaunchTemplateVersionSet", "NextToken"), 200, versions)
}

fn create_template_version(world: &mut World, call: &Call) -> Answer {
    let (id, mut data) = (call.input.text("/LaunchTemplateId"), call.input["LaunchTemplateData"].clone());
    versions_of(world, id)?;
    if let Some(source) = call.input["SourceVersion"].as_str() {
        let source = world.template_number(id, source).and_then(|number| world.template_version(id, number));
        let source = source.map_or_else(
            || refuse("InvalidLaunchTemplateId.VersionNotFound", "The source version does not exist"),
            Ok,
        )?;
        // All is inherited but snapshots.
        let mut inherited = source["LaunchTemplateData"].clone();
        drop_snapshots(&mut inherited, |_| true);
        data.fill(inherited);
    }
    Ok(json!({"LaunchTemplateVersion": world.add_template_version(id, &data)}))
}

fn modify_template(world: &mut World, call: &Call) -> Result<Effect, Refusal> {
    let id = call.input.text("/LaunchTemplateId");
    versions_of(world, id)?;
    let Some(number) = world.template_number(id, call.input.text("/SetDefaultVersion")) else {
        return refuse("InvalidLaunchTemplateId.VersionNotFound", "The version does not exist");
    };
    for version in world.region.launch_template_versions.iter_mut().filter(|it| it["LaunchTemplateId"] == id) {
        *version.slot(&["DefaultVersion"]) = (version["VersionNumber"] == number).into();
    }
    safety::before_any_write(world);
    Ok(Effect::Made(json!({"LaunchTemplate": {"LaunchTemplateId": id, "DefaultVersionNumber": number}})))
}

fn run_instances(world: &mut World, call: &Call) -> Answer {
    let (input, id) = (&call.input, call.input.text("/LaunchTemplate/LaunchTemplateId"));
    let (versions, number) =
        (versions_of(world, id)?, world.template_number(id, input.text("/LaunchTemplate/Version")));
    let template = versions
        .into_iter()
        .find(|it| number.is_none_or(|number| it["VersionNumber"] == number))
        .unwrap_or(Value::Null);
    let data = &template["LaunchTemplateData"];
    let image = input["ImageId"].as_str().unwrap_or(data.text("/ImageId"));
    let self_managed = world.region.auto_scaling_groups.iter().find(|it| it.template()["LaunchTemplateId"] == id);
    let self_managed = self_managed.map(|group| {
        world.model_of(group, &json!({"LaunchTemplateId": id, "Version": template["VersionNumber"].to_string()}))
    });
    let mut group = group_with_template(world, id).cloned().or(self_managed);
    if let Some((group, user_data)) = group.as_mut().zip(input.get("UserData")) {
        group.rest.insert("userData".to_owned(), user_data.clone());
    }
    if input.get("SubnetId").is_some() && !data.list("/NetworkInterfaces").is_empty() {
        return refuse(
            "InvalidParameterCombination",
            "Network interfaces and an instance-level subnet ID may not be specified on the same request",
        );
    }
    if data.get("InstanceRequirements").is_some() {
        return refuse(
            "InvalidParameterCombination",
            "RunInstances takes no launch template with InstanceRequirements",
        );
    }
    let devices = input.get("BlockDeviceMappings").unwrap_or(&data["BlockDeviceMappings"]).list("");
    let is_root = |device: &&Value| device["DeviceName"] == world.root_device_of(image);
    if data["ImageId"] != image && devices.iter().filter(is_root).any(|it| it["Ebs"]["SnapshotId"].is_string()) {
        return refuse("InvalidBlockDeviceMapping", "snapshotId cannot be modified on root device");
    }
    if input.get("InstanceType").or(data.get("InstanceType")).is_none() {
        return refuse("MissingParameter", "The request must contain the parameter InstanceType");
    }
    if data["ImageId"] != image
        && world.region.images.iter().all(|it| it["ImageId"] != image || it["State"] != "available")
    {
        return refuse("InvalidAMIID.NotFound", format!("The image id '[{image}]' does not exist"));
    }
    // Outside the group's subnets, or without the cluster's security group, it cannot reach the cluster.
    let interface = &input["NetworkInterfaces"][0];
    let is_placed =
        |group: &Nodegroup| {
            group.rest.get("subnets").is_some_and(|subnets| {
                subnets.list("").contains(input.get("SubnetId").unwrap_or(&interface["SubnetId"]))
            }) && interface["Groups"] == data["NetworkInterfaces"][0]["Groups"]
        };
    let instance =
        world.launch_instance(image, group.filter(is_placed), input.list("/TagSpecifications/0/Tags").to_vec());
    Ok(json!({"InstancesSet": [{"InstanceId": instance, "ImageId": image, "InstanceState": {"Name": "pending"}}]}))
}

fn find_instance<'a>(world: &'a World, id: &Value) -> Result<(usize, &'a Instance), Refusal> {
    let found = world.region.instances.iter().enumerate().find(|(_, instance)| *id == instance.id);
    found.map_or_else(|| refuse("InvalidInstanceID.NotFound", format!("The instance ID {id} does not exist")), Ok)
}

fn describe_instances(world: &World, call: &Call) -> Answer {
    call.input.list("/InstanceIds").iter().try_for_each(|id| find_instance(world, id).map(drop))?;
    let value_of = |instance: &Instance, name: &str| match name.strip_prefix("tag:") {
        Some(key) => instance.tags.iter().find(|tag| tag["Key"] == key).map(|tag| tag.text("/Value").to_owned()),
        None if name == STATE => json!(instance.state).as_str().map(str::to_owned),
        None => (name == "image-id").then(|| instance.image.clone()),
    };
    let found = world
        .region
        .instances
        .iter()
        .filter(|it| is_among(call, "InstanceIds", &json!(it.id)) && passes(call, |name| value_of(it, name)));
    let reservation = |it: &Instance| json!({"InstancesSet": [{"InstanceId": it.id, "ImageId": it.image, "InstanceState": {"Name": it.state}, "TagSet": it.tags}]});
    let is_listed =
        call.input.get("InstanceIds").is_none() && passes(call, |name| (name == STATE).then(|| "running".to_owned()));
    let listed = if is_listed { world.machines().collect() } else { Vec::new() };
    let machines = listed.into_iter().map(|Machine { instance_type, is_spot, vcpus }| {
        json!({"InstancesSet": [{
            "InstanceType": instance_type,
            "InstanceLifecycle": is_spot.then_some("spot"),
            "InstanceState": {"Name": "running"},
            "CpuOptions": {"CoreCount": vcpus, "ThreadsPerCore": 1},
        }]})
    });
    page(world, call, ("ReservationSet", "NextToken"), 1_000, found.map(reservation).chain(machines).collect())
}

/// By the letters and the size in its name, which is right for the common families.
fn describe_instance_types(world: &World, call: &Call) -> Answer {
    let describe = |name: &Value| {
        let (family, vcpus) = (name.text("").split('.').next().unwrap_or(""), vcpus_of(name.text("")));
        let gib_each = match family.chars().next() {
            Some('c' | 't') => 2,
            Some('r') => 8,
            _ => 4,
        };
        let is_arm = family.split_once(|c: char| c.is_ascii_digit()).is_some_and(|(_, rest)| rest.starts_with('g'));
        json!({
            "InstanceType": name,
            "VCpuInfo": {"DefaultVCpus": vcpus},
            "MemoryInfo": {"SizeInMiB": vcpus * gib_each * 1024},
            "ProcessorInfo": {"SupportedArchitectures": [if is_arm { "arm64" } else { "x86_64" }]},
            "GpuInfo": family.starts_with(['g', 'p']).then(|| json!({"TotalGpuMemoryInMiB": 16_384})),
        })
    };
    page(
        world,
        call,
        ("InstanceTypeSet", "NextToken"),
        100,
        call.input.list("/Filters/0/Values").iter().map(describe).collect(),
    )
}

fn describe_subnets(world: &World, call: &Call) -> Answer {
    let is_wanted = |subnet: &&Value| {
        is_among(call, "SubnetIds", &subnet["SubnetId"])
            && passes(call, |name| (name == "subnet-id").then(|| subnet.text("/SubnetId").to_owned()))
    };
    let found: Vec<_> = world.subnets().filter(is_wanted).cloned().collect();
    if found.len() < call.input.list("/SubnetIds").len() {
        return refuse(
            "InvalidSubnetID.NotFound",
            format!("The subnet ID '{}' does not exist", call.input["SubnetIds"]),
        );
    }
    page(world, call, ("SubnetSet", "NextToken"), 1_000, found)
}

fn get_console_output(world: &World, call: &Call) -> Answer {
    let (_, instance) = find_instance(world, &call.input["InstanceId"])?;
    Ok(json!({"InstanceId": instance.id, "Output": STANDARD.encode(&instance.console)}))
}

fn terminate_instances(world: &mut World, call: &Call) -> Result<Effect, Refusal> {
    for id in call.input.list("/InstanceIds") {
        let (index, _) = find_instance(world, id)?;
        world.terminate_instance(index);
    }
    Ok(Effect::Made(json!({})))
}

/// An account has enabled those in which it has a cluster, and the one that is asked.
fn describe_regions(world: &World, call: &Call) -> Answer {
    let own = world.clusters().filter(|(_, it)| it.account == call.account).map(|(_, it)| &it.region);
    let names = std::collections::BTreeSet::from_iter(own.chain([&call.region]));
    Ok(json!({"Regions": names.into_iter().map(|name| json!({"RegionName": name})).collect::<Value>()}))
}
