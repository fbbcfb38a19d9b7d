//! CloudWatch's alarms.

use serde_json::{Value, json};

use super::{Answer, Handler::Read, Service, operation, page, wire::Protocol};
use crate::{
    base::{Call, Json, refuse},
    model::{AlarmChange, World},
};

pub(super) const SERVICE: Service = Service {
    name: "monitoring",
    protocol: Protocol::Cbor,
    operations: &[
        operation("DescribeAlarms", "", Read(describe_alarms)),
        operation("DescribeAlarmHistory", "", Read(describe_alarm_history)),
    ],
};

fn describe_alarms(world: &World, call: &Call) -> Answer {
    let names = call.input.list("/AlarmNames");
    if names.len() > 100 {
        return refuse("ValidationError", "AlarmNames must have at most 100 members");
    }
    let kind = |alarm: &Value| if alarm.get("AlarmRule").is_some() { "CompositeAlarm" } else { "MetricAlarm" };
    let types = call.input.get("AlarmTypes").cloned().unwrap_or(json!(["MetricAlarm"]));
    let is_here = call.account == world.region.account && call.region == world.region.name;
    let is_wanted = |alarm: &&Value| {
        is_here
            && (names.is_empty() || names.contains(&alarm["AlarmName"]))
            && types.list("").contains(&kind(alarm).into())
    };
    let mut reply =
        page(world, call, ("all", "NextToken"), 50, world.region.alarms.iter().filter(is_wanted).cloned().collect())?;
    let all = reply.as_object_mut().and_then(|members| members.remove("all")).unwrap_or_default();
    let served = |alarm: &Value| {
        let (state, reason) = (alarm["StateValue"].as_str(), alarm["StateReason"].as_str());
        json!({"AlarmName": alarm["AlarmName"], "StateValue": state.unwrap_or("OK"), "StateReason": reason.unwrap_or("Threshold Crossed")})
    };
    for wanted in ["MetricAlarm", "CompositeAlarm"] {
        *reply.slot(&[&format!("{wanted}s")]) =
            all.list("").iter().filter(|it| kind(it) == wanted).map(served).collect();
    }
    Ok(reply)
}

/// Newest first. Only changes of state are kept.
fn describe_alarm_history(world: &World, call: &Call) -> Answer {
    let start = call.input["StartDate"].as_f64().unwrap_or(0.0);
    let is_wanted = |it: &&AlarmChange| {
        call.input["AlarmName"] == it.name && world.time(it.second).as_duration().as_secs_f64() >= start
    };
    let item = |AlarmChange { name, from, to, .. }: &AlarmChange| {
        let data = json!({"version": "1.0", "oldState": {"stateValue": from}, "newState": {"stateValue": to}});
        json!({"AlarmName": name, "HistoryItemType": "StateUpdate", "HistorySummary": format!("Alarm updated from {from} to {to}"), "HistoryData": data.to_string()})
    };
    page(
        world,
        call,
        ("AlarmHistoryItems", "NextToken"),
        100,
        world.region.alarm_history.iter().rev().filter(is_wanted).map(item).collect(),
    )
}
