//! Findings: what a run tells its user, each with a stable code and a remedy.

use std::fmt::Display;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::text::clipped;

/// Room for a list of names or an AWS error, and little enough that several fit in a payload.
pub(crate) const TEXT_CHARS_MAX: usize = 1_500;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Finding {
    /// Stable, and listed in docs/reference/findings.md. Later releases add more.
    #[schemars(with = "String")]
    pub code: Code,
    pub severity: Severity,
    pub resource: String,
    pub message: String,
    pub remedy: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Severity {
    Blocker,
    Warning,
    Info,
}

impl Severity {
    pub(crate) fn blocker_if(would_break: bool) -> Self {
        if would_break { Self::Blocker } else { Self::Warning }
    }
}

/// Programs branch on these, so a released code is never renamed. `docs/reference/findings.md` explains each.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    strum::Display,
    strum::EnumIter,
    strum::IntoStaticStr,
)]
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
    AddonMajorKept,
    AliasMissing,
    ChangeSetsNotTried,
    DriftBegins,
    GroupEmptied,
    GroupUnsupported,
    ImagePassedOver,
    ImageStale,
    ImageUnavailable,
    NodesLevelled,
    NodeHeld,
    NodesOwned,
    NodesUnmanaged,
    PoolHeld,
    RegistrySilent,
    ReleaseLeftToEks,
    ResourceUnhealthy,
    RolloutManual,
    Skipped,
    SourceStale,
    StackBusy,
    StackDrift,
    StackDrifted,
    StackRoleRefused,
    StackRollsUndrained,
    StackUnchangeable,
    StackUnchecked,
    StackWedged,
    TagMissing,
    TagPassedOver,
    TagUnavailable,
    Unproven,
    Untested,
    UpdateUnderWay,
    UserDataIncompatible,
    VersionSkew,
    // Checks
    AddonConfigurationInvalid,
    AddonNeedsRule,
    AutoIsFaster,
    BudgetBlocksDrain,
    BudgetExhausted,
    BudgetShared,
    BudgetsOverlap,
    CheckUnreadable,
    ConcurrencyLowered,
    ControllerUnsupported,
    CorefileIncompatible,
    InsightsNotRefreshed,
    InstanceRefresh,
    IgnoreUnused,
    LabelLost,
    LabelRefused,
    LaunchTemplatePending,
    MoveDoesNotFit,
    MoveHasNoRoom,
    NodeBreaker,
    NodeNotReady,
    OsDiffers,
    PermissionMissing,
    RollTooWide,
    RollWidth,
    ScaleInProtected,
    SidecarTooOld,
    SubnetFull,
    SubnetMissing,
    SupportEnding,
    SurgeExceedsAddresses,
    SurgeExceedsQuota,
    ToleratesDrain,
    UpgradeInsight,
    WebhookDown,
    WebhookGuardsItself,
    WorkloadStillUnavailable,

    // Workloads
    AutoscalerMismatch,
    BarePod,
    DockerSocket,
    GitRepoVolume,
    NoBudget,
    NoGracePeriod,
    NoReadinessProbe,
    NoSpread,
    SingleReplica,
    // Change control
    AlarmFiring,
    AlarmMissing,
    AlarmWithoutData,
    ApprovalExpired,
    ApprovalRefused,
    CalendarOverridden,
    HookFailed,
    HookMissing,
    NoWindow,
    PolicyInvalid,
    PolicyLimit,
    Stopped,
    // Rollback
    HopRolledBack,
    RollbackAvailable,
    RollbackForfeited,
    RollbackImpossible,
    RollbackInsight,
    // Running
    Aborted,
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
    PinRestored,
    PodsDidNotReturn,
    PoolStalled,
    RollHalted,
    RolloutFailed,
    SizeReset,
    StackFailed,
    StepFailed,
    StillRunning,
    UpdateFailed,
    UpdateLandedLate,
    UpdateRefused,
    WorkloadUnavailable,
    // Rollouts
    BakeFailed,
    StageFailed,
    StageTolerated,
    // The result
    CleanedUp,
    DriftHeld,
    FindingsOmitted,
    LeftBehind,
    NotAtTarget,
    ReportNotStored,
    Resume,
    StateUnknown,
    VersionsNotPublished,
}

impl Code {
    /// Whether a request may let this blocker pass. The others guard a safety rule, or tell of what has happened.
    pub fn is_waivable(self) -> bool {
        self.may_pass()
            || self.is_the_planners()
            || matches!(
                self,
                Self::AddonConfigurationInvalid
                    | Self::AddonNeedsRule
                    | Self::BudgetBlocksDrain
                    | Self::BudgetsOverlap
                    | Self::CheckUnreadable
                    | Self::ControllerUnsupported
                    | Self::CorefileIncompatible
                    | Self::LabelLost
                    | Self::LabelRefused
                    | Self::MoveDoesNotFit
                    | Self::MoveHasNoRoom
                    | Self::NodeBreaker
                    | Self::PermissionMissing
                    | Self::RollTooWide
                    | Self::RollbackInsight
                    | Self::SidecarTooOld
                    | Self::SubnetFull
                    | Self::SubnetMissing
                    | Self::SurgeExceedsAddresses
                    | Self::SurgeExceedsQuota
                    | Self::UpgradeInsight
                    | Self::WebhookGuardsItself
            )
    }

    /// Whether it is a waivable blocker that only planning finds, and the checks do not.
    pub fn is_the_planners(self) -> bool {
        matches!(
            self,
            Self::AddonIncompatible
                | Self::AddonLeftAlone
                | Self::AliasMissing
                | Self::ImageUnavailable
                | Self::TagUnavailable
                | Self::UserDataIncompatible
        )
    }

    pub fn is_about_a_workload(self) -> bool {
        use Code::*;
        matches!(
            self,
            AutoscalerMismatch
                | BarePod
                | DockerSocket
                | GitRepoVolume
                | NoBudget
                | NoGracePeriod
                | NoReadinessProbe
                | NoSpread
                | SingleReplica
        )
    }

    /// Whether a healthy cluster shows this now and then, as during a deployment, so that it is worth a second look.
    pub(crate) fn may_pass(self) -> bool {
        matches!(
            self,
            Self::BudgetBlocksDrain
                | Self::BudgetExhausted
                | Self::NodeNotReady
                | Self::ResourceUnhealthy
                | Self::WebhookDown
                | Self::WorkloadStillUnavailable
        )
    }

    pub fn blocker(self, resource: impl Display, message: impl Display, remedy: impl Display) -> Finding {
        self.finding(Severity::Blocker, resource, message, remedy)
    }

    pub fn warning(self, resource: impl Display, message: impl Display, remedy: impl Display) -> Finding {
        self.finding(Severity::Warning, resource, message, remedy)
    }

    pub fn info(self, resource: impl Display, message: impl Display, remedy: impl Display) -> Finding {
        self.finding(Severity::Info, resource, message, remedy)
    }

    pub(crate) fn finding(
        self,
        severity: Severity,
        resource: impl Display,
        message: impl Display,
        remedy: impl Display,
    ) -> Finding {
        let bounded = |text: &dyn Display| clipped(&text.to_string(), TEXT_CHARS_MAX);
        Finding {
            code: self,
            severity,
            resource: bounded(&resource),
            message: sentence(bounded(&message)),
            remedy: bounded(&remedy),
        }
    }
}

/// A message that ends in a service's own words may lack the full stop that sets it apart from its remedy.
pub(crate) fn sentence(text: String) -> String {
    if text.ends_with(['.', '?', '…']) { text } else { format!("{text}.") }
}

impl Finding {
    /// What follows a remedy's first line is source code to copy, which wrapping would break.
    pub fn remedy_and_source(&self) -> (&str, &str) {
        self.remedy.split_once('\n').unwrap_or((&self.remedy, ""))
    }

    /// Whether it is one of the many warnings about workloads, which reports list apart and notices leave out.
    pub fn is_workload_advice(&self) -> bool {
        self.code.is_about_a_workload() && !self.is_blocker()
    }

    pub fn is_blocker(&self) -> bool {
        self.severity == Severity::Blocker
    }
}

/// The remedy of a finding that only informs.
pub const NOTHING_TO_DO: &str = "Nothing to do.";
