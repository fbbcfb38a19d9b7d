//! Reading one cluster from EKS.

mod access;
mod convert;
mod insights;
mod operator;

use std::collections::BTreeSet;

use aws_sdk_eks::{Client, types::VersionStatus};
use futures_util::{StreamExt, TryStreamExt, stream};
use stepup_core::{
    base::{AddonName, AddonVersion, GroupName, Minor, Result, UpdateId},
    cluster::{Addon, Catalogue, Cluster, ClusterVersion, Nodegroup, Resource, Update},
};

pub use self::{
    access::{AccessEntry, AccessMode},
    operator::EksOperator,
};
use crate::{
    Account, AccountRegion, FAN_OUT,
    error::{Reply, required},
};

const NOT_FOUND: &str = "ResourceNotFoundException";

#[derive(Clone)]
pub struct Eks {
    client: Client,
    cluster: String,
}

impl Account {
    pub fn eks(&self) -> Eks {
        Eks { client: Client::new(&self.config), cluster: self.cluster.name.clone() }
    }
}

impl AccountRegion {
    /// Every cluster that EKS runs here. Those that are only connected to it are not listed.
    pub async fn clusters(&self) -> Result<Vec<(Account, Cluster)>> {
        let client = Client::new(&self.config);
        let describe = async |name: String| {
            let account = self.cluster(&name);
            Ok(Eks { client: client.clone(), cluster: name }.cluster().await?.map(|cluster| (account, cluster)))
        };
        describe_each(cluster_names(&client).await?, describe).await
    }
}

async fn cluster_names(client: &Client) -> Result<Vec<String>> {
    client.list_clusters().into_paginator().items().send().try_collect().await.of("eks:ListClusters")
}

impl Eks {
    pub async fn cluster_names(&self) -> Result<Vec<String>> {
        cluster_names(&self.client).await
    }

    pub async fn cluster(&self) -> Result<Option<Cluster>> {
        let reply = self.client.describe_cluster().name(&self.cluster).send().await;
        let reply = reply.unless(NOT_FOUND, "eks:DescribeCluster")?;
        reply.map(|reply| convert::cluster(required(reply.cluster, "cluster")?)).transpose()
    }

    pub async fn nodegroups(&self) -> Result<Vec<Nodegroup>> {
        let pages = self.client.list_nodegroups().cluster_name(&self.cluster).into_paginator();
        let names = pages.items().send().try_collect().await.of("eks:ListNodegroups")?;
        describe_each(names, async |name| self.nodegroup(&name.into()).await).await
    }

    pub async fn nodegroup(&self, name: &GroupName) -> Result<Option<Nodegroup>> {
        let call = self.client.describe_nodegroup().cluster_name(&self.cluster).nodegroup_name(name.as_str());
        let reply = call.send().await.unless(NOT_FOUND, "eks:DescribeNodegroup")?;
        reply.map(|reply| convert::nodegroup(required(reply.nodegroup, "nodegroup")?)).transpose()
    }

    pub async fn addons(&self) -> Result<Vec<Addon>> {
        let pages = self.client.list_addons().cluster_name(&self.cluster).into_paginator();
        let names = pages.items().send().try_collect().await.of("eks:ListAddons")?;
        describe_each(names, async |name| self.addon(&name.into()).await).await
    }

    pub async fn addon(&self, name: &AddonName) -> Result<Option<Addon>> {
        let call = self.client.describe_addon().cluster_name(&self.cluster).addon_name(name.as_str());
        let reply = call.send().await.unless(NOT_FOUND, "eks:DescribeAddon")?;
        reply.map(|reply| convert::addon(required(reply.addon, "addon")?)).transpose()
    }

    /// The resource's updates but for those known to be `past`, and none once it is deleted.
    /// EKS lists them in no stated order, so each is described.
    pub async fn updates(&self, resource: &Resource, past: &BTreeSet<UpdateId>) -> Result<Vec<Update>> {
        let (group, addon) = scope(resource);
        let call = self.client.list_updates().name(&self.cluster).set_nodegroup_name(group).set_addon_name(addon);
        let ids = call.into_paginator().items().send().try_collect().await.unless(NOT_FOUND, "eks:ListUpdates")?;
        let Some(mut ids) = ids else { return Ok(Vec::new()) };
        ids.retain(|id| !past.contains(&id.into()));
        describe_each(ids, async |id| self.update(resource, &id.into()).await).await
    }

    pub async fn update(&self, resource: &Resource, id: &UpdateId) -> Result<Option<Update>> {
        let (group, addon) = scope(resource);
        let call = self.client.describe_update().name(&self.cluster).update_id(id.as_str());
        let reply = call.set_nodegroup_name(group).set_addon_name(addon).send().await;
        let reply = reply.unless(NOT_FOUND, "eks:DescribeUpdate")?;
        reply.map(|reply| convert::update(required(reply.update, "update")?)).transpose()
    }

    pub async fn cluster_versions(&self) -> Result<Vec<ClusterVersion>> {
        let pages = self.client.describe_cluster_versions().into_paginator();
        let versions = pages.items().send().try_collect().await.of("eks:DescribeClusterVersions")?;
        let supported = versions.into_iter().filter(|it| it.version_status != Some(VersionStatus::Unsupported));
        supported.map(convert::cluster_version).collect()
    }

    /// The JSON Schema of the configuration that this version takes. `None` if it has none.
    pub async fn addon_schema(&self, addon: &AddonName, version: &AddonVersion) -> Result<Option<String>> {
        let call =
            self.client.describe_addon_configuration().addon_name(addon.as_str()).addon_version(version.as_str());
        Ok(call
            .send()
            .await
            .unless(NOT_FOUND, "eks:DescribeAddonConfiguration")?
            .and_then(|it| it.configuration_schema))
    }

    pub async fn catalogue(&self, addon: &AddonName, version: Minor) -> Result<Catalogue> {
        let call = self.client.describe_addon_versions().addon_name(addon.as_str());
        let pages = call.kubernetes_version(version.to_string()).into_paginator();
        convert::catalogue(&pages.items().send().try_collect().await.of("eks:DescribeAddonVersions")?, version)
    }
}

/// The query members without which EKS does not find a node group's or an add-on's update.
fn scope(resource: &Resource) -> (Option<String>, Option<String>) {
    match resource {
        Resource::Nodegroup(name) => (Some(name.to_string()), None),
        Resource::Addon(name) => (None, Some(name.to_string())),
        Resource::ControlPlane | Resource::Workload(_) | Resource::Pool(_) | Resource::Canary(_) => (None, None),
    }
}

/// Describes each name, leaving out what was deleted since it was listed.
async fn describe_each<T>(names: Vec<String>, describe: impl AsyncFn(String) -> Result<Option<T>>) -> Result<Vec<T>> {
    let found: Vec<_> = stream::iter(names).map(|name| describe(name)).buffered(FAN_OUT).try_collect().await?;
    Ok(found.into_iter().flatten().collect())
}
