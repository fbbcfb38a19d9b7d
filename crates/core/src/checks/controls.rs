//! Whether alarms, the policy or the calendar rule a plan out, however long the run were to wait.

use jiff::Timestamp;

use crate::{
    base::{Code, Finding, text::spoken},
    change::pace,
    cluster::{Alarm, alarm_findings},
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
    let longest = ahead.changes().max_by_key(|change| pace::room(change));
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
