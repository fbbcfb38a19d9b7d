//! Findings: what a run tells its user, each with a stable code and a remedy.

use std::fmt::Display;

use serde::{Deserialize, Serialize};

use crate::text::clipped;

/// Room for a list of names or an AWS error, and little enough that several fit in a payload.
const TEXT_CHARS_MAX: usize = 1_500;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Finding {
    pub code: Code,
    pub severity: Severity,
    pub resource: String,
    pub message: String,
    pub remedy: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Severity {
    Blocker,
    Warning,
    Info,
}

/// Programs branch on these, so a released code is never renamed. `docs/findings.md` explains each.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display, strum::EnumIter)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
#[non_exhaustive]
pub enum Code {
    // The request
    InvalidRequest,
    UnknownKey,
    UnknownCluster,
    UnknownNodegroup,
    UnknownAddon,
    VersionNotOffered,
    TargetBelowCluster,
    // Planning
    AddonIncompatible,
    AddonLeftAlone,
    ImagePassedOver,
    ImageUnavailable,
    NodesUnmanaged,
    RegistrySilent,
    ReleaseLeftToEks,
    ResourceUnhealthy,
    RolloutManual,
    Skipped,
    SourceStale,
    StackBusy,
    StackDrift,
    StackDrifted,
    StackUnchangeable,
    StackUnchecked,
    StackWedged,
    TagMissing,
    TagPassedOver,
    TagUnavailable,
    Untested,
    UpdateUnderWay,
    VersionSkew,
    // Running
    AccessDenied,
    ApiServersDisagree,
    CanaryControlFailed,
    CanaryFailed,
    ChangeSetRefused,
    ChangedMeanwhile,
    ClusterBusy,
    ClusterUnreachable,
    EksBusy,
    EvictionBlocked,
    HealthWorse,
    NoImageJoins,
    NodesDidNotJoin,
    RolloutFailed,
    SizeReset,
    StackFailed,
    StepFailed,
    StillRunning,
    UpdateFailed,
    UpdateLandedLate,
    UpdateRefused,
    // The result
    FindingsOmitted,
    LeftBehind,
    NotAtTarget,
    ReportNotStored,
    Resume,
    StateUnknown,
}

impl Code {
    pub fn blocker(self, resource: impl Display, message: impl Display, remedy: impl Display) -> Finding {
        self.finding(Severity::Blocker, &resource, &message, &remedy)
    }

    pub fn warning(self, resource: impl Display, message: impl Display, remedy: impl Display) -> Finding {
        self.finding(Severity::Warning, &resource, &message, &remedy)
    }

    pub fn info(self, resource: impl Display, message: impl Display, remedy: impl Display) -> Finding {
        self.finding(Severity::Info, &resource, &message, &remedy)
    }

    fn finding(
        self,
        severity: Severity,
        resource: &dyn Display,
        message: &dyn Display,
        remedy: &dyn Display,
    ) -> Finding {
        let bounded = |text: &dyn Display| clipped(&text.to_string(), TEXT_CHARS_MAX);
        Finding {
            code: self,
            severity,
            resource: bounded(resource),
            message: sentence(bounded(message)),
            remedy: bounded(remedy),
        }
    }
}

/// A message that ends in a service's own words may lack the full stop that sets it apart from its remedy.
fn sentence(text: String) -> String {
    if text.ends_with(['.', '?', '…']) { text } else { format!("{text}.") }
}

impl Finding {
    pub fn is_blocker(&self) -> bool {
        self.severity == Severity::Blocker
    }
}

/// The remedy of a finding that only informs.
pub const NOTHING_TO_DO: &str = "Nothing to do.";
