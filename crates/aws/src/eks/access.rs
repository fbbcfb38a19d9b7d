//! Access entries, which map an IAM role to Kubernetes groups.

use aws_sdk_eks::types::AuthenticationMode;
use jiff::Timestamp;
use stepup_core::base::Result;

use super::{Eks, NOT_FOUND};
use crate::{
    error::{Reply, required},
    timestamp,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AccessMode {
    Entries,
    /// The `aws-auth` ConfigMap alone.
    ConfigMap,
}

#[derive(Clone, Debug)]
pub struct AccessEntry {
    pub groups: Vec<String>,
    pub created: Timestamp,
}

impl Eks {
    pub async fn access_mode(&self) -> Result<AccessMode> {
        let reply = self.client.describe_cluster().name(&self.cluster).send().await.of("eks:DescribeCluster")?;
        Ok(match required(reply.cluster, "cluster")?.access_config.and_then(|it| it.authentication_mode) {
            // Clusters from before access entries give no mode.
            None | Some(AuthenticationMode::ConfigMap) => AccessMode::ConfigMap,
            Some(_) => AccessMode::Entries,
        })
    }

    /// `None` if the role has no entry.
    pub async fn access_entry(&self, role: &str) -> Result<Option<AccessEntry>> {
        let call = self.client.describe_access_entry().cluster_name(&self.cluster).principal_arn(role);
        let Some(reply) = call.send().await.unless(NOT_FOUND, "eks:DescribeAccessEntry")? else { return Ok(None) };
        let entry = required(reply.access_entry, "accessEntry")?;
        let created = timestamp(required(entry.created_at(), "createdAt")?)?;
        Ok(Some(AccessEntry { groups: entry.kubernetes_groups().to_vec(), created }))
    }

    pub async fn delete_access_entry(&self, role: &str) -> Result<()> {
        let call = self.client.delete_access_entry().cluster_name(&self.cluster).principal_arn(role);
        call.send().await.unless(NOT_FOUND, "eks:DeleteAccessEntry").map(drop)
    }

    pub async fn create_access_entry(&self, role: &str, groups: Vec<String>) -> Result<()> {
        let call = self.client.create_access_entry().cluster_name(&self.cluster).principal_arn(role);
        call.set_kubernetes_groups(Some(groups)).send().await.of("eks:CreateAccessEntry").map(drop)
    }

    pub async fn set_groups(&self, role: &str, groups: Vec<String>) -> Result<()> {
        let call = self.client.update_access_entry().cluster_name(&self.cluster).principal_arn(role);
        call.set_kubernetes_groups(Some(groups)).send().await.of("eks:UpdateAccessEntry").map(drop)
    }
}
