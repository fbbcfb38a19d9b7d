//! CloudFormation's describe calls.

use serde_json::{Value, json};

use super::{Answer, Call, Handler::Read, Refusal, Service, operation, page, refuse, wire::Protocol};
use crate::{
    json::{Json, hash},
    scenario::Stack,
    world::World,
};

pub(super) const SERVICE: Service = Service {
    name: "cloudformation",
    protocol: Protocol::Query,
    operations: &[
        operation("DescribeStacks", "", Read(describe_stacks)),
        operation("DescribeStackResources", "", Read(describe_stack_resources)),
        operation("ListStackResources", "", Read(list_stack_resources)),
    ],
};

fn id_of(world: &World, stack: &Stack) -> String {
    let made_up =
        || world.state.arn("cloudformation", &format!("stack/{}/{}", stack.stack_name, hash(&stack.stack_name, 12)));
    stack.rest.get("StackId").and_then(Value::as_str).map_or_else(made_up, str::to_owned)
}

fn find<'a>(world: &'a World, call: &Call) -> Result<&'a Stack, Refusal> {
    let (name, physical_id) = (call.input.text("/StackName"), call.input["PhysicalResourceId"].as_str());
    let is_it = |stack: &&Stack| match physical_id {
        Some(physical_id) => stack.resources.values().any(|id| id == physical_id),
        None => stack.stack_name == name || id_of(world, stack) == name,
    };
    let missing = || refuse("ValidationError", format!("Stack for {} does not exist", physical_id.unwrap_or(name)));
    world.state.stacks.iter().find(is_it).map_or_else(missing, Ok)
}

fn describe_stacks(world: &World, call: &Call) -> Answer {
    let stack = find(world, call)?;
    let mut described = Value::Object(stack.rest.clone());
    described.fill(json!({
        "StackName": stack.stack_name,
        "StackId": id_of(world, stack),
        "StackStatus": "CREATE_COMPLETE",
        "CreationTime": world.time(0),
    }));
    Ok(json!({"Stacks": [described]}))
}

fn resources(world: &World, stack: &Stack) -> Vec<Value> {
    let template: Value = serde_saphyr::from_str(&stack.template_body).unwrap_or(Value::Null);
    let resource = |(logical, physical): (&String, &String)| {
        let by_shape = match physical {
            id if id.contains('/') => "AWS::EKS::Nodegroup",
            id if id.contains('|') => "AWS::EKS::Addon",
            id if id.starts_with("lt-") => "AWS::EC2::LaunchTemplate",
            _ => "AWS::EKS::Cluster",
        };
        json!({
            "LogicalResourceId": logical,
            "PhysicalResourceId": physical,
            "ResourceType": template["Resources"][logical]["Type"].as_str().unwrap_or(by_shape),
            "ResourceStatus": "CREATE_COMPLETE",
        })
    };
    stack
        .resources
        .iter()
        .map(resource)
        .map(|mut it| {
            it.fill(json!({"LastUpdatedTimestamp": world.time(0)}));
            it
        })
        .collect()
}

fn describe_stack_resources(world: &World, call: &Call) -> Answer {
    let stack = find(world, call)?;
    let mut found = resources(world, stack);
    found.truncate(100);
    let common = json!({"StackName": stack.stack_name, "StackId": id_of(world, stack), "Timestamp": world.time(0)});
    found.iter_mut().for_each(|resource| resource.fill(common.clone()));
    Ok(json!({"StackResources": found}))
}

fn list_stack_resources(world: &World, call: &Call) -> Answer {
    page(world, call, ("StackResourceSummaries", "NextToken"), 100, resources(world, find(world, call)?))
}
