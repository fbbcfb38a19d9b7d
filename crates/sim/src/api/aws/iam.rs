//! IAM's roles and its policy simulator.

use serde_json::{Value, json};

use super::{Answer, Handler::Read, Service, operation, page, wire::Protocol};
use crate::{
    base::{Call, Json, OPERATOR_ROLE, READER_ROLE, Role, hash, refuse},
    model::{
        World,
        iam::{Who, policy::Need},
    },
    scenario::Fault,
};

pub(super) const SERVICE: Service = Service {
    name: "iam",
    protocol: Protocol::Query,
    operations: &[
        operation("SimulatePrincipalPolicy", "", Read(simulate_principal_policy)),
        operation("GetRole", "", Read(get_role)),
    ],
};

fn get_role(world: &World, call: &Call) -> Answer {
    let name = call.input.text("/RoleName");
    if ![READER_ROLE, OPERATOR_ROLE].contains(&name) {
        return refuse("NoSuchEntity", format!("The role with name {name} cannot be found."));
    }
    let (arn, id) = (world.region.arn("iam", &format!("role/{name}")), format!("AROA{}", hash(name, 17)));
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
