//! CloudFormation's describe calls.

use serde_json::{Value, json};

use super::{
    Answer,
    Handler::{Change, Read},
    Service, change_sets, operation, page,
    wire::Protocol,
};
use crate::{
    base::{Call, Json, Refusal, STACK, refuse},
    model::{
        World,
        stacks::template::{find_all, parse},
    },
    scenario::{Fault, Stack},
};

pub(super) const SERVICE: Service = Service {
    name: "cloudformation",
    protocol: Protocol::Query,
    operations: &[
        operation("DescribeStacks", "", Read(describe_stacks)),
        operation("DescribeStackResources", "", Read(describe_stack_resources)),
        operation("ListStackResources", "", Read(list_stack_resources)),
        operation("DescribeStackEvents", "", Read(describe_stack_events)),
        operation("GetTemplate", "", Read(get_template)),
        operation("ListExports", "", Read(list_exports)),
        operation("DescribeChangeSet", "", Read(change_sets::describe)),
        operation("CreateChangeSet", "", Change(change_sets::create)),
        operation("ExecuteChangeSet", "", Change(change_sets::execute)),
        operation("DeleteChangeSet", "", Change(change_sets::delete)),
    ],
};

pub(super) fn find<'a>(world: &'a World, call: &Call) -> Result<&'a Stack, Refusal> {
    let (name, physical_id) = (call.input.text("/StackName"), call.input["PhysicalResourceId"].as_str());
    let found = match physical_id {
        Some(physical_id) => {
            world.region.stacks.iter().find(|stack| stack.resources.values().any(|id| id == physical_id))
        }
        None => world.region.stack(name),
    };
    found.map_or_else(
        || refuse("ValidationError", format!("Stack for {} does not exist", physical_id.unwrap_or(name))),
        Ok,
    )
}

/// Every stack's template has been parsed once already.
fn template_of(stack: &Stack) -> Value {
    parse(&stack.template_body).unwrap_or(Value::Null)
}

/// With `NoEcho` values as asterisks.
pub(super) fn shown_parameters(stack: &Stack) -> Value {
    let (template, mut parameters) = (template_of(stack), stack.get("Parameters").list("").to_vec());
    for parameter in &mut parameters {
        if template["Parameters"][parameter.text("/ParameterKey")]["NoEcho"].to_string().contains("true") {
            *parameter.slot(&["ParameterValue"]) = "****".into();
        }
    }
    parameters.into()
}

fn describe_stacks(world: &World, call: &Call) -> Answer {
    let describe = |stack: &Stack| {
        let mut described = json!({"StackName": stack.stack_name, "Parameters": shown_parameters(stack)});
        described.fill(stack.rest.clone().into());
        described
    };
    match call.input.get("StackName") {
        Some(name)
            if name == STACK
                && call.account == world.scenario.home().account
                && call.region == world.scenario.home().region =>
        {
            let stack = json!({"StackName": STACK, "StackStatus": "CREATE_COMPLETE", "CreationTime": world.scenario.now, "Outputs": world.grants.outputs});
            Ok(json!({"Stacks": [stack]}))
        }
        Some(_) => Ok(json!({"Stacks": [describe(find(world, call)?)]})),
        None => page(world, call, ("Stacks", "NextToken"), 100, world.region.stacks.iter().map(describe).collect()),
    }
}

fn resources(stack: &Stack, time_member: &str) -> Vec<Value> {
    let template = template_of(stack);
    let resource = |(logical, physical): (&String, &String)| {
        let by_shape = match physical {
            id if id.contains('/') => "AWS::EKS::Nodegroup",
            id if id.contains('|') => "AWS::EKS::Addon",
            id if id.starts_with("lt-") => "AWS::EC2::LaunchTemplate",
            _ if logical == "CDKMetadata" => "AWS::CDK::Metadata",
            _ => "AWS::EKS::Cluster",
        };
        json!({
            "LogicalResourceId": logical,
            "PhysicalResourceId": physical,
            "ResourceType": template["Resources"][logical]["Type"].as_str().unwrap_or(by_shape),
            "ResourceStatus": "CREATE_COMPLETE",
            time_member: stack.get("CreationTime"),
        })
    };
    stack.resources.iter().map(resource).collect()
}

fn describe_stack_resources(world: &World, call: &Call) -> Answer {
    let stack = find(world, call)?;
    let mut found = resources(stack, "Timestamp");
    found.truncate(100);
    for resource in found.iter_mut() {
        resource.fill(json!({"StackName": stack.stack_name, "StackId": stack.id()}));
    }
    Ok(json!({"StackResources": found}))
}

fn list_stack_resources(world: &World, call: &Call) -> Answer {
    page(
        world,
        call,
        ("StackResourceSummaries", "NextToken"),
        100,
        resources(find(world, call)?, "LastUpdatedTimestamp"),
    )
}

fn describe_stack_events(world: &World, call: &Call) -> Answer {
    let stack = find(world, call)?;
    let events = world.region.stack_events.iter().rev().filter(|event| event["StackId"] == stack.id());
    let named = |mut event: Value| {
        event.fill(json!({"StackName": stack.stack_name}));
        event
    };
    page(world, call, ("StackEvents", "NextToken"), 100, events.cloned().map(named).collect())
}

fn get_template(world: &World, call: &Call) -> Answer {
    let stack = find(world, call)?;
    let is_processed = call.input["TemplateStage"] != "Original" && template_of(stack).get("Transform").is_some();
    let body = if is_processed { template_of(stack).to_string() } else { stack.template_body.clone() };
    let mangles = world.has_fault(|fault| matches!(fault, Fault::ManglesTemplates(true)));
    Ok(json!({"TemplateBody": body.replace(|c: char| mangles && !c.is_ascii(), "?")}))
}

fn list_exports(world: &World, call: &Call) -> Answer {
    let templates: Value = world.region.stacks.iter().map(template_of).collect();
    let names = find_all(&templates, "Fn::ImportValue").into_iter().filter_map(Value::as_str);
    page(
        world,
        call,
        ("Exports", "NextToken"),
        100,
        names.map(|name| json!({"Name": name, "Value": world.exported(name)})).collect(),
    )
}
