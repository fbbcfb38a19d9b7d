//! SNS.

use serde_json::{Value, json};

use super::{Answer, Handler::Keep, Service, operation, wire::Protocol};
use crate::{
    base::{Call, Json, Notice, refuse},
    model::World,
};

pub(super) const MESSAGE_BYTES_MAX: usize = 262_144;

pub(super) const SERVICE: Service =
    Service { name: "sns", protocol: Protocol::Query, operations: &[operation("Publish", "", Keep(publish))] };

fn publish(world: &mut World, call: &Call) -> Answer {
    let (subject, message) = (call.input.text("/Subject").to_owned(), call.input.text("/Message"));
    let by_protocol = match call.input.text("/MessageStructure") {
        "json" => serde_json::from_str(message).unwrap_or(Value::Null),
        _ => json!({"default": message}),
    };
    let (Some(default), ..=MESSAGE_BYTES_MAX) = (by_protocol["default"].as_str(), message.len()) else {
        return refuse("InvalidParameter", "Invalid parameter: Message");
    };
    if subject.chars().count() >= 100 || subject.contains(char::is_control) {
        return refuse("InvalidParameter", "Invalid parameter: Subject");
    }
    let [email, https] =
        ["email", "https"].map(|protocol| by_protocol[protocol].as_str().unwrap_or(default).to_owned());
    world.notices.push(Notice { second: world.second, subject, email, https });
    Ok(json!({"MessageId": world.notices.len().to_string()}))
}
