//! The paths and names of the first release, for programs that were written against it. Nothing here uses them.

pub mod agreement {
    pub use crate::{
        execute::control_plane::{is_settled, stop_if_moved as heed_control_plane},
        rollout::agreement::{ANSWERS_PER_ROUND, AgreementStatus as Verdict, ROUND_INTERVAL, Round, Streak, judge},
    };
}

pub mod ami {
    pub use crate::images::{AmiType, Channel, Family};
}

pub mod boot {
    pub use crate::images::BootOption;
}

pub mod canary {
    pub use crate::{
        execute::canary::{are_all_listed, due_kubelet, may_cordon},
        rollout::canary::{
            CanaryImage as Subject, CanaryInstance as Boot, CanaryTest as Trial, InstanceState, LOOK_INTERVAL,
        },
    };
}

pub mod census {
    pub use crate::checks::PodSummary as Census;
}

/// The folder of this name re-exports these.
pub(crate) mod change {
    pub use crate::{
        change::OnFailure as Undo,
        cluster::{GroupRelease, Resource},
    };
}

/// The folder of this name re-exports these.
pub(crate) mod checks {
    pub use crate::{
        base::Permission,
        checks::{IamDecision as Decision, PreflightStatus as Verdict, preflight_status as verdict},
        cluster::{ApiResource, Backend, Cidr, Subnet, Webhook},
    };
}

pub mod console {
    pub use crate::images::console::excerpt;
}

pub mod control {
    pub use crate::{
        cluster::{Alarm, AlarmState},
        execute::control::{review, start as set_off, stop_if_alarm_fires as heed_alarms, stop_if_asked as heed_stop},
        request::{Controls, policy_parameter},
        state::{
            Approval, ApprovalDecision as Ruling, ApprovalRequest as Ask, ApprovalStatus as Decision, Hold, Signal,
            Signals, SleepingRun as Parked, TaskToken,
        },
    };
}

pub mod custom {
    pub use crate::images::{Ami, Candidate, Lineage, TemplateRef, TemplateVersion, version_with};
}

pub mod debts {
    pub use crate::state::{Debts, FailedImage};
}

pub mod diagnosis {
    pub use crate::execute::diagnosis::{blocked_evictions, short_of_nodes, unavailable};
}

pub mod error {
    pub use crate::base::{Caught, Class, Error, Result};
}

pub mod estimate {
    pub use crate::report::estimate::duration;
}

pub mod finding {
    pub use crate::base::{Code, Finding, NOTHING_TO_DO, Severity};
}

pub mod follow {
    pub use crate::execute::tracking::{
        LiveResource as Subject, answered, defer, not_awaited, observe, observe_missing, prepare,
        resume_tracking as adopt, supersede,
    };
}

pub mod health {
    pub use crate::{
        cluster::{Baseline, IgnoredNodes as Excuses},
        execute::health::suspects as problems,
    };
}

pub mod image {
    pub use crate::images::{EcrRepository, Image, Images, NotAnImage};
}

pub mod journal {
    pub use crate::state::{Entry, Journal, Progress};
}

pub mod keeper {
    pub use crate::cluster::ManagedBy as Keeper;
}

pub mod live {
    pub use crate::cluster::{
        Addon, CapacityType as Market, Cluster, Configuration, Container, Controller, Endpoint, ErrorDetail as Fault,
        Exposure, Machine, Mark, Node, NodeState, Nodegroup, Pod, PodState, Snapshot, Status, Support, SystemWorkload,
        Tags, Update, UpdateResponse as Answer, UpdateStatus, UpdateStrategy as Strategy, Workload, WorkloadKind,
    };
}

pub mod lock {
    pub use crate::state::{ExecutionState, Lock, LockStatus as Claim, QUIET_PERIOD};
}

pub mod names {
    pub use crate::base::{
        AddonName, AlarmName, AmiId, ChangeSetName, ClusterArn, Digest, ExecutionArn, GroupName, IdempotencyToken,
        InstanceId, InstanceType, Location, LogicalId, NodeName, NotAClusterArn, PlanHash, Release, StackId, StackName,
        StateMachineArn, SubnetId, TemplateId, UpdateId,
    };
}

pub mod notice {
    pub use crate::report::notice::{Announced, Audience, Kind, Notice, RunRef as Subject, is_news, metrics, topic_of};
}

pub mod offers {
    pub use crate::cluster::{
        AvailableVersions as Offers, Catalogue, ClusterVersion, CustomImages, KnownTags, NamedImage as Named,
        Publisher, StockImage, TagSurvey, WorkloadTags,
    };
}

pub mod pace {
    pub use crate::change::pace::expected;
}

pub mod plan {
    pub use crate::{
        base::Direction,
        planner::{ImageFilter as Vetting, Inputs, Route, Stacks, plan, reconfirm_addon, unknown_cluster},
        state::{Ahead, Leg, Ownership, Part, Plan, Slot, UpdateVia as Way},
    };

    pub mod workloads {
        pub use crate::planner::workloads::{candidate_tags, movable, reconfirm};
    }
}

pub mod pods {
    pub use crate::cluster::{
        LabelRequirement as Term, ObjectId, Pdb as Budget, PdbStatus as Count, Phase, PodRisk as Weakness,
        UnhealthyPods, WorkloadPod,
    };
}

pub mod pools {
    pub use crate::{
        change::PoolChange,
        cluster::{Alias, DisruptionBudget as DriftBudget, ImageSource, NodePool, Pool},
        rollout::pool::{LOOK_INTERVAL, PoolProgress as Renewal, PoolStep as Turn, held},
    };
}

pub mod quota {
    pub use crate::cluster::{Quota, QuotaCode};
}

pub mod result {
    pub use crate::{
        base::Outcome,
        report::result::{
            ChangeRecord, ChangeStatus, Evidence, Preview, RunResult, SCHEMA_VERSION, Standing, conclude, schema,
        },
    };
}

pub mod rollback {
    pub use crate::{
        cluster::LastHop,
        planner::rollback::{bar, earlier_image, earlier_tag, lift_bar, plan, unasked},
    };
}

/// The folder of this name re-exports these.
pub(crate) mod rollout {
    pub use crate::{
        execute::workload::{advance, describe, patched},
        rollout::workload::RolloutProgress as Watch,
    };
}

pub mod run {
    pub use crate::state::{Ending, Next, Root, Run, Stage};
}

pub mod scaling {
    pub use crate::cluster::{
        GroupInstance as Member, ScalingGroup, SelfManaged, TemplateSpecification as Launch,
        UnsupportedSetting as Quirk, VersionSelector as Pointer,
    };
}

pub mod schedule {
    pub use crate::execute::schedule::{
        Scheduler as Board, catch_up_if_refused as level_if_refused, next_step as steer,
        next_step_after_health_check as steer_by_health, next_step_before_planning as steer_adoption,
    };
}

pub mod stack {
    pub use crate::cloudformation::{
        Author, ChangeSet, ChangeSetState, Detail, Event, Expectation, Live, Obstacle, Owner, Parameter,
        ResourceChange, Stack, StackChain as Nest, StackStatus, StackUpdate, Task, TemplateOverride as Loan, redact,
        root_cause,
    };
}

pub mod stacking {
    pub use crate::{
        cloudformation::{ChangeSetStep as Step, PendingChangeSet as Ticket, Purpose},
        execute::stack_update::{LOOK_INTERVAL, fail, size_reset, tidy_token, wait_for},
    };
}

pub mod surge {
    pub use crate::rollout::{
        Clock, DrainStep as Drain, EvictablePods as Tenants,
        rolling_update::{
            Capacity, GroupState as Sight, LAG, LOOK_INTERVAL, REBALANCING, RollStep as Move, RollingUpdate as Surge,
            TemporaryMark as Claim, WAIT_MAX as PATIENCE,
        },
    };
}

pub mod text {
    pub use crate::base::text::{counted, fingerprint, spoken};
}

pub mod trigger {
    pub use crate::request::Trigger;
}

pub mod version {
    pub use crate::base::{AddonVersion, Minor, NotAVersion};
}
