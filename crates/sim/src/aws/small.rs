//! The services of which a call or two is used: SSM, STS, IAM and Service Quotas.

use serde_json::{Value, json};

use super::{
    Answer, Call, Caller,
    Handler::{Keep, Read},
    Service, operation, page, refuse,
    wire::Protocol,
};
use crate::{
    OPERATOR_ROLE, READER_ROLE,
    access::{Need, Who},
    json::{Json, hash},
    scenario::{Fault, Place, Role},
    world::{self, Parameter, Session, World},
};

pub(super) const SSM: Service = Service {
    name: "ssm",
    protocol: Protocol::Json,
    operations: &[
        operation("GetParameter", "", Read(get_parameter)),
        operation("GetParameters", "", Read(get_parameters)),
        operation("GetParametersByPath", "", Read(get_parameters_by_path)),
    ],
};

pub(super) const STS: Service = Service {
    name: "sts",
    protocol: Protocol::Query,
    operations: &[
        operation("AssumeRole", "", Keep(assume_role)),
        operation("GetCallerIdentity", "", Read(get_caller_identity)),
    ],
};

pub(super) const IAM: Service = Service {
    name: "iam",
    protocol: Protocol::Query,
    operations: &[
        operation("SimulatePrincipalPolicy", "", Read(simulate_principal_policy)),
        operation("GetRole", "", Read(get_role)),
    ],
};

pub(super) const QUOTAS: Service = Service {
    name: "servicequotas",
    protocol: Protocol::Json,
    operations: &[operation("GetServiceQuota", "", Read(get_service_quota))],
};

fn render((name, Parameter { value, modified }): (&String, &Parameter)) -> Value {
    json!({"Name": name, "Type": "String", "Value": value, "Version": 1, "LastModifiedDate": modified.as_second()})
}

fn get_parameter(world: &World, call: &Call) -> Answer {
    let found = world.parameters.get_key_value(call.input.text("/Name"));
    found.map_or_else(|| refuse("ParameterNotFound", ""), |found| Ok(json!({"Parameter": render(found)})))
}

fn get_parameters(world: &World, call: &Call) -> Answer {
    let names: Vec<_> = call.input.list("/Names").iter().filter_map(Value::as_str).collect();
    if !(1..=10).contains(&names.len()) {
        return refuse("ValidationException", "Names must have from 1 to 10 members");
    }
    let found: Vec<_> = names.iter().filter_map(|name| world.parameters.get_key_value(*name)).map(render).collect();
    let missing: Vec<_> = names.iter().filter(|name| !world.parameters.contains_key(**name)).collect();
    Ok(json!({"Parameters": found, "InvalidParameters": missing}))
}

fn get_parameters_by_path(world: &World, call: &Call) -> Answer {
    let path = call.input.text("/Path").trim_end_matches('/');
    let is_wanted =
        |name: &str| call.input["Recursive"] == true || name.rsplit_once('/').is_some_and(|(it, _)| it == path);
    let found = world.parameters_below(path).filter(|(name, _)| is_wanted(name)).map(render);
    page(world, call, ("Parameters", "NextToken"), 10, found.collect())
}

fn assume_role(world: &mut World, call: &Call) -> Answer {
    let (arn, name) = (call.input.text("/RoleArn"), call.input.text("/RoleSessionName"));
    let roles = [(READER_ROLE, Role::Reader), (OPERATOR_ROLE, Role::Operator)];
    let role = roles.into_iter().find(|(name, _)| arn == world.state.arn("iam", &format!("role/{name}")));
    let (Caller::Function | Caller::Outsider, Some((_, role))) = (call.caller, role) else {
        return refuse(
            "AccessDenied",
            format!("The caller is not authorized to perform: sts:AssumeRole on resource: {arn}"),
        );
    };
    let seconds = call.input.text("/DurationSeconds").parse().unwrap_or(3_600);
    let is_valid_name =
        (2..=64).contains(&name.len()) && name.chars().all(|c| c.is_ascii_alphanumeric() || "+=,.@_-".contains(c));
    // A function's own role is assumed too, and chained roles last an hour at most.
    if !is_valid_name || !(900..=3_600).contains(&seconds) {
        return refuse("ValidationError", "RoleSessionName or DurationSeconds is not valid");
    }
    let key = format!("ASIASIMULATED{:07}", world.serial());
    let (account, secret, issued) = (world.state.account.clone(), hash(&key, 40), world.second);
    let credentials = json!({
        "AccessKeyId": key,
        "SecretAccessKey": secret,
        "SessionToken": format!("simulated/{key}+="),
        "Expiration": world.time(issued + seconds),
    });
    world.sessions.insert(key, Session { role, account, secret, issued, expires: issued + seconds });
    Ok(json!({"Credentials": credentials}))
}

fn get_caller_identity(world: &World, call: &Call) -> Answer {
    Ok(
        json!({"Account": call.account, "Arn": Place { account: &call.account, ..world.state.place() }.arn("iam", "user/simulated"), "UserId": "AIDASIMULATED"}),
    )
}

fn get_role(world: &World, call: &Call) -> Answer {
    let name = call.input.text("/RoleName");
    if ![READER_ROLE, OPERATOR_ROLE].contains(&name) {
        return refuse("NoSuchEntity", format!("The role with name {name} cannot be found."));
    }
    let (arn, id) = (world.state.arn("iam", &format!("role/{name}")), format!("AROA{}", hash(name, 17)));
    Ok(json!({"Role": {"Path": "/", "RoleName": name, "RoleId": id, "Arn": arn, "CreateDate": world.days_ago(100)}}))
}

/// Of the operator role. An action is also denied if a fault denies its very next call.
fn simulate_principal_policy(world: &World, call: &Call) -> Answer {
    // IAM lists the keys that any of the role's statements needs, whichever action it is about.
    let mut missing = world.grants.condition_keys(&Who::Role(Role::Operator));
    missing.retain(|key| call.input.list("/ContextEntries").iter().all(|it| it["ContextKeyName"] != *key));
    let result = |name: &Value| {
        let is_denied = world.has_fault(|fault| {
            matches!(fault, Fault::Error { action, code, times: 1.., after: 0 } if name == action && code.starts_with("AccessDenied"))
        });
        let need = Need::new(name.text(""), call.input.text("/ResourceArns/0"));
        let is_denied = is_denied || !world.grants.allows(&Who::Role(Role::Operator), &need);
        json!({"EvalActionName": name, "EvalDecision": if is_denied { "implicitDeny" } else { "allowed" }, "MissingContextValues": missing})
    };
    page(
        world,
        call,
        ("EvaluationResults", "Marker"),
        100,
        call.input.list("/ActionNames").iter().map(result).collect(),
    )
}

fn get_service_quota(world: &World, call: &Call) -> Answer {
    let code = call.input.text("/QuotaCode");
    if call.input["ServiceCode"] != "ec2" || world::QUOTAS.iter().all(|(known, ..)| *known != code) {
        return refuse("NoSuchResourceException", "The specified quota does not exist");
    }
    Ok(json!({"Quota": {"ServiceCode": "ec2", "QuotaCode": code, "Value": f64::from(world.quota_limit(code))}}))
}
