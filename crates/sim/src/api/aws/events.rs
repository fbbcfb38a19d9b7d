//! EventBridge.

use serde_json::{Value, json};

use super::{Answer, Handler::Keep, Service, operation, sns::MESSAGE_BYTES_MAX, wire::Protocol};
use crate::{
    base::{Call, Json},
    model::World,
};

pub(super) const SERVICE: Service =
    Service { name: "events", protocol: Protocol::Json, operations: &[operation("PutEvents", "", Keep(put_events))] };

fn put_events(world: &mut World, call: &Call) -> Answer {
    let mut put = |entry: &Value| match serde_json::from_str(entry.text("/Detail")) {
        Ok(detail @ Value::Object(_)) if entry.to_string().len() <= MESSAGE_BYTES_MAX => {
            world.bus.push(json!({"source": entry["Source"], "detail-type": entry["DetailType"], "detail": detail}));
            json!({"EventId": world.bus.len().to_string()})
        }
        _ => json!({"ErrorCode": "MalformedDetail", "ErrorMessage": "Detail is malformed."}),
    };
    let entries: Vec<_> = call.input.list("/Entries").iter().map(&mut put).collect();
    Ok(
        json!({"FailedEntryCount": entries.iter().filter(|it| it.get("ErrorCode").is_some()).count(), "Entries": entries}),
    )
}
