//! SSM's parameters.

use serde_json::{Value, json};

use super::{
    Answer,
    Handler::{Keep, Read},
    Service, operation, page,
    wire::Protocol,
};
use crate::{
    base::{Call, Json, refuse},
    model::{Parameter, World},
};

pub(super) const SERVICE: Service = Service {
    name: "ssm",
    protocol: Protocol::Json,
    operations: &[
        operation("GetParameter", "", Read(get_parameter)),
        operation("GetParameters", "", Read(get_parameters)),
        operation("GetParametersByPath", "", Read(get_parameters_by_path)),
        operation("PutParameter", "", Keep(put_parameter)),
    ],
};

fn render((name, Parameter { value, modified }): (&String, &Parameter)) -> Value {
    json!({"Name": name, "Type": "String", "Value": value, "Version": 1, "LastModifiedDate": modified.as_second()})
}

fn get_parameter(world: &World, call: &Call) -> Answer {
    let found = world.region.parameters.get_key_value(call.input.text("/Name"));
    found.map_or_else(|| refuse("ParameterNotFound", ""), |found| Ok(json!({"Parameter": render(found)})))
}

fn get_parameters(world: &World, call: &Call) -> Answer {
    let names: Vec<_> = call.input.list("/Names").iter().filter_map(Value::as_str).collect();
    if !(1..=10).contains(&names.len()) {
        return refuse("ValidationException", "Names must have from 1 to 10 members");
    }
    let found: Vec<_> =
        names.iter().filter_map(|name| world.region.parameters.get_key_value(*name)).map(render).collect();
    let missing: Vec<_> = names.iter().filter(|name| !world.region.parameters.contains_key(**name)).collect();
    Ok(json!({"Parameters": found, "InvalidParameters": missing}))
}

fn get_parameters_by_path(world: &World, call: &Call) -> Answer {
    let path = call.input.text("/Path").trim_end_matches('/');
    let is_wanted =
        |name: &str| call.input["Recursive"] == true || name.rsplit_once('/').is_some_and(|(it, _)| it == path);
    let found = world.parameters_below(path).filter(|(name, _)| is_wanted(name)).map(render);
    page(world, call, ("Parameters", "NextToken"), 10, found.collect())
}

fn put_parameter(world: &mut World, call: &Call) -> Answer {
    let (name, value) = (call.input.text("/Name"), call.input.text("/Value"));
    if value.is_empty() || !name.bytes().all(|b| b.is_ascii_alphanumeric() || b"_.-/".contains(&b)) {
        return refuse("ValidationException", "A name has only letters, numbers and .-_/, and a value is not empty");
    }
    if call.input["Overwrite"] != true && world.region.parameters.contains_key(name) {
        return refuse("ParameterAlreadyExists", "The parameter already exists");
    }
    let parameter = Parameter { value: value.to_owned(), modified: world.now() };
    world.region.parameters.insert(name.to_owned(), parameter);
    if world
        .cluster
        .objects
        .of("ec2nodeclasses")
        .any(|(_, class)| class.list("/spec/amiSelectorTerms").iter().any(|it| it["ssmParameter"] == name))
    {
        world.let_karpenter_notice();
    }
    Ok(json!({"Version": 1, "Tier": "Standard"}))
}
