//! Stock node images, as SSM's public parameters publish them.

use std::collections::BTreeMap;

use aws_sdk_ssm::{Client, types::Parameter};
use serde::Deserialize;
use stepup_core::{
    base::{AmiId, Release, Result},
    cluster::StockImage,
    images::Channel,
};

use crate::{
    Account,
    error::{Reply, required},
    timestamp,
};

const AMI_LEAF: &str = "image_id";

impl Account {
    /// `None` when nothing is published on this channel.
    pub async fn recommended_image(&self, channel: &Channel) -> Result<Option<StockImage>> {
        let folder = channel.recommended();
        let names = channel.release_leaf().into_iter().chain([AMI_LEAF]).map(|leaf| format!("{folder}/{leaf}"));
        let call = Client::new(&self.config).get_parameters().set_names(Some(names.collect()));
        Ok(images(channel, call.send().await.of("ssm:GetParameters")?.parameters())?.pop())
    }

    /// Every release on this channel, in no order.
    pub async fn published_images(&self, channel: &Channel) -> Result<Vec<StockImage>> {
        let call = Client::new(&self.config).get_parameters_by_path().path(&channel.folder).recursive(true);
        let pages = call.into_paginator().send().try_collect().await.of("ssm:GetParametersByPath")?;
        let parameters = || pages.iter().flat_map(|page| page.parameters());
        let mut found = images(channel, parameters())?;
        for image in parameters().filter_map(summarised) {
            if found.iter().all(|known| known.release != image.release) {
                found.push(image);
            }
        }
        Ok(found)
    }
}

/// One image for each folder that has the parameter by which this channel names its images.
fn images<'a>(channel: &Channel, parameters: impl IntoIterator<Item = &'a Parameter>) -> Result<Vec<StockImage>> {
    let by_path: BTreeMap<_, _> =
        parameters.into_iter().filter_map(|it| Some((it.name()?.rsplit_once('/')?, it))).collect();
    let value = |folder, leaf| by_path.get(&(folder, leaf)).and_then(|parameter| parameter.value());
    let anchors = by_path.iter().filter(|((_, leaf), _)| *leaf == channel.release_leaf().unwrap_or(AMI_LEAF));
    anchors
        .map(|(&(folder, _), anchor)| {
            Ok(StockImage {
                release: channel.release_leaf().and_then(|leaf| value(folder, leaf)).map(Into::into),
                ami: value(folder, AMI_LEAF).map(Into::into),
                published: timestamp(required(anchor.last_modified_date(), "LastModifiedDate")?)?,
            })
        })
        .collect()
}

/// The image in a parameter whose value sums up a release as JSON. A dated folder may give its release nowhere else.
fn summarised(parameter: &Parameter) -> Option<StockImage> {
    #[derive(Deserialize)]
    struct Summary {
        image_id: AmiId,
        release_version: Release,
    }
    let Summary { image_id, release_version } = serde_json::from_str(parameter.value()?).ok()?;
    Some(StockImage {
        release: Some(release_version),
        ami: Some(image_id),
        published: timestamp(parameter.last_modified_date()?).ok()?,
    })
}
