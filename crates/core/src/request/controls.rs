//! Change control: when a run may act, who must agree first, and what stops it.

use std::collections::BTreeSet;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::calendar::Calendar;
use crate::{
    base::{AlarmName, ClusterArn, Code, Direction, Finding, Minor},
    cluster::Resource,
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

    /// A rollback is often the answer to an alarm, so none stops it, and has nothing to soak.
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
}

pub(crate) fn policy_limit(report: fn(Code, Resource, String, &'static str) -> Finding, wanted: Minor) -> Finding {
    let message = format!("The cluster's policy does not allow {wanted}.");
    report(
        Code::PolicyLimit,
        Resource::ControlPlane,
        message,
        "Raise its `highestVersion` when you are ready for that.",
    )
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct ApprovalRule {
    pub(crate) when: Frequency,
    pub(crate) timeout: SignedDuration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Frequency {
    Once,
    EveryHop,
}

impl ApprovalRule {
    pub(crate) fn and(self, other: Self) -> Self {
        Self { when: self.when.max(other.when), timeout: self.timeout.min(other.timeout) }
    }
}
