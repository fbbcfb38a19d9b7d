//! The paths and names of the first release, for programs that were written against it. Nothing here uses them.

pub mod agreement {
    pub use crate::{
        execute::control_plane::{heed_control_plane, is_settled},
        rollout::agreement::{ANSWERS_PER_ROUND, ROUND_INTERVAL, Round, Streak, Verdict, judge},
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
        rollout::canary::{Boot, InstanceState, LOOK_INTERVAL, Subject, Trial},
    };
}

pub mod census {
    pub use crate::checks::Census;
}

/// The folder of this name re-exports these.
pub(crate) mod change {
    pub use crate::cluster::{GroupRelease, Resource};
}

/// The folder of this name re-exports these.
pub(crate) mod checks {
    pub use crate::{
        base::Permission,
        cluster::{ApiResource, Backend, Cidr, Subnet, Webhook},
    };
}

pub mod console {
    pub use crate::images::console::excerpt;
}

pub mod control {
    pub use crate::{
        cluster::{Alarm, AlarmState},
        execute::control::{heed_alarms, heed_stop, review, set_off},
        request::{Controls, policy_parameter},
        state::{Approval, Ask, Decision, Hold, Parked, Ruling, Signal, Signals, TaskToken},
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
        Subject, adopt, answered, defer, not_awaited, observe, observe_missing, prepare, supersede,
    };
}

pub mod health {
    pub use crate::{
        cluster::{Baseline, Excuses},
        execute::health::problems,
    };
}

pub mod image {
    pub use crate::images::{EcrRepository, Image, Images, NotAnImage};
}

pub mod journal {
    pub use crate::state::{Entry, Journal, Progress};
}

pub mod keeper {
    pub use crate::cluster::Keeper;
}

pub mod live {
    pub use crate::cluster::{
        Addon, Answer, Cluster, Configuration, Container, Controller, Endpoint, Exposure, Fault, Machine, Mark, Market,
        Node, NodeState, Nodegroup, Pod, PodState, Snapshot, Status, Strategy, Support, SystemWorkload, Tags, Update,
        UpdateStatus, Workload, WorkloadKind,
    };
}

pub mod lock {
    pub use crate::state::{Claim, ExecutionState, Lock, QUIET_PERIOD};
}

pub mod names {
    pub use crate::base::{
        AddonName, AlarmName, AmiId, ChangeSetName, ClusterArn, Digest, ExecutionArn, GroupName, IdempotencyToken,
        InstanceId, InstanceType, Location, LogicalId, NodeName, NotAClusterArn, PlanHash, Release, StackId, StackName,
        StateMachineArn, SubnetId, TemplateId, UpdateId,
    };
}

pub mod notice {
    pub use crate::report::notice::{Announced, Audience, Kind, Notice, Subject, is_news, metrics, topic_of};
}

pub mod offers {
    pub use crate::cluster::{
        Catalogue, ClusterVersion, CustomImages, KnownTags, Named, Offers, Publisher, StockImage, TagSurvey,
        WorkloadTags,
    };
}

pub mod pace {
    pub use crate::change::pace::expected;
}

pub mod plan {
    pub use crate::{
        base::Direction,
        planner::{Inputs, Route, Stacks, Vetting, may_name_empty_pool, plan, reconfirm_addon, unknown_cluster},
        state::{Ahead, Leg, Ownership, Part, Plan, Slot, Way},
    };

    pub mod workloads {
        pub use crate::planner::workloads::{candidate_tags, movable, reconfirm};
    }
}

pub mod pods {
    pub use crate::cluster::{Budget, Count, ObjectId, Phase, Term, UnhealthyPods, Weakness, WorkloadPod};
}

pub mod pools {
    pub use crate::{
        change::PoolChange,
        cluster::{Alias, DriftBudget, ImageSource, NodePool, Pool},
        rollout::pool::{LOOK_INTERVAL, Renewal, Turn, held},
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
        rollout::workload::Watch,
    };
}

pub mod run {
    pub use crate::state::{Ending, Next, Root, Run, Stage};
}

pub mod scaling {
    pub use crate::cluster::{Launch, Member, Pointer, Quirk, ScalingGroup, SelfManaged};
}

pub mod schedule {
    pub use crate::execute::schedule::{Board, level_if_refused, steer, steer_adoption, steer_by_health};
}

pub mod stack {
    pub use crate::cloudformation::{
        Author, ChangeSet, ChangeSetState, Detail, Event, Expectation, Live, Loan, Nest, Obstacle, Owner, Parameter,
        ResourceChange, Stack, StackStatus, StackUpdate, Task, redact, root_cause,
    };
}

pub mod stacking {
    pub use crate::{
        cloudformation::{Purpose, Step, Ticket},
        execute::stack_update::{LOOK_INTERVAL, fail, size_reset, tidy_token, wait_for},
    };
}

pub mod surge {
    pub use crate::rollout::{
        Clock, Drain, Tenants,
        rolling_update::{Capacity, Claim, LAG, LOOK_INTERVAL, Move, PATIENCE, REBALANCING, Sight, Surge},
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
