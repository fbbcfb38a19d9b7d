//! Images, launch templates and canary instances. Only the functions that need EC2 link this.

mod canary;

use aws_sdk_ec2::{
    Client,
    types::{Filter, Image, ImageState, LaunchTemplateVersion, RequestLaunchTemplateData},
};
use stepup_aws::{
    Account,
    error::{Reply, required, unexpected},
};
use stepup_core::{
    custom::{Ami, TemplateRef, TemplateVersion, fingerprint},
    error::Result,
    names::{AmiId, IdempotencyToken, TemplateId},
};

pub struct Ec2 {
    client: Client,
    auto_scaling: aws_sdk_autoscaling::Client,
}

fn filter(name: &str, value: impl Into<String>) -> Filter {
    Filter::builder().name(name).values(value).build()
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

    /// The owner is part of the question: anyone can publish an image under any name.
    pub async fn images(&self, owner: &str, name_pattern: &str) -> Result<Vec<Ami>> {
        let pages = self.client.describe_images().owners(owner).filters(filter("name", name_pattern)).into_paginator();
        pages.items().send().try_collect().await.of("ec2:DescribeImages")?.into_iter().map(ami).collect()
    }

    pub async fn template_versions(&self, id: &TemplateId) -> Result<Vec<TemplateVersion>> {
        let versions = self.describe_versions(id.as_str(), None).await?;
        versions.into_iter().map(template_version).collect()
    }

    async fn describe_versions(&self, id: &str, version: Option<&str>) -> Result<Vec<LaunchTemplateVersion>> {
        let call = self.client.describe_launch_template_versions().launch_template_id(id);
        let pages = call.set_versions(version.map(|version| vec![version.to_owned()])).into_paginator();
        pages.items().send().try_collect().await.of("ec2:DescribeLaunchTemplateVersions")
    }

    /// Makes a version that differs from `source` in its image alone, and returns its number.
    pub async fn add_template_version(
        &self,
        source: &TemplateRef,
        image: &AmiId,
        token: &IdempotencyToken,
    ) -> Result<u64> {
        let call = (self.client.create_launch_template_version())
            .launch_template_id(source.id.as_str())
            // Without a source the new version would inherit nothing.
            .source_version(source.version.to_string())
            .launch_template_data(RequestLaunchTemplateData::builder().image_id(image.as_str()).build())
            .version_description(format!("eks-stepup: version {} with {image}", source.version))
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
    let (image, user_data) = (data.image_id.take().map(Into::into), data.user_data().map(fingerprint));
    // The SDK's Debug form has every setting but the user data. It is compared within one invocation only.
    let settings = fingerprint(&format!("{data:?}{user_data:?}"));
    Ok(TemplateVersion {
        number,
        is_default,
        image,
        instance_type: data.instance_type.map(|it| it.to_string()),
        user_data,
        settings,
    })
}
