//! Resources in the shape of AWS's describe replies. Members that the simulation acts on are typed, and
//! the rest are served as they were written.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::text;
use crate::base::{Json, Minor};

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Cluster {
    #[serde(deserialize_with = "text")]
    pub(crate) name: String,
    pub(crate) version: Minor,
    #[serde(default = "active")]
    pub(crate) status: String,
    #[serde(default)]
    pub(crate) patch_versions: BTreeMap<Minor, String>,
    #[serde(flatten)]
    pub(crate) rest: Map<String, Value>,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Nodegroup {
    #[serde(deserialize_with = "text")]
    pub(crate) nodegroup_name: String,
    #[serde(default = "al2023")]
    pub(crate) ami_type: String,
    /// Filled with the cluster's.
    pub(crate) version: Option<Minor>,
    #[serde(default)]
    pub(crate) release_version: String,
    #[serde(default = "active")]
    pub(crate) status: String,
    #[serde(default)]
    pub(crate) scaling_config: ScalingConfig,
    #[serde(flatten)]
    pub(crate) rest: Map<String, Value>,
}

#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct ScalingConfig {
    pub(crate) min_size: Option<u16>,
    pub(crate) max_size: Option<u16>,
    pub(crate) desired_size: Option<u16>,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Addon {
    pub(crate) addon_name: String,
    #[serde(default)]
    pub(crate) addon_version: String,
    #[serde(default = "active")]
    pub(crate) status: String,
    #[serde(flatten)]
    pub(crate) rest: Map<String, Value>,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ClusterVersion {
    pub(crate) cluster_version: Minor,
    #[serde(flatten)]
    pub(crate) rest: Map<String, Value>,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(untagged, deny_unknown_fields, expecting = "expected a version, or {version, default: true}")]
pub(crate) enum AddonOffer {
    Plain(String),
    Flagged { version: String, default: bool },
}

impl AddonOffer {
    pub(crate) fn version(&self) -> &str {
        match self {
            Self::Plain(version) | Self::Flagged { version, .. } => version,
        }
    }
}

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(untagged, deny_unknown_fields, expecting = "expected text, null or {Value, LastModifiedDate}")]
pub(crate) enum ParameterValue {
    MonthOld(String),
    #[serde(rename_all = "PascalCase")]
    Dated {
        value: String,
        last_modified_date: Timestamp,
    },
}

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(rename_all = "PascalCase")]
pub(crate) struct Stack {
    pub(crate) stack_name: String,
    #[serde(default)]
    pub(crate) template_body: String,
    /// Logical id → physical id.
    #[serde(default)]
    pub(crate) resources: BTreeMap<String, String>,
    #[serde(flatten)]
    pub(crate) rest: Map<String, Value>,
}

fn active() -> String {
    "ACTIVE".to_owned()
}

fn al2023() -> String {
    "AL2023_x86_64_STANDARD".to_owned()
}

impl Stack {
    pub(crate) fn get(&self, member: &str) -> &Value {
        self.rest.get(member).unwrap_or(&Value::Null)
    }

    pub(crate) fn id(&self) -> &str {
        self.get("StackId").as_str().unwrap_or("")
    }

    pub(crate) fn status(&self) -> &str {
        self.get("StackStatus").as_str().unwrap_or("")
    }
}

impl Nodegroup {
    pub(crate) fn is_custom(&self) -> bool {
        self.ami_type == "CUSTOM"
    }

    /// The id and number of the launch template version that it uses.
    pub(crate) fn template(&self) -> Option<(&str, u64)> {
        let template = self.rest.get("launchTemplate")?;
        Some((template["id"].as_str()?, template["version"].as_str()?.parse().ok()?))
    }

    pub(crate) fn size(&self) -> usize {
        self.scaling_config.desired_size.unwrap_or(0).into()
    }

    /// How many nodes EKS replaces at once.
    pub(crate) fn batch_size(&self) -> usize {
        let setting = |key| usize::try_from(self.rest.get("updateConfig")?.get(key)?.as_u64()?).ok();
        let by_share = || Some(self.size().saturating_mul(setting("maxUnavailablePercentage")?) / 100);
        setting("maxUnavailable").or_else(by_share).unwrap_or(1).clamp(1, 100)
    }
}

/// A self-managed one.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(rename_all = "PascalCase")]
pub(crate) struct ScalingGroup {
    #[serde(rename = "AutoScalingGroupName", deserialize_with = "text")]
    pub(crate) name: String,
    #[serde(default = "two")]
    pub(crate) desired_capacity: u16,
    #[serde(default)]
    pub(crate) min_size: u16,
    /// Filled with the desired capacity.
    #[serde(default)]
    pub(crate) max_size: u16,
    #[serde(default)]
    pub(crate) instances: Vec<Member>,
    #[serde(default)]
    pub(crate) suspended_processes: Vec<Value>,
    /// The instance that rebalancing has launched, and the one that goes once it is in service.
    #[serde(skip)]
    pub(crate) rebalancing: Option<(String, String)>,
    /// For each instance refresh, the instances that it has yet to replace.
    #[serde(skip)]
    pub(crate) refreshes: Vec<Vec<String>>,
    #[serde(flatten)]
    pub(crate) rest: Map<String, Value>,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, rename_all = "PascalCase")]
pub(crate) struct Member {
    pub(crate) instance_id: String,
    pub(crate) availability_zone: String,
    pub(crate) lifecycle_state: String,
    pub(crate) launch_template: Value,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) instance_type: Option<String>,
    pub(crate) protected_from_scale_in: bool,
}

fn two() -> u16 {
    2
}

impl ScalingGroup {
    const IN_POLICY: &str = "/LaunchTemplate/LaunchTemplateSpecification";

    /// Its launch template's id and version, wherever it has them.
    pub(crate) fn template(&self) -> &Value {
        let in_policy = self.rest.get("MixedInstancesPolicy").and_then(|policy| policy.pointer(Self::IN_POLICY));
        in_policy.or(self.rest.get("LaunchTemplate")).unwrap_or(&Value::Null)
    }

    pub(crate) fn set_version(&mut self, version: &str) {
        let template = match self.rest.get_mut("MixedInstancesPolicy") {
            Some(policy) => policy.pointer_mut(Self::IN_POLICY),
            None => self.rest.get_mut("LaunchTemplate"),
        };
        if let Some(template) = template {
            *template.slot(&["Version"]) = version.into();
        }
    }

    pub(crate) fn staying(&self) -> impl Iterator<Item = &Member> {
        self.instances.iter().filter(|member| !member.lifecycle_state.starts_with("Terminating"))
    }

    pub(crate) fn tag(&self, key: &str) -> Option<&str> {
        self.rest.get("Tags")?.list("").iter().find(|tag| tag["Key"] == key).map(|tag| tag.text("/Value"))
    }

    pub(crate) fn has_suspended(&self, process: &str) -> bool {
        self.suspended_processes.iter().any(|it| it["ProcessName"] == process)
    }
}
