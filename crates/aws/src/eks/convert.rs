//! From EKS's replies to `stepup_core`'s types.

use std::{collections::HashMap, fmt::Display};

use aws_sdk_eks::types::{self as sdk, UpdateParamType};
use base64::{Engine, engine::general_purpose::STANDARD};
use stepup_core::{
    base::{AddonVersion, Class, Direction, Minor, Result},
    cluster::{
        Addon, CapacityType, Catalogue, Cluster, ClusterVersion, Configuration, Endpoint, ErrorDetail, Exposure,
        MaxUnavailable, Nodegroup, Publisher, Status, Support, Tags, Taint, Update, UpdateConfig, UpdateStatus,
        UpdateStrategy,
    },
    images::TemplateRef,
};

use crate::{
    error::{required, unexpected},
    timestamp,
};

pub(super) fn cluster(cluster: sdk::Cluster) -> Result<Cluster> {
    let is_everyone = |range: &String| range == "0.0.0.0/0";
    let exposure = match &cluster.resources_vpc_config {
        Some(vpc) if !vpc.endpoint_public_access => Exposure::PrivateOnly,
        Some(vpc) if !vpc.public_access_cidrs().is_empty() && !vpc.public_access_cidrs().iter().any(is_everyone) => {
            Exposure::ListedAddresses
        }
        _ => Exposure::Public,
    };
    let endpoint = match (cluster.endpoint, cluster.certificate_authority.and_then(|authority| authority.data)) {
        (Some(url), Some(data)) => Some(Endpoint {
            url,
            certificate_authority_pem: STANDARD.decode(data).map_err(|error| unexpected("the cluster's CA", &error))?,
            exposure,
        }),
        _ => None,
    };
    let issues = cluster.health.iter().flat_map(sdk::ClusterHealth::issues);
    Ok(Cluster {
        version: minor(required(cluster.version.as_deref(), "cluster version")?)?,
        status: status(cluster.status)?,
        issues: issues.map(|issue| detail(issue.code(), issue.message(), issue.resource_ids()).to_string()).collect(),
        endpoint,
        subnets: cluster.resources_vpc_config.iter().flat_map(|vpc| vpc.subnet_ids()).map(Into::into).collect(),
        support: match cluster.upgrade_policy.and_then(|policy| policy.support_type) {
            Some(sdk::SupportType::Standard) => Support::Standard,
            _ => Support::Extended,
        },
        tags: tags(cluster.tags),
    })
}

pub(super) fn nodegroup(group: sdk::Nodegroup) -> Result<Nodegroup> {
    let count = |number: i32| usize::try_from(number).map_err(|error| unexpected("a node group's size", &error));
    let sizes = required(group.scaling_config, "scalingConfig")?;
    let config = group.update_config.unwrap_or_else(|| sdk::NodegroupUpdateConfig::builder().build());
    let strategy = config.update_strategy.map(|strategy| match strategy {
        sdk::NodegroupUpdateStrategies::Minimal => UpdateStrategy::TerminateFirst,
        _ => UpdateStrategy::LaunchFirst,
    });
    let max_unavailable = match (config.max_unavailable, config.max_unavailable_percentage) {
        (Some(nodes), _) => MaxUnavailable::Nodes(count(nodes)?),
        (_, Some(percent)) => MaxUnavailable::Percent(count(percent)?),
        _ => MaxUnavailable::Nodes(1),
    };
    let issues = group.health.iter().flat_map(sdk::NodegroupHealth::issues);
    Ok(Nodegroup {
        name: required(group.nodegroup_name, "nodegroupName")?.into(),
        arn: required(group.nodegroup_arn, "nodegroupArn")?,
        ami_type: required(group.ami_type, "amiType")?.as_str().into(),
        version: minor(required(group.version.as_deref(), "node group version")?)?,
        release: group.release_version.map(Into::into),
        status: status(group.status)?,
        issues: issues.map(|issue| detail(issue.code(), issue.message(), issue.resource_ids()).to_string()).collect(),
        desired_size: count(required(sizes.desired_size, "desiredSize")?)?,
        min_size: count(required(sizes.min_size, "minSize")?)?,
        max_size: count(required(sizes.max_size, "maxSize")?)?,
        update_config: UpdateConfig { max_unavailable, strategy },
        instance_types: group.instance_types.into_iter().flatten().map(Into::into).collect(),
        node_role: group.node_role,
        capacity_type: match group.capacity_type {
            Some(sdk::CapacityTypes::OnDemand) | None => CapacityType::OnDemand,
            Some(sdk::CapacityTypes::Spot) => CapacityType::Spot,
            Some(_) => CapacityType::Reserved,
        },
        subnets: group.subnets.into_iter().flatten().map(Into::into).collect(),
        launch_template: group.launch_template.map(launch_template).transpose()?,
        auto_scaling_group: group.resources.and_then(|it| it.auto_scaling_groups?.pop()?.name),
        self_managed: None,
        labels: tags(group.labels),
        taints: group.taints.into_iter().flatten().map(taint).collect::<Result<_>>()?,
        tags: tags(group.tags),
    })
}

fn taint(taint: sdk::Taint) -> Result<Taint> {
    let effect = match required(taint.effect, "a taint's effect")? {
        sdk::TaintEffect::NoExecute => "NoExecute",
        sdk::TaintEffect::PreferNoSchedule => "PreferNoSchedule",
        _ => "NoSchedule",
    };
    Ok(Taint {
        key: required(taint.key, "a taint's key")?,
        value: taint.value.unwrap_or_default(),
        effect: effect.to_owned(),
    })
}

fn launch_template(template: sdk::LaunchTemplateSpecification) -> Result<TemplateRef> {
    let version = required(template.version(), "launch template version")?.parse();
    let version = version.map_err(|error| unexpected("a launch template's version", &error))?;
    Ok(TemplateRef { id: required(template.id, "launch template id")?.into(), version })
}

pub(super) fn addon(addon: sdk::Addon) -> Result<Addon> {
    let issues = addon.health.iter().flat_map(sdk::AddonHealth::issues);
    Ok(Addon {
        name: required(addon.addon_name, "addonName")?.into(),
        arn: required(addon.addon_arn, "addonArn")?,
        version: required(addon.addon_version.as_deref(), "addonVersion")?.into(),
        status: status(addon.status)?,
        issues: issues.map(|issue| detail(issue.code(), issue.message(), issue.resource_ids()).to_string()).collect(),
        has_pod_identities: addon.pod_identity_associations.is_some_and(|all| !all.is_empty()),
        service_account_role_arn: addon.service_account_role_arn,
        configuration: addon.configuration_values.filter(|values| !values.is_empty()).map(Configuration),
        tags: tags(addon.tags),
    })
}

pub(super) fn update(update: sdk::Update) -> Result<Update> {
    let param = |kind: UpdateParamType| update.params().iter().find(|param| param.r#type() == Some(&kind))?.value();
    let status = match required(update.status(), "update status")? {
        sdk::UpdateStatus::InProgress => UpdateStatus::InProgress,
        sdk::UpdateStatus::Successful => UpdateStatus::Successful,
        sdk::UpdateStatus::Failed => UpdateStatus::Failed,
        sdk::UpdateStatus::Cancelled => UpdateStatus::Cancelled,
        other => return Err(Class::Unexpected.error(format!("EKS gave the unknown update status {other}"))),
    };
    Ok(Update {
        id: required(update.id(), "update id")?.into(),
        status,
        direction: if update.r#type == Some(sdk::UpdateType::VersionRollback) {
            Direction::Back
        } else {
            Direction::Up
        },
        version: param(UpdateParamType::Version).map(minor).transpose()?,
        release: param(UpdateParamType::ReleaseVersion).map(Into::into),
        addon_version: param(UpdateParamType::AddonVersion).map(Into::into),
        // Someone else's update may name `$Latest`.
        template_version: param(UpdateParamType::LaunchTemplateVersion).and_then(|number| number.parse().ok()),
        errors: update
            .errors()
            .iter()
            .map(|it| detail(it.error_code(), it.error_message(), it.resource_ids()))
            .collect(),
        created: timestamp(required(update.created_at(), "createdAt")?)?,
    })
}

pub(super) fn cluster_version(offer: sdk::ClusterVersionInformation) -> Result<ClusterVersion> {
    let version = minor(required(offer.cluster_version(), "clusterVersion")?)?;
    let standard_support_ends = offer.end_of_standard_support_date().map(timestamp).transpose()?;
    let extended_support_ends = offer.end_of_extended_support_date().map(timestamp).transpose()?;
    Ok(ClusterVersion { version, is_default: offer.default_version, standard_support_ends, extended_support_ends })
}

pub(super) fn catalogue(addons: &[sdk::AddonInfo], version: Minor) -> Result<Catalogue> {
    let version = version.to_string();
    let is_aws = addons.iter().all(|addon| addon.owner().is_none_or(|owner| owner == "aws"));
    let mut catalogue =
        Catalogue { publisher: if is_aws { Publisher::Aws } else { Publisher::Other }, ..Catalogue::default() };
    for offer in addons.iter().flat_map(sdk::AddonInfo::addon_versions) {
        let name = AddonVersion::from(required(offer.addon_version(), "addonVersion")?);
        // The default flag is per Kubernetes version, and a reply may carry several.
        if let Some(fit) = offer.compatibilities().iter().find(|fit| fit.cluster_version() == Some(&version)) {
            if fit.default_version {
                catalogue.default = Some(name.clone());
            }
            catalogue.versions.push(name);
        }
    }
    Ok(catalogue)
}

pub(super) fn minor(text: &str) -> Result<Minor> {
    Minor::of(text).map_err(|error| unexpected("EKS's reply", &error))
}

fn status(status: Option<impl AsRef<str>>) -> Result<Status> {
    Ok(required(status, "status")?.as_ref().into())
}

fn tags(tags: Option<HashMap<String, String>>) -> Tags {
    tags.into_iter().flatten().collect()
}

/// The shape that EKS's health issues and update errors share.
fn detail(code: Option<impl Display>, message: Option<&str>, resource_ids: &[String]) -> ErrorDetail {
    ErrorDetail {
        code: code.map_or_else(|| "Unknown".to_owned(), |code| code.to_string()),
        message: message.unwrap_or("no message").to_owned(),
        resource_ids: resource_ids.to_vec(),
    }
}
