//! What is read for the checks alone, beyond the snapshot.

use std::collections::BTreeMap;

use super::{IamDecision, Insight, PodSummary, Rule};
use crate::{
    base::{AddonName, AddonVersion, Error, GroupName, InstanceType, Permission},
    cluster::{Alarm, Applications, Hardware, Quota, QuotaCode, Subnet, Webhook, ZonalVolume},
    images::TemplateVersion,
};

/// A part is empty if the plan has no use for it, or if it is among `unread`.
#[derive(Debug, Default)]
pub struct Inspection {
    pub alarms: Vec<Alarm>,
    pub insights: Vec<Insight>,
    /// Those of the cluster's and the rolling groups' that exist.
    pub subnets: Option<Vec<Subnet>>,
    pub quotas: BTreeMap<QuotaCode, Quota>,
    /// Every version of the launch template of each group that rolls or that workloads move into.
    pub templates: BTreeMap<GroupName, Vec<TemplateVersion>>,
    /// The id of the instance refresh that is under way, for each rolling self-managed group that has one.
    pub instance_refreshes: BTreeMap<GroupName, String>,
    /// The instance types of both groups of each move.
    pub hardware: BTreeMap<InstanceType, Hardware>,
    /// Read only for a move.
    pub volumes: Vec<ZonalVolume>,
    pub summary: PodSummary,
    pub applications: Applications,
    /// Those that fail closed and call a Service.
    pub webhooks: Vec<Webhook>,
    pub corefile: Option<String>,
    /// The JSON Schema of each new version of an add-on that has a configuration.
    pub addon_schemas: BTreeMap<(AddonName, AddonVersion), String>,
    /// ClusterRoles by name, with `None` for one that does not exist.
    pub roles: BTreeMap<&'static str, Option<Vec<Rule>>>,
    /// What IAM says of the calls that the operator role will make.
    pub permissions: Vec<(Permission, IamDecision)>,
    pub unread: Vec<(Source, Error)>,
}

/// Displays as the `resource` of a `check-unreadable` finding, which waivers name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display, strum::EnumIter)]
#[strum(serialize_all = "kebab-case")]
pub enum Source {
    Insights,
    InsightsRefresh,
    Subnets,
    Quotas,
    LaunchTemplates,
    Pods,
    Webhooks,
    Corefile,
    ClusterRoles,
    OperatorPolicy,
    AddonSchemas,
    Controllers,
    Namespaces,
    InstanceRefreshes,
    InstanceTypes,
    Volumes,
}

impl Source {
    /// Whether the first release's roles cannot read it. They must go on working, so it only warns.
    pub fn is_optional(self) -> bool {
        matches!(
            self,
            Self::AddonSchemas
                | Self::Controllers
                | Self::Namespaces
                | Self::InstanceRefreshes
                | Self::InstanceTypes
                | Self::Volumes
        )
    }

    pub(super) fn description(self) -> &'static str {
        match self {
            Self::Insights => "EKS's upgrade insights",
            Self::InsightsRefresh => "fresh upgrade insights",
            Self::Subnets => "the subnets' free addresses",
            Self::Quotas => "the vCPU quotas and their use",
            Self::LaunchTemplates => "the groups' launch templates",
            Self::Pods => "the pods and their disruption budgets",
            Self::Webhooks => "the admission webhooks and their endpoints",
            Self::AddonSchemas => "the add-ons' configuration schemas",
            Self::Controllers => "the Deployments, StatefulSets and DaemonSets",
            Self::Namespaces => "the namespaces' labels",
            Self::InstanceRefreshes => "the self-managed groups' instance refreshes",
            Self::InstanceTypes => "the size and architecture of the instance types",
            Self::Volumes => "the zones of the persistent volumes",
            Self::Corefile => "CoreDNS's Corefile",
            Self::ClusterRoles => "the add-ons' ClusterRoles",
            Self::OperatorPolicy => "what IAM lets the operator role do",
        }
    }
}
