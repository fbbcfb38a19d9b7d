//! Free addresses, and the vCPUs in use.

use std::collections::BTreeMap;

use aws_sdk_ec2::types::{self as sdk, Filter, InstanceLifecycleType};
use stepup_aws::error::{Reply, required, unexpected};
use stepup_core::{
    base::{Result, SubnetId},
    cluster::{CapacityType, QuotaCode, Subnet},
};

use crate::Ec2;

/// The most values that a filter takes.
const FILTER_VALUES: usize = 200;

impl Ec2 {
    /// Those that exist. Asked for by id instead, one deleted subnet would fail the whole call.
    pub async fn subnets(&self, ids: &[&SubnetId]) -> Result<Vec<Subnet>> {
        let mut found = Vec::new();
        for ids in ids.chunks(FILTER_VALUES) {
            let filter =
                Filter::builder().name("subnet-id").set_values(Some(ids.iter().map(ToString::to_string).collect()));
            let pages = self.client.describe_subnets().filters(filter.build()).into_paginator();
            found.extend(pages.items().send().try_collect().await.of("ec2:DescribeSubnets")?);
        }
        found.into_iter().map(subnet).collect()
    }

    /// Of the whole account in this region, counted page by page.
    pub async fn vcpus_in_use(&self) -> Result<BTreeMap<QuotaCode, usize>> {
        let alive = Filter::builder().name("instance-state-name").values("pending").values("running").build();
        // Auto Mode's instances count against the quota too, and may be hidden by default.
        let call = self.client.describe_instances().filters(alive).include_managed_resources(true);
        let mut reservations = call.max_results(250).into_paginator().items().send();
        let mut used = BTreeMap::new();
        while let Some(reservation) = reservations.try_next().await.of("ec2:DescribeInstances")? {
            for (code, vcpus) in reservation.instances().iter().filter_map(charge) {
                *used.entry(code).or_default() += vcpus;
            }
        }
        Ok(used)
    }
}

fn subnet(subnet: sdk::Subnet) -> Result<Subnet> {
    let cidr = subnet.cidr_block().filter(|text| !text.is_empty()).map(str::parse).transpose();
    let free = required(subnet.available_ip_address_count, "availableIpAddressCount")?.try_into();
    Ok(Subnet {
        cidr: cidr.map_err(|error| unexpected("a subnet", &error))?,
        free: free.map_err(|error| unexpected("a subnet's free addresses", &error))?,
        id: required(subnet.subnet_id, "subnetId")?.into(),
        zone: required(subnet.availability_zone, "availabilityZone")?,
    })
}

fn charge(instance: &sdk::Instance) -> Option<(QuotaCode, usize)> {
    let capacity_type = match instance.instance_lifecycle {
        None => CapacityType::OnDemand,
        Some(InstanceLifecycleType::Spot) => CapacityType::Spot,
        Some(_) => CapacityType::Reserved,
    };
    let cpu = instance.cpu_options()?;
    let vcpus = cpu.core_count?.checked_mul(cpu.threads_per_core?)?.try_into().ok()?;
    Some((QuotaCode::of(&instance.instance_type()?.as_str().into(), capacity_type)?, vcpus))
}
