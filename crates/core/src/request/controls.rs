//! Change control: when a run may act, who must agree first, and what stops it.

use std::collections::BTreeSet;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::{Hook, calendar::Calendar, hook};
use crate::{
    base::{
        AlarmName, ClusterArn, Code, Direction, Finding, Minor, Severity, WorkloadId,
        text::{listed, quoted},
    },
    cluster::Resource,
};

/// What a request asks for, what a cluster's policy demands, or the stricter of the two.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Controls {
    pub(crate) calendar: Calendar,
    pub(crate) approval: Option<ApprovalRule>,
    pub(crate) soak: SignedDuration,
    #[serde(default)]
    pub(crate) bake: SignedDuration,
    pub alarms: BTreeSet<AlarmName>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub hooks: Vec<Hook>,
    pub(crate) highest_version: Option<Minor>,
    /// Globs of `namespace/name`.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub(crate) ignored_workloads: BTreeSet<String>,
    /// The codes whose warnings block.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub(crate) blocking: BTreeSet<Code>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub publishes_versions: bool,
    /// Whether a policy forbids a request to add to `ignored_workloads`.
    #[serde(skip)]
    pub(crate) forbids_ignoring: bool,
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
            bake: self.bake.max(other.bake),
            hooks: hook::merged([self.hooks, other.hooks].concat()),
            alarms: &self.alarms | &other.alarms,
            highest_version: [self.highest_version, other.highest_version].into_iter().flatten().min(),
            ignored_workloads: &self.ignored_workloads | &other.ignored_workloads,
            blocking: &self.blocking | &other.blocking,
            publishes_versions: self.publishes_versions || other.publishes_versions,
            forbids_ignoring: self.forbids_ignoring || other.forbids_ignoring,
        }
    }

    /// A rollback is often the answer to an alarm, or to a hook that failed, so neither stops it. It has nothing to soak or bake.
    #[must_use]
    pub fn going(self, direction: Direction) -> Self {
        match direction {
            Direction::Up => self,
            Direction::Back => Self {
                calendar: self.calendar,
                approval: self.approval,
                ignored_workloads: self.ignored_workloads,
                publishes_versions: self.publishes_versions,
                ..Self::default()
            },
        }
    }

    /// What this policy has against the controls that a request has `asked` for.
    pub fn objection_to(&self, asked: &Self) -> Option<Finding> {
        let extra: Vec<_> = asked.ignored_workloads.difference(&self.ignored_workloads).map(|it| quoted(it)).collect();
        let message =
            format!("The cluster's policy does not let a request ignore workloads, as {} would.", listed(&extra));
        let remedy = "Remove `ignoreWorkloads` from the request, or add those workloads to the policy's own.";
        (self.forbids_ignoring && !extra.is_empty())
            .then(|| Code::PolicyLimit.blocker("request.ignoreWorkloads", message, remedy))
    }

    /// Turns the warnings that `block` names into blockers. A waiver has had its turn, so none can loosen a policy.
    pub(crate) fn harden(&self, findings: &mut [Finding]) {
        for it in findings.iter_mut().filter(|it| it.severity == Severity::Warning && self.blocking.contains(&it.code))
        {
            *it = it.code.blocker(
                &it.resource,
                format!("{} That blocks because `block` has {}.", it.message, it.code),
                &it.remedy,
            );
        }
    }

    pub(crate) fn ignores(&self, workload: &WorkloadId) -> bool {
        self.ignored_workloads.iter().any(|glob| workload.matches(glob))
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
