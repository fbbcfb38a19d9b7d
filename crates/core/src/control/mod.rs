//! Change control: when a run may act, who must agree first, and what stops it.

mod alarms;
mod approval;
mod calendar;
mod hold;
mod signal;
mod soak;

use std::collections::BTreeSet;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

pub use self::{
    alarms::{Alarm, AlarmState, heed_alarms},
    approval::{Approval, Ask, Decision, Ruling},
    hold::{Hold, Parked, Signals, TaskToken, review, set_off},
    signal::{Signal, heed_stop},
};
pub(crate) use self::{
    approval::{ApprovalRule, Frequency},
    calendar::{Calendar, Freeze, Overrun, Window, Zone},
    hold::await_window,
    soak::soak_left,
};
use crate::{
    change::Resource,
    finding::{Code, Finding},
    names::{AlarmName, ClusterArn},
    pace,
    plan::{Ahead, Direction, Route},
    request::Target,
    text::spoken,
    version::Minor,
};

/// What a request asks for, what a cluster's policy demands, or the stricter of the two.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Controls {
    pub(crate) calendar: Calendar,
    pub(crate) approval: Option<ApprovalRule>,
    pub(crate) soak: SignedDuration,
    pub alarms: BTreeSet<AlarmName>,
    pub(crate) highest_version: Option<Minor>,
}

/// The SSM parameter, in the cluster's account and region, that holds its standing policy.
pub fn policy_parameter(cluster: &ClusterArn) -> String {
    format!("/eks-stepup/policy/{}", cluster.name)
}

impl Controls {
    /// What satisfies both, so that neither can loosen the other.
    #[must_use]
    pub fn and(self, other: Self) -> Self {
        Self {
            calendar: self.calendar.and(other.calendar),
            approval: [self.approval, other.approval].into_iter().flatten().reduce(ApprovalRule::and),
            soak: self.soak.max(other.soak),
            alarms: &self.alarms | &other.alarms,
            highest_version: [self.highest_version, other.highest_version].into_iter().flatten().min(),
        }
    }

    /// A rollback is often the answer to an alarm, so it heeds none, and has nothing to soak.
    #[must_use]
    pub fn going(self, direction: Direction) -> Self {
        match direction {
            Direction::Up => self,
            Direction::Back => Self { calendar: self.calendar, approval: self.approval, ..Self::default() },
        }
    }

    pub fn needs_approval(&self) -> bool {
        self.approval.is_some()
    }

    /// Whether it has windows or freezes.
    pub fn has_calendar(&self) -> bool {
        self.calendar != Calendar::default()
    }

    /// Whether `now` is inside a window and outside every freeze.
    pub fn is_open(&self, now: Timestamp) -> bool {
        self.calendar.opening(now, SignedDuration::from_secs(1)) == Some(now)
    }

    pub(crate) fn are_none(&self) -> bool {
        *self == Self::default()
    }

    /// Lowers a target such as `next` to what the policy allows. One that was named outright is left to be blocked.
    pub fn cap(&self, route: Route, asked: Target) -> (Route, Option<Finding>) {
        match self.highest_version.map(|highest| highest.max(route.from)) {
            Some(target) if route.target > target && !matches!(asked, Target::Exact(_)) => {
                (Route { target, ..route }, Some(limit(Code::info, route.target)))
            }
            _ => (route, None),
        }
    }

    /// What stands in the way of the changes `ahead`, however long the run were to wait.
    pub(crate) fn check(&self, ahead: Ahead<'_>, alarms: &[Alarm], now: Timestamp) -> Vec<Finding> {
        if ahead.changes().next().is_none() {
            return Vec::new();
        }
        let is_too_high = ahead.moves_control_plane() && self.highest_version.is_some_and(|it| ahead.target > it);
        let longest = ahead.changes().max_by_key(|change| pace::room(change));
        // A step never begins on the very second at which a window opens.
        let misfit = longest.filter(|it| self.calendar.opening(now, pace::room(it) + calendar::SLACK).is_none());
        let no_window = misfit.map(|change| {
            let (resource, room) = (change.resource(), spoken(pace::room(change)));
            let message = format!(
                "{resource} needs {room}, and no window outside a freeze has that within {} days.",
                calendar::HORIZON_DAYS
            );
            Code::NoWindow.blocker(
                resource,
                message,
                "Widen the window, set its `allowOverrun`, or run after the freeze.",
            )
        });
        let limit = is_too_high.then(|| limit(Code::blocker, ahead.target));
        alarms::judge(&self.alarms, alarms).chain(limit).chain(no_window).collect()
    }
}

fn limit(report: fn(Code, Resource, String, &'static str) -> Finding, wanted: Minor) -> Finding {
    let message = format!("The cluster's policy does not allow {wanted}.");
    report(
        Code::PolicyLimit,
        Resource::ControlPlane,
        message,
        "Raise its `highestVersion` when you are ready for that.",
    )
}

#[cfg(test)]
mod tests;
