//! Images, launch templates, capacity and canary instances. Only the functions that need EC2 link this.

mod canary;
mod capacity;
mod volumes;

use std::collections::BTreeMap;

use aws_sdk_ec2::{
    Client,
    types::{Filter, Image, ImageState, LaunchTemplateVersion, RequestLaunchTemplateData, ResponseLaunchTemplateData},
};
use stepup_aws::{
    Account, Caller,
    error::{Reply, required, unexpected},
};
use stepup_core::{
    base::{AmiId, Class, IdempotencyToken, Result, TemplateId, text::fingerprint},
    cluster::{Nodegroup, Snapshot, Versions},
    images::{Ami, BootOption, TemplateRef, TemplateVersion},
};

pub struct Ec2 {
    client: Client,
    auto_scaling: aws_sdk_autoscaling::Client,
}

fn filter(name: &str, value: impl Into<String>) -> Filter {
    Filter::builder().name(name).values(value).build()
}

/// Those that are enabled in the caller's account.
pub async fn regions(caller: &Caller) -> Result<Vec<String>> {
    let reply = Client::new(&caller.config).describe_regions().send().await.of("ec2:DescribeRegions")?;
    reply.regions.into_iter().flatten().map(|region| required(region.region_name, "regionName")).collect()
}

impl Ec2 {
    pub fn new(account: &Account) -> Self {
        Self { client: Client::new(account.config()), auto_scaling: aws_sdk_autoscaling::Client::new(account.config()) }
    }

    pub async fn image(&self, id: &AmiId) -> Result<Option<Ami>> {
        let call = self.client.describe_images().image_ids(id.as_str()).include_deprecated(true);
        let reply = call.send().await.unless("InvalidAMIID", "ec2:DescribeImages")?;
        reply.and_then(|reply| reply.images?.pop()).map(ami).transpose()
    }

    /// The same, for an image that must be there.
    pub async fn required_image(&self, id: &AmiId) -> Result<Ami> {
        self.image(id).await?.ok_or_else(|| Class::Refused.error(format!("EC2 no longer has the image {id}")))
    }

    /// The owner is part of the question: anyone can publish an image under any name.
    pub async fn images(&self, owner: &str, name_pattern: &str) -> Result<Vec<Ami>> {
        let pages = self.client.describe_images().owners(owner).filters(filter("name", name_pattern)).into_paginator();
        pages.items().send().try_collect().await.of("ec2:DescribeImages")?.into_iter().map(ami).collect()
    }

    pub async fn template_versions(&self, id: &TemplateId) -> Result<Vec<TemplateVersion>> {
        let versions = self.describe_versions(id.as_str(), None).await?;
        versions.into_iter().map(template_version).collect()
    }

    /// Fills in the image and the launch template version of each self-managed group.
    pub async fn learn_templates(&self, groups: &mut [Nodegroup]) -> Result<()> {
        for group in groups {
            if let Some(launch) = group.self_managed.as_ref().and_then(|it| it.group.template.as_ref()) {
                group.learn_template(&self.template_versions(&launch.id).await?);
            }
        }
        Ok(())
    }

    pub async fn versions_of(&self, mut live: Snapshot) -> Result<Versions> {
        self.learn_templates(&mut live.groups).await?;
        Ok(Versions::of(&live))
    }

    async fn describe_versions(&self, id: &str, version: Option<&str>) -> Result<Vec<LaunchTemplateVersion>> {
        let call = self.client.describe_launch_template_versions().launch_template_id(id);
        let pages = call.set_versions(version.map(|version| vec![version.to_owned()])).into_paginator();
        pages.items().send().try_collect().await.of("ec2:DescribeLaunchTemplateVersions")
    }

    async fn template_data(&self, id: &str, version: &str) -> Result<ResponseLaunchTemplateData> {
        let data = self.describe_versions(id, Some(version)).await?.pop().and_then(|it| it.launch_template_data);
        required(data, "launchTemplateData")
    }

    pub async fn set_default_version(&self, TemplateRef { id, version }: &TemplateRef) -> Result<()> {
        let call = self.client.modify_launch_template().launch_template_id(id.as_str());
        call.default_version(version.to_string()).send().await.of("ec2:ModifyLaunchTemplate").map(drop)
    }

    /// Makes a version that differs from `source` in its image alone, and returns its number.
    pub async fn add_template_version(
        &self,
        source: &TemplateRef,
        image: &Ami,
        token: &IdempotencyToken,
    ) -> Result<u64> {
        let volumes =
            volumes::for_version(image, &self.template_data(source.id.as_str(), &source.version.to_string()).await?);
        let data = RequestLaunchTemplateData::builder().image_id(image.id.as_str()).set_block_device_mappings(volumes);
        let call = (self.client.create_launch_template_version())
            .launch_template_id(source.id.as_str())
            // Without a source the new version would inherit nothing.
            .source_version(source.version.to_string())
            .launch_template_data(data.build())
            .version_description(format!("eks-stepup: version {} with {}", source.version, image.id))
            .client_token(token.as_str());
        let reply = call.send().await.of("ec2:CreateLaunchTemplateVersion")?;
        number(&required(reply.launch_template_version, "launchTemplateVersion")?)
    }
}

fn ami(image: Image) -> Result<Ami> {
    let created = required(image.creation_date(), "creationDate")?.parse();
    Ok(Ami {
        created: created.map_err(|error: jiff::Error| unexpected("an image's creation date", &error))?,
        is_available: image.state == Some(ImageState::Available),
        architecture: required(image.architecture, "architecture")?.to_string(),
        root_device: image.root_device_name,
        id: required(image.image_id, "imageId")?.into(),
        name: required(image.name, "image name")?,
        owner: required(image.owner_id, "image owner")?,
    })
}

fn number(version: &LaunchTemplateVersion) -> Result<u64> {
    required(version.version_number, "versionNumber")?
        .try_into()
        .map_err(|error| unexpected("a version number", &error))
}

fn template_version(version: LaunchTemplateVersion) -> Result<TemplateVersion> {
    let (number, is_default) = (number(&version)?, version.default_version == Some(true));
    let mut data = required(version.launch_template_data, "launchTemplateData")?;
    let (image, members) = (data.image_id.take().map(Into::into), members(&data));
    let volumes = data.block_device_mappings.iter_mut().flatten();
    let snapshots = volumes.filter_map(|it| it.device_name.clone().zip(it.ebs.as_mut()?.snapshot_id.take())).collect();
    // The SDK's Debug form has every setting but the user data. It is compared within one invocation only.
    let settings = fingerprint(&format!("{data:?}{members:?}"));
    let boot_options = data.user_data().map(BootOption::all_in).unwrap_or_default();
    Ok(TemplateVersion { number, is_default, image, members, settings, snapshots, boot_options })
}

fn members(data: &ResponseLaunchTemplateData) -> BTreeMap<&'static str, Option<Vec<String>>> {
    let one = |value: Option<String>| (value.is_some(), value.map(|value| vec![value]));
    let many = |values: &[String]| (!values.is_empty(), Some(values.to_vec()));
    let sizes = data.block_device_mappings().iter().filter_map(|device| Some(device.ebs()?.volume_size?.to_string()));
    let all = [
        ("UserData", one(data.user_data().map(fingerprint))),
        ("InstanceType", one(data.instance_type().map(ToString::to_string))),
        ("KeyName", one(data.key_name.clone())),
        ("KernelId", one(data.kernel_id.clone())),
        ("RamDiskId", one(data.ram_disk_id.clone())),
        ("EbsOptimized", (data.ebs_optimized.is_some(), None)),
        ("DisableApiStop", (data.disable_api_stop.is_some(), None)),
        ("DisableApiTermination", (data.disable_api_termination.is_some(), None)),
        ("SecurityGroupIds", many(data.security_group_ids())),
        ("SecurityGroups", many(data.security_groups())),
        ("BlockDeviceMappings", (!data.block_device_mappings().is_empty(), Some(sizes.collect()))),
        ("NetworkInterfaces", (!data.network_interfaces().is_empty(), None)),
        ("TagSpecifications", (!data.tag_specifications().is_empty(), None)),
        ("LicenseSpecifications", (!data.license_specifications().is_empty(), None)),
        ("CapacityReservationSpecification", (data.capacity_reservation_specification.is_some(), None)),
        ("CpuOptions", (data.cpu_options.is_some(), None)),
        ("CreditSpecification", (data.credit_specification.is_some(), None)),
        ("EnclaveOptions", (data.enclave_options.is_some(), None)),
        ("HibernationOptions", (data.hibernation_options.is_some(), None)),
        ("IamInstanceProfile", (data.iam_instance_profile.is_some(), None)),
        ("InstanceInitiatedShutdownBehavior", (data.instance_initiated_shutdown_behavior.is_some(), None)),
        ("InstanceMarketOptions", (data.instance_market_options.is_some(), None)),
        ("InstanceRequirements", (data.instance_requirements.is_some(), None)),
        ("MaintenanceOptions", (data.maintenance_options.is_some(), None)),
        ("MetadataOptions", (data.metadata_options.is_some(), None)),
        ("Monitoring", (data.monitoring.is_some(), None)),
        ("NetworkPerformanceOptions", (data.network_performance_options.is_some(), None)),
        ("Placement", (data.placement.is_some(), None)),
        ("PrivateDnsNameOptions", (data.private_dns_name_options.is_some(), None)),
    ];
    all.into_iter().filter_map(|(name, (is_set, values))| is_set.then_some((name, values))).collect()
}
