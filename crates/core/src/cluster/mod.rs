//! A cluster as AWS and Kubernetes describe it, and the versions that it could move to.

mod addon;
mod alarm;
mod application;
mod available;
mod baseline;
mod control_plane;
mod disruption_budget;
mod hop;
mod karpenter;
mod labels;
mod managed_by;
mod node;
mod node_class;
mod nodegroup;
mod placement;
mod pods;
mod pool;
mod pool_holds;
mod proven;
mod quota;
mod resource;
mod scaling_group;
mod snapshot;
mod status;
mod subnet;
mod support;
mod update;
mod update_config;
mod versions;
mod webhook;
mod workload;

pub use self::{
    addon::{Addon, Configuration},
    alarm::{Alarm, AlarmState},
    application::{Applications, Controllers, PodHealth, PodTrouble, Replicas},
    available::{
        AvailableVersions, Catalogue, CustomImages, KnownTags, NamedImage, Publisher, StockImage, TagSurvey,
        WorkloadTags,
    },
    baseline::{Baseline, IgnoredNodes},
    control_plane::{Cluster, Endpoint, Exposure, Support},
    disruption_budget::{Allowance, DisruptionBudget, Schedule},
    hop::LastHop,
    karpenter::{NodeClaims, NodePool, NodePools, StartingNode},
    labels::{LabelRequirement, is_refused_by_kubelets, may_be_lost},
    managed_by::ManagedBy,
    node::{Machine, Mark, Node, NodeState},
    node_class::{Alias, ImageSource, NodeClass, Pin},
    nodegroup::{CapacityType, GroupRelease, Nodegroup},
    placement::{Architecture, Hardware, Placement, Taint, Toleration, ZonalVolume, is_zone_label},
    pods::{ObjectId, Pdb, PdbStatus, Phase, PodRisk, UnhealthyPods, WorkloadPod},
    pool::Pool,
    pool_holds::present_pod_hold,
    proven::{Proven, ProvenKind},
    quota::{Quota, QuotaCode},
    resource::Resource,
    scaling_group::{
        GroupInstance, Lifecycle, ScalingGroup, SelfManaged, TemplateSpecification, UnsupportedSetting, VersionSelector,
    },
    snapshot::Snapshot,
    status::{Status, Tags},
    subnet::{Cidr, Subnet},
    support::{ClusterVersion, support_warning},
    update::{ErrorDetail, Update, UpdateResponse, UpdateStatus},
    update_config::{MaxUnavailable, UpdateConfig, UpdateStrategy},
    versions::{ResourceVersion, Versions, control_plane_parameter, versions_path},
    webhook::{ApiResource, Backend, Namespaces, Webhook},
    workload::{Container, Controller, Pod, PodState, SystemWorkload, Workload, WorkloadKind},
};
pub(crate) use self::{
    alarm::alarm_findings,
    application::Application,
    baseline::{FIX_AND_RUN_AGAIN, are_few, short_of_pods, shortage},
    karpenter::DRIFT_LAG,
    labels::{is_of_one_node, selects},
    pool_holds::{heeds_pods, node_hold, pod_hold},
    support::SUPPORT_NOTICE,
    update_config::WIDTH_MAX,
};
