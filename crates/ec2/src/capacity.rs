//! Free addresses, and the vCPUs in use.

use std::collections::{BTreeMap, BTreeSet};

use aws_sdk_ec2::types::{self as sdk, Filter, InstanceLifecycleType};
use stepup_aws::error::{Reply, required, unexpected};
use stepup_core::{
    base::{InstanceType, Result, SubnetId},
    cluster::{Architecture, CapacityType, Hardware, QuotaCode, Subnet},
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

    pub async fn hardware(&self, types: &BTreeSet<InstanceType>) -> Result<BTreeMap<InstanceType, Hardware>> {
        if types.is_empty() {
            return Ok(BTreeMap::new());
        }
        let filter =
            Filter::builder().name("instance-type").set_values(Some(types.iter().map(ToString::to_string).collect()));
        let pages = self.client.describe_instance_types().filters(filter.build()).into_paginator();
        pages.items().send().try_collect().await.of("ec2:DescribeInstanceTypes")?.into_iter().map(hardware).collect()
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

fn hardware(info: sdk::InstanceTypeInfo) -> Result<(InstanceType, Hardware)> {
    let count = |number: i64| usize::try_from(number).map_err(|error| unexpected("an instance type's size", &error));
    let is_arm =
        info.processor_info().is_some_and(|it| it.supported_architectures().contains(&sdk::ArchitectureType::Arm64));
    let hardware = Hardware {
        vcpus: count(required(info.v_cpu_info().and_then(|it| it.default_v_cpus), "defaultVCpus")?.into())?,
        memory_mib: count(required(info.memory_info().and_then(|it| it.size_in_mib), "sizeInMiB")?)?,
        architecture: if is_arm { Architecture::Arm64 } else { Architecture::Amd64 },
        has_accelerator: info.gpu_info.is_some()
            || info.neuron_info.is_some()
            || info.inference_accelerator_info.is_some(),
    };
    Ok((required(info.instance_type, "instanceType")?.as_str().into(), hardware))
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
