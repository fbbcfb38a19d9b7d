//! A cluster as AWS and Kubernetes describe it, and the versions that it could move to.

mod addon;
mod alarm;
mod available;
mod baseline;
mod control_plane;
mod hop;
mod karpenter;
mod managed_by;
mod node;
mod nodegroup;
mod pods;
mod pool;
mod pool_holds;
mod quota;
mod resource;
mod scaling_group;
mod snapshot;
mod status;
mod subnet;
mod update;
mod webhook;
mod workload;

pub use self::{
    addon::{Addon, Configuration},
    alarm::{Alarm, AlarmState},
    available::{
        Catalogue, ClusterVersion, CustomImages, KnownTags, Named, Offers, Publisher, StockImage, TagSurvey,
        WorkloadTags,
    },
    baseline::{Baseline, Excuses},
    control_plane::{Cluster, Endpoint, Exposure, Support},
    hop::LastHop,
    karpenter::{Alias, DriftBudget, ImageSource, NodePool},
    managed_by::Keeper,
    node::{Machine, Mark, Node, NodeState},
    nodegroup::{GroupRelease, Market, Nodegroup, Strategy},
    pods::{Budget, Count, ObjectId, Phase, Term, UnhealthyPods, Weakness, WorkloadPod},
    pool::Pool,
    quota::{Quota, QuotaCode},
    resource::Resource,
    scaling_group::{Launch, Member, Pointer, Quirk, ScalingGroup, SelfManaged},
    snapshot::Snapshot,
    status::{Status, Tags},
    subnet::{Cidr, NotACidr, Subnet},
    update::{Answer, Fault, Update, UpdateStatus},
    webhook::{ApiResource, Backend, Webhook},
    workload::{Container, Controller, Pod, PodState, SystemWorkload, Workload, WorkloadKind},
};
pub(crate) use self::{
    alarm::alarm_findings,
    baseline::{MEND_AND_RUN_AGAIN, short_of_pods, shortage},
    pool_holds::{node_hold, pod_hold},
};
