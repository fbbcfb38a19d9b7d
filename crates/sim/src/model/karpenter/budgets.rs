//! A NodePool's disruption budgets, as `GetAllowedDisruptionsByReason` in Karpenter counts them.

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::seconds;
use crate::base::Json;

/// How many of the pool's `nodes` may be drifting or unready at once.
pub(super) fn allowed(pool: &Value, nodes: usize, now: Timestamp) -> usize {
    let default = [json!({"nodes": "10%"})];
    let budgets = pool["disruption"]["budgets"].as_array().map_or(&default[..], Vec::as_slice);
    let is_for_drift = |budget: &&Value| budget["reasons"].as_array().is_none_or(|it| it.contains(&json!("Drifted")));
    let limit = |budget: &Value| match is_active(budget, now) {
        Some(false) => usize::MAX,
        Some(true) => count(&budget["nodes"], nodes).unwrap_or(0),
        // A budget that cannot be read fails closed.
        None => 0,
    };
    budgets.iter().filter(is_for_drift).map(limit).min().unwrap_or(usize::MAX)
}

/// Going by every half hour of the coming week.
pub(super) fn is_always_shut(pool: &Value, now: Timestamp) -> bool {
    let times = (0..7 * 48).filter_map(|index| now.checked_add(SignedDuration::from_mins(30 * index)).ok());
    times.into_iter().all(|time| allowed(pool, 1, time) == 0)
}

fn count(value: &Value, nodes: usize) -> Option<usize> {
    match value.text("").strip_suffix('%') {
        Some(percent) => Some(percent.parse::<usize>().ok()?.saturating_mul(nodes).div_ceil(100)),
        None => value.text("").parse().ok(),
    }
}

/// Whether its schedule has struck within the last `duration`.
fn is_active(budget: &Value, now: Timestamp) -> Option<bool> {
    let Some(schedule) = budget["schedule"].as_str() else { return Some(true) };
    let macros = [
        ("@hourly", "0 * * * *"),
        ("@daily", "0 0 * * *"),
        ("@midnight", "0 0 * * *"),
        ("@weekly", "0 0 * * SUN"),
        ("@monthly", "0 0 1 * *"),
        ("@yearly", "0 0 1 1 *"),
        ("@annually", "0 0 1 1 *"),
    ];
    let fields = macros.into_iter().find(|(name, _)| *name == schedule).map_or(schedule, |(_, fields)| fields);
    let cron = cronexpr::parse_crontab(&format!("{} UTC", fields.replace('?', "*").to_uppercase())).ok()?;
    let duration = SignedDuration::from_secs(seconds(budget.text("/duration")).unwrap_or(0).into());
    Some(cron.find_next(now.checked_sub(duration).ok()?).ok()?.timestamp() <= now)
}
