//! Lambda's Invoke, for relays and for the hooks that a scenario scripts.

use serde_json::{Value, json};

use super::{Answer, Handler::Keep, Service, operation, wire::Protocol};
use crate::{
    base::{Call, HookInvocation, Json, refuse},
    model::World,
};

pub(super) const SERVICE: Service = Service {
    name: "lambda",
    protocol: Protocol::Payload,
    operations: &[operation("Invoke", "POST /2015-03-31/functions/{FunctionName}/invocations", Keep(invoke))],
};

/// Each invocation gets the function's next answer, and the last is repeated.
fn invoke(world: &mut World, call: &Call) -> Answer {
    let given = call.input.text("/FunctionName");
    let event = serde_json::from_str(call.input.text("/Payload"))
        .or_else(|it| refuse("InvalidRequestContentException", it.to_string()));
    if let Some(accepted) = event.as_ref().ok().and_then(|event| world.call_relay(given, event)) {
        // The server puts the relay's own answer here.
        return accepted.map(|()| json!({"Payload": "null"}));
    }
    let plain = |name: &'_ str| name.rsplit("function:").next().and_then(|it| it.split(':').next()).map(str::to_owned);
    let Some((function, answers)) = world.scenario.hooks.iter().find(|(name, _)| plain(name) == plain(given)) else {
        return refuse("ResourceNotFoundException", format!("Function not found: {given}"));
    };
    if call.input["InvocationType"] == "DryRun" {
        return Ok(Value::Null);
    }
    let earlier = world.hook_invocations.iter().filter(|it| it.function == *function).count();
    let answer = answers.get(earlier).or(answers.last()).cloned().unwrap_or(Value::Null);

    world.hook_invocations.push(HookInvocation { second: world.second, function: function.clone(), event: event? });
    Ok(json!({"FunctionError": answer.get("errorType").map(|_| "Unhandled"), "Payload": answer.to_string()}))
}
