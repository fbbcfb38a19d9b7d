//! STS.

use serde_json::json;

use super::{
    Answer,
    Handler::{Keep, Read},
    Service, operation,
    wire::Protocol,
};
use crate::{
    base::{Call, Caller, Json, OPERATOR_ROLE, Place, READER_ROLE, Role, hash, refuse},
    model::{Session, World},
};

pub(super) const SERVICE: Service = Service {
    name: "sts",
    protocol: Protocol::Query,
    operations: &[
        operation("AssumeRole", "", Keep(assume_role)),
        operation("GetCallerIdentity", "", Read(get_caller_identity)),
    ],
};

fn assume_role(world: &mut World, call: &Call) -> Answer {
    let (arn, name) = (call.input.text("/RoleArn"), call.input.text("/RoleSessionName"));
    let roles = [(READER_ROLE, Role::Reader), (OPERATOR_ROLE, Role::Operator)];
    let role = roles.into_iter().find(|(name, _)| arn == world.region.arn("iam", &format!("role/{name}")));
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
    let (account, secret, issued) = (world.region.account.clone(), hash(&key, 40), world.second);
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
        json!({"Account": call.account, "Arn": Place { account: &call.account, ..world.region.place() }.arn("iam", "user/simulated"), "UserId": "AIDASIMULATED"}),
    )
}
