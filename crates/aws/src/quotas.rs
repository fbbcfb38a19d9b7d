//! Service Quotas.

use aws_sdk_servicequotas::Client;
use stepup_core::{base::Result, cluster::QuotaCode};

use crate::{
    Account,
    error::{Reply, required},
};

impl Account {
    /// The account's own limit. AWS's default is far below what most accounts have, so it never stands in.
    pub async fn vcpu_limit(&self, code: QuotaCode) -> Result<usize> {
        let call = Client::new(&self.config).get_service_quota().service_code("ec2").quota_code(code.as_str());
        let reply = call.send().await.of("servicequotas:GetServiceQuota")?;
        Ok(required(reply.quota.and_then(|quota| quota.value), "quota value")? as usize)
    }
}
