//! Whether alarms, the policy or the calendar rule a plan out, however long the run were to wait.

use std::collections::BTreeSet;

use jiff::Timestamp;

use crate::{
    base::{Code, Finding, text::spoken},
    change::{Change, Drift, PoolChange, pace},
    cluster::{Alarm, NodePools, alarm_findings},
    request,
    request::{Controls, policy_limit},
    state::Ahead,
};

/// What stands in the way of the changes `ahead`, however long the run were to wait.
pub(crate) fn check(controls: &Controls, ahead: Ahead<'_>, alarms: &[Alarm], now: Timestamp) -> Vec<Finding> {
    if ahead.changes().next().is_none() {
        return Vec::new();
    }
    let is_too_high = ahead.moves_control_plane() && controls.highest_version.is_some_and(|it| ahead.target > it);
    let longest = ahead
        .changes()
        .filter(|it| !it.pool().is_some_and(PoolChange::is_only_followed))
        .max_by_key(|change| pace::room(change));
    // A step never begins on the very second at which a window opens.
    let misfit = longest.filter(|it| controls.calendar.opening(now, pace::room(it) + request::SLACK).is_none());
    let no_window = misfit.map(|change| {
        let (resource, room) = (change.resource(), spoken(pace::room(change)));
        let message = format!(
            "{resource} needs {room}, and no window outside a freeze has that within {} days.",
            request::HORIZON_DAYS
        );
        Code::NoWindow.blocker(resource, message, "Widen the window, set its `allowOverrun`, or run after the freeze.")
    });
    let limit = is_too_high.then(|| policy_limit(Code::blocker, ahead.target));
    alarm_findings(&controls.alarms, alarms).chain(limit).chain(no_window).collect()
}

/// Each held pool whose budgets are shut whenever a window is open.
pub(super) fn shut_pools(controls: &Controls, ahead: Ahead<'_>, pools: &NodePools, now: Timestamp) -> Vec<Finding> {
    let ever_opens = |change: &PoolChange| {
        let mut moment = now;
        while moment.duration_since(now) <= request::HORIZON {
            // Without any window, the check above has said so.
            let Some(window) = controls.calendar.opening(moment, pace::POOL_STEP_ROOM) else { return moment == now };
            match pools.opening(&change.pool, window) {
                Some(opening) if opening > window => moment = opening,
                _ => return true,
            }
        }
        false
    };
    let shut = ahead.changes().filter_map(Change::pool).filter(|it| it.drift == Drift::Hold && !ever_opens(it));
    let finding = |pool| {
        let message =
            format!("The budgets of {pool} allow no drift in any window within {} days.", request::HORIZON_DAYS);
        Code::NoWindow.blocker(pool, message, "Make the window and the budgets' schedules overlap, or `skip` the pool.")
    };
    BTreeSet::from_iter(shut.map(|change| &change.pool)).into_iter().map(finding).collect()
}
