//! The times at which a request allows no node to be replaced. A spelling that is not the plainest forbids nothing here.

use jiff::{
    SignedDuration, Timestamp, Zoned,
    civil::{Date, Time},
    tz::TimeZone,
};
use serde_json::Value;

use super::Requested;
use crate::{
    base::{Caller, Json},
    model::{Goal, World},
};

const DAYS: [&str; 7] = ["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"];

/// Words such as "in a freeze", if `request` forbids that second. An approver can let a rollback pass them all.
pub(super) fn objection(world: &World, request: &Value, second: u64) -> Option<&'static str> {
    let time = world.time(second);
    let windows = one_or_many(&request["window"]);
    if Requested(request).says("rollback", "true") {
        None
    } else if is_soaking(world, request, second) {
        Some("during the soak")
    } else if one_or_many(&request["freezes"]).iter().any(|freeze| is_frozen(freeze, time) == Some(true)) {
        Some("in a freeze")
    } else if !windows.is_empty() && windows.iter().all(|window| is_open(window, time) == Some(false)) {
        Some("outside the window")
    } else {
        None
    }
}

fn one_or_many(value: &Value) -> &[Value] {
    match value {
        Value::Null => &[],
        Value::Array(items) => items,
        one => std::slice::from_ref(one),
    }
}

/// A soak lasts at least that long from the end of a hop that a run made.
fn is_soaking(world: &World, request: &Value, second: u64) -> bool {
    let soak = request["soakMinutes"].as_u64().unwrap_or(0).saturating_mul(60);
    let latest = world.cluster.updates.iter().rfind(|update| matches!(update.goal, Goal::ControlPlane { .. }));
    let is_ours = latest.is_some_and(|update| update.caller != Caller::Outsider);
    let upgrade = world.cluster.last_upgrade.filter(|it| is_ours && it.from < world.cluster.control_plane.version);
    upgrade.is_some_and(|it| (it.finished..it.finished.saturating_add(soak)).contains(&second))
}

fn local(period: &Value, time: Timestamp) -> Option<Zoned> {
    Some(time.to_zoned(period["timeZone"].as_str().map_or(Ok(TimeZone::UTC), TimeZone::get).ok()?))
}

fn is_frozen(freeze: &Value, time: Timestamp) -> Option<bool> {
    let (from, until, day) = (freeze.text("/from"), freeze.text("/until"), local(freeze, time)?.date());
    let has_begun =
        from.parse::<Timestamp>().map_or_else(|_| from.parse::<Date>().map(|it| it <= day), |it| Ok(it <= time));
    let has_ended =
        until.parse::<Timestamp>().map_or_else(|_| until.parse::<Date>().map(|it| it < day), |it| Ok(it <= time));
    Some(has_begun.ok()? && !has_ended.ok()?)
}

fn is_open(window: &Value, time: Timestamp) -> Option<bool> {
    // A change that may overrun can also begin its later steps outside.
    if window["allowOverrun"] == true {
        return None;
    }
    let (opens, closes) = window["hours"].as_str().unwrap_or("00:00-00:00").split_once('-')?;
    let (opens, closes): (Time, Time) = (opens.parse().ok()?, closes.replace("24:00", "00:00").parse().ok()?);
    let now = local(window, time)?;
    let is_within =
        if opens < closes { (opens..closes).contains(&now.time()) } else { now.time() >= opens || now.time() < closes };
    let opened =
        if now.time() >= opens { now.date() } else { now.date().checked_sub(SignedDuration::from_hours(24)).ok()? };
    let day = usize::try_from(opened.weekday().to_monday_zero_offset()).ok()?;

    let mut is_its_day = window["days"].is_null();
    for days in one_or_many(&window["days"]) {
        let (first, last) = days.text("").split_once('-').unwrap_or((days.text(""), days.text("")));
        let (first, last) = (DAYS.iter().position(|it| *it == first)?, DAYS.iter().position(|it| *it == last)?);
        is_its_day |= (day + 7 - first) % 7 <= (last + 7 - first) % 7;
    }
    Some(is_within && is_its_day)
}
