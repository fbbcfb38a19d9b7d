//! The permissions that each call needs: its own action on its resource, and those that AWS checks besides.

use serde_json::Value;

use super::stack_reads::reads_of_change_set;
use crate::{
    base::{BUCKET, Call, Json, Place},
    model::{
        World,
        iam::policy::{Need, account_of},
        stacks::template::find_all,
    },
};

pub(crate) fn needs_of(world: &World, action: &str, call: &Call) -> Vec<Need> {
    let place = Place { account: &call.account, region: &call.region, ..world.region.place() };
    let (input, on) = (&call.input, |resource: String| vec![Need::new(action, resource)]);
    let text = |pointer| input.text(pointer).to_owned();
    match action.split_once(':').unwrap_or_default() {
        ("sts", "GetCallerIdentity") => Vec::new(),
        ("sts", _) => vec![Need::new(action, text("/RoleArn")).owned_by(account_of(input.text("/RoleArn")))],
        ("iam", _) => on(text("/PolicySourceArn")),
        ("lambda", _) => {
            let name = input.text("/FunctionName");
            let arn = if name.starts_with("arn:") {
                name.to_owned()
            } else {
                place.arn("lambda", &format!("function:{name}"))
            };
            vec![Need::new("lambda:InvokeFunction", &arn).owned_by(account_of(&arn))]
        }
        ("sns", _) => on(text("/TopicArn")),
        ("states", "DescribeExecution") => on(text("/executionArn")),
        ("states", "StartExecution") => on(text("/stateMachineArn")),
        ("states", _) => on(world.scenario.machine_arn("upgrade")),
        ("events", _) => {
            let entry = |it: &Value| {
                Need::new(action, place.arn("events", "event-bus/default")).with("events:source", it.text("/Source"))
            };
            input.list("/Entries").iter().map(entry).collect()
        }
        ("ecr", "BatchGetImage") => {
            let registry = Place { account: input["registryId"].as_str().unwrap_or(place.account), ..place };
            on(registry.arn("ecr", &format!("repository/{}", input.text("/repositoryName"))))
        }
        ("ssm", _) => {
            let names = input.list("/Names").iter().chain(input.get("Name")).chain(input.get("Path"));
            names.map(|name| Need::new(action, parameter_arn(place, name.text("")))).collect()
        }
        ("s3", _) => s3(world, action, input),
        ("eks", _) => eks(world, action, input),
        ("ec2", _) => ec2(world, action, input),
        ("autoscaling", name) if !name.starts_with("Describe") => auto_scaling(world, action, input),
        ("cloudformation", _) => cloudformation(world, action, input),
        ("monitoring", name) => vec![Need::new(&format!("cloudwatch:{name}"), "*")],
        _ => on("*".to_owned()),
    }
}

/// AWS's public parameters are in no account.
fn parameter_arn(place: Place<'_>, name: &str) -> String {
    let account = if name.starts_with("/aws/service/") { "" } else { place.account };
    Place { account, ..place }.arn("ssm", &format!("parameter/{}", name.trim_start_matches('/')))
}

fn in_bucket(world: &World, action: &str, path: &str) -> Need {
    Need::new(action, format!("arn:{}:s3:::{BUCKET}{path}", world.region.partition()))
        .owned_by(world.scenario.home().account)
}

fn s3(world: &World, action: &str, input: &Value) -> Vec<Need> {
    let (key, listing) = (input.text("/Key"), in_bucket(world, "s3:ListBucket", ""));
    let object = |action| in_bucket(world, action, &format!("/{key}"));
    match action {
        _ if input["Bucket"] != BUCKET => {
            vec![Need::new(action, format!("arn:{}:s3:::{}/{key}", world.region.partition(), input.text("/Bucket")))]
        }
        "s3:ListObjectsV2" => vec![listing],
        // Who may not list is not told that an object is missing.
        "s3:GetObject" if !world.bucket.contains_key(key) => vec![object(action), listing],
        _ if input["IfMatch"].is_string() => vec![object(action), object("s3:GetObject")],
        _ => vec![object(action)],
    }
}

fn eks_resource(world: &World, input: &Value) -> String {
    let cluster = input["clusterName"].as_str().unwrap_or(input.text("/name"));
    let resource = match (input["nodegroupName"].as_str(), input["addonName"].as_str()) {
        _ if cluster.is_empty() => return "*".to_owned(),
        (Some(group), _) => format!("nodegroup/{cluster}/{group}/id"),
        (_, Some(addon)) => format!("addon/{cluster}/{addon}/id"),
        _ => format!("cluster/{cluster}"),
    };
    world.region.arn("eks", &resource)
}

fn pass_role(role: &str, service: &str) -> Need {
    Need::new("iam:PassRole", role).with("iam:PassedToService", service)
}

/// A launch from a template, which passes the node's role.
fn launch(world: &World, id: &str) -> Vec<Need> {
    let template = world.region.arn("ec2", &format!("launch-template/{id}"));
    let mut needs = vec![
        Need::new("ec2:RunInstances", world.region.arn("ec2", "instance/*")).with("ec2:LaunchTemplate", &template),
        pass_role(&world.region.arn("iam", "role/node"), &format!("ec2.{}", world.region.place().url_suffix())),
    ];
    // These resources of a launch have no `ec2:LaunchTemplate` key.
    for data in world.template_versions(id).map(|version| &version["LaunchTemplateData"]) {
        let licences = find_all(data, "LicenseConfigurationArn");
        let named = licences.into_iter().chain(find_all(data, "CapacityReservationResourceGroupArn"));
        needs.extend(named.map(|arn| Need::new("ec2:RunInstances", arn.text(""))));
        if data["InstanceMarketOptions"]["MarketType"] == "spot" {
            needs.push(Need::new("ec2:RunInstances", world.region.arn("ec2", "spot-instances-request/*")));
        }
    }
    needs
}

fn eks(world: &World, action: &str, input: &Value) -> Vec<Need> {
    let mut needs = vec![Need::new(action, eks_resource(world, input))];
    needs.extend(input["serviceAccountRoleArn"].as_str().map(|role| pass_role(role, "eks.amazonaws.com")));
    let group = world.cluster.group(input.text("/nodegroupName"));
    // EKS makes sure that the caller could launch from the group's template.
    if action == "eks:UpdateNodegroupVersion"
        && let Some((template, _)) = group.and_then(|group| group.template())
    {
        needs.extend(launch(world, template));
        needs.push(Need::new("ec2:DescribeLaunchTemplateVersions", "*"));
    }
    needs
}

fn ec2(world: &World, action: &str, input: &Value) -> Vec<Need> {
    let instance = |id: &str| world.region.arn("ec2", &format!("instance/{id}"));
    match action {
        "ec2:RunInstances" => {
            let tags = Need::new("ec2:CreateTags", instance("*")).with("ec2:CreateAction", "RunInstances");
            let mut needs = launch(world, input.text("/LaunchTemplate/LaunchTemplateId"));
            needs.extend(input.get("TagSpecifications").map(|_| tags));
            needs
        }
        "ec2:TerminateInstances" => {
            let need = |id: &Value| {
                let tags = world.region.instances.iter().filter(|it| *id == it.id).flat_map(|it| &it.tags);
                tags.fold(Need::new(action, instance(id.text(""))), |need, tag| {
                    need.with(&format!("aws:ResourceTag/{}", tag.text("/Key")), tag.text("/Value"))
                })
            };
            input.list("/InstanceIds").iter().map(need).collect()
        }
        _ => vec![Need::new(action, "*")],
    }
}

fn auto_scaling(world: &World, action: &str, input: &Value) -> Vec<Need> {
    let group = world
        .region
        .scaling_group(input.text("/AutoScalingGroupName"))
        .or(world.region.scaling_group_of(input.text("/InstanceId")));
    let mut needs = Vec::from_iter(
        group.and_then(|it| it.rest.get("AutoScalingGroupARN")).map(|arn| Need::new(action, arn.text(""))),
    );
    // Auto Scaling makes sure that the caller could launch from a template that it is given.
    let is_given = input.get("LaunchTemplate").or(input.get("MixedInstancesPolicy")).is_some();
    if is_given && let Some(group) = group {
        needs.extend(launch(world, group.template().text("/LaunchTemplateId")));
    }
    needs
}

fn cloudformation(world: &World, action: &str, input: &Value) -> Vec<Need> {
    let stack = world.region.stack(input.text("/StackName"));
    let mut needs = vec![Need::new(action, stack.map_or("*", |stack| stack.id()))];
    let (Some(stack), "cloudformation:CreateChangeSet") = (stack, action) else { return needs };
    let key = input["TemplateURL"].as_str().and_then(|url| url.splitn(4, '/').nth(3));
    needs.extend(key.map(|key| in_bucket(world, "s3:GetObject", &format!("/{key}"))));
    if input.get("Tags").is_some() {
        needs.push(Need::new("cloudformation:TagResource", stack.id()));
    }
    if stack.get("RoleARN").is_null() {
        needs.extend(reads_of_change_set(world, stack));
        let resolved = stack.get("Parameters").list("").iter().filter(|it| it.get("ResolvedValue").is_some());
        needs.extend(
            resolved.map(|it| {
                Need::new("ssm:GetParameters", parameter_arn(world.region.place(), it.text("/ParameterValue")))
            }),
        );
    }
    needs
}

/// What CloudFormation needs of whoever it acts as, to update a resource of this `kind` by `input`.
pub(crate) fn needs_of_stack(world: &World, kind: &str, action: &str, input: &Value) -> Vec<Need> {
    let (own, anywhere): (&[&str], &[&str]) = match kind {
        "AWS::EKS::Nodegroup" => (
            &[
                "UpdateNodegroupConfig",
                "DescribeNodegroup",
                "DescribeUpdate",
                "ListUpdates",
                "TagResource",
                "UntagResource",
            ],
            &["iam:GetRole"],
        ),
        "AWS::AutoScaling::AutoScalingGroup" => {
            let reads = ["AutoScalingGroups", "ScalingActivities", "LifecycleHooks", "NotificationConfigurations"];
            let reads = reads.iter().map(|name| Need::new(&format!("autoscaling:Describe{name}"), "*"));
            return reads.chain(auto_scaling(world, action, input)).collect();
        }
        "AWS::EKS::Addon" => (&["DescribeAddon"], &[]),
        "AWS::EKS::Cluster" => (&["DescribeCluster", "DescribeUpdate"], &[]),
        _ => (&[], &["ec2:DescribeLaunchTemplates"]),
    };
    let own = own.iter().map(|name| Need::new(&format!("eks:{name}"), eks_resource(world, input)));
    own.chain(anywhere.iter().map(|action| Need::new(action, "*"))).chain(eks(world, action, input)).collect()
}
