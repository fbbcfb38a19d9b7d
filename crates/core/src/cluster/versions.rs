//! What each resource runs, as the separate values that a cluster's source needs.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{GroupRelease, Pin, Resource, Snapshot, SystemWorkload};
use crate::{
    base::{AddonVersion, AmiId, ClusterArn, Minor},
    images::{AmiType, Image},
};

/// By resource, such as `nodegroup/general`.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct Versions(pub BTreeMap<String, ResourceVersion>);

/// A value is absent where the resource has none, or where it cannot be known yet.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ResourceVersion {
    /// A Kubernetes version, an add-on's version or an image's tag.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub version: Option<String>,
    /// A group's stock release, or a node class's alias.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub release: Option<String>,
    /// A group's custom AMI, a node class's AMI ids with commas between them, or a self-managed workload's container image.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub image: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub launch_template_version: Option<u64>,
}

impl ResourceVersion {
    pub(crate) fn of_control_plane(version: Minor) -> Self {
        Self { version: Some(version.to_string()), ..Self::default() }
    }

    pub(crate) fn of_addon(version: &AddonVersion) -> Self {
        Self { version: Some(version.to_string()), ..Self::default() }
    }

    pub(crate) fn of_workload(image: &Image) -> Self {
        Self { version: image.tag.as_ref().map(ToString::to_string), image: Some(image.to_string()), ..Self::default() }
    }

    /// EKS gives a custom AMI's id as the group's release.
    pub(crate) fn of_group(ami_type: &AmiType, runs: &GroupRelease, launch_template_version: Option<u64>) -> Self {
        let named = runs.release.as_ref().map(ToString::to_string);
        let is_an_image = ami_type.is_custom() || named.as_deref().and_then(AmiId::parse).is_some();
        let (release, image) = if is_an_image { (None, named) } else { (named, None) };
        Self { version: Some(runs.version.to_string()), release, image, launch_template_version }
    }

    /// A parameter's value is in SSM already.
    pub(crate) fn of_pin(pin: &Pin) -> Option<Self> {
        match pin {
            Pin::Alias(_) => Some(Self { release: Some(pin.to_string()), ..Self::default() }),
            Pin::Ids(_) => Some(Self { image: Some(pin.to_string()), ..Self::default() }),
            Pin::Parameters(_) => None,
        }
    }

    /// Under the names that they have in SSM and in Terraform.
    pub(crate) fn values(&self) -> impl Iterator<Item = (&'static str, String)> + use<> {
        let all = [
            ("version", self.version.clone()),
            ("release", self.release.clone()),
            ("image", self.image.clone()),
            ("launch_template_version", self.launch_template_version.map(|number| number.to_string())),
        ];
        all.into_iter().filter_map(|(name, value)| Some((name, value?)))
    }
}

impl Versions {
    /// A self-managed group has an image only once it has learnt its launch template.
    pub fn of(live: &Snapshot) -> Self {
        let mut all = Self::default();
        all.set(&Resource::ControlPlane, ResourceVersion::of_control_plane(live.cluster.version));
        for addon in &live.addons {
            all.set(&Resource::Addon(addon.name.clone()), ResourceVersion::of_addon(&addon.version));
        }
        for workload in SystemWorkload::ALL.into_iter().filter_map(|id| live.self_managed(id)) {
            all.set(&Resource::Workload(workload.id), ResourceVersion::of_workload(&workload.image));
        }
        for group in &live.groups {
            let template = group.launch_template.as_ref().map(|it| it.version);
            all.set(
                &Resource::Nodegroup(group.name.clone()),
                ResourceVersion::of_group(&group.ami_type, &group.runs(), template),
            );
        }
        for class in live.pools.classes() {
            if let Some(version) = class.pin().and_then(ResourceVersion::of_pin) {
                all.set(&class.name.resource(), version);
            }
        }
        all
    }

    pub(crate) fn set(&mut self, resource: &impl ToString, version: ResourceVersion) {
        self.0.insert(resource.to_string(), version);
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The SSM parameters that hold them, by name.
    pub fn parameters(&self, cluster: &ClusterArn) -> BTreeMap<String, String> {
        let mut all = BTreeMap::new();
        for (resource, version) in &self.0 {
            // An Auto Scaling group's name may have characters that a parameter's may not.
            let (kind, name) =
                resource.split_once('/').map_or((resource.as_str(), None), |(kind, name)| (kind, Some(name)));
            let plain = |name: &str| name.replace(|c: char| !c.is_ascii_alphanumeric() && !"_.-".contains(c), "_");
            let folder = name.map_or(kind.to_owned(), |name| format!("{kind}/{}", plain(name)));
            all.extend(
                version.values().map(|(key, value)| (format!("{}/{folder}/{key}", versions_path(cluster)), value)),
            );
        }
        all
    }

    /// As the Terraform variable `eks_versions`.
    pub fn tfvars(&self) -> String {
        let literal = |text: &str| serde_json::Value::from(text).to_string().replace("${", "$${").replace("%{", "%%{");
        let line = |(resource, version): (&String, &ResourceVersion)| {
            let values: Vec<_> = version.values().map(|(key, value)| format!("{key} = {}", literal(&value))).collect();
            format!("  {} = {{ {} }}\n", literal(resource), values.join(", "))
        };
        format!("eks_versions = {{\n{}}}", self.0.iter().map(line).collect::<String>())
    }
}

/// Where a cluster's versions are published, in its own account and region.
pub fn versions_path(cluster: &ClusterArn) -> String {
    format!("/eks-stepup/versions/{}", cluster.name)
}

/// The parameter that a cluster has if any of its versions is published.
pub fn control_plane_parameter(cluster: &ClusterArn) -> String {
    format!("{}/{}/version", versions_path(cluster), Resource::ControlPlane)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_groups_name_stays_text_in_terraform_and_one_folder_in_ssm() {
        let mut versions = Versions::default();
        versions.set(&Resource::Nodegroup("a/${b} \"c\"".into()), ResourceVersion::of_control_plane(Minor::v1(35)));
        assert_eq!(
            versions.tfvars(),
            "eks_versions = {\n  \"nodegroup/a/$${b} \\\"c\\\"\" = { version = \"1.35\" }\n}"
        );
        let cluster = "arn:aws:eks:us-west-2:111122223333:cluster/shop".parse().unwrap();
        let names: Vec<_> = versions.parameters(&cluster).into_keys().collect();
        assert_eq!(names, ["/eks-stepup/versions/shop/nodegroup/a___b___c_/version"]);
    }
}
