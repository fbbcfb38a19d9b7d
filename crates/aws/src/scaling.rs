//! Self-managed Auto Scaling groups: finding them, and changing their sizes, processes and launch template version.

use std::collections::BTreeSet;

use aws_sdk_autoscaling::{Client, types as sdk};
use stepup_core::{
    base::{Class, GroupName, InstanceId, Result},
    cluster::{
        CapacityType, GroupInstance, Lifecycle, ScalingGroup, Tags, TemplateSpecification, UnsupportedSetting,
        VersionSelector,
    },
    images::TemplateRef,
    rollout::rolling_update::Capacity,
};

use crate::{
    Account,
    error::{Reply, required, size, unexpected},
};

const IDS_PER_CALL: usize = 50;

pub struct AutoScaling {
    client: Client,
    cluster: String,
}

impl Account {
    pub fn auto_scaling(&self) -> AutoScaling {
        AutoScaling { client: Client::new(&self.config), cluster: self.cluster.name.clone() }
    }
}

impl AutoScaling {
    /// Those that have the cluster's tag, or one of `instances`. The groups behind EKS's own are left out.
    pub async fn groups(&self, mut instances: BTreeSet<&InstanceId>) -> Result<Vec<ScalingGroup>> {
        let tag = sdk::Filter::builder().name(format!("tag:kubernetes.io/cluster/{}", self.cluster)).values("owned");
        let mut found = self.describe(None, Some(tag.build())).await?;
        for id in found.iter().flat_map(|group| group.instances()).filter_map(sdk::Instance::instance_id) {
            instances.remove(&InstanceId::from(id));
        }
        let mut names = BTreeSet::new();
        for ids in Vec::from_iter(instances.iter().map(ToString::to_string)).chunks(IDS_PER_CALL) {
            let pages =
                self.client.describe_auto_scaling_instances().set_instance_ids(Some(ids.to_vec())).into_paginator();
            let members = pages.items().send().try_collect().await.of("autoscaling:DescribeAutoScalingInstances")?;
            names.extend(members.into_iter().filter_map(|member| member.auto_scaling_group_name));
        }
        names.retain(|name| found.iter().all(|group| group.auto_scaling_group_name() != Some(name)));
        for names in Vec::from_iter(names).chunks(IDS_PER_CALL) {
            found.extend(self.describe(Some(names.to_vec()), None).await?);
        }
        let is_ours =
            |group: &sdk::AutoScalingGroup| group.tags().iter().all(|tag| tag.key() != Some("eks:nodegroup-name"));
        // Only a group that is being deleted has a status.
        found.into_iter().filter(|group| is_ours(group) && group.status.is_none()).map(convert).collect()
    }

    pub async fn group(&self, name: &GroupName) -> Result<Option<ScalingGroup>> {
        self.describe(Some(vec![name.to_string()]), None).await?.pop().map(convert).transpose()
    }

    async fn describe(
        &self,
        names: Option<Vec<String>>,
        filter: Option<sdk::Filter>,
    ) -> Result<Vec<sdk::AutoScalingGroup>> {
        let call = self.client.describe_auto_scaling_groups().set_auto_scaling_group_names(names);
        let pages = call.set_filters(filter.map(|it| vec![it])).into_paginator();
        pages.items().send().try_collect().await.of("autoscaling:DescribeAutoScalingGroups")
    }

    /// Sets the sizes that are given, and no others.
    pub async fn resize(&self, group: &GroupName, desired: Option<usize>, max: Option<usize>) -> Result<()> {
        let call = self.client.update_auto_scaling_group().auto_scaling_group_name(group.as_str());
        let call = call.set_desired_capacity(desired.map(size).transpose()?).set_max_size(max.map(size).transpose()?);
        call.send().await.of("autoscaling:UpdateAutoScalingGroup").map(drop)
    }

    pub async fn resize_with_min(&self, group: &GroupName, desired: usize, min: Option<usize>) -> Result<()> {
        let call = self.client.update_auto_scaling_group().auto_scaling_group_name(group.as_str());
        let call = call.desired_capacity(size(desired)?).set_min_size(min.map(size).transpose()?);
        call.send().await.of("autoscaling:UpdateAutoScalingGroup").map(drop)
    }

    /// The id of the one that is under way, if one is.
    pub async fn instance_refresh(&self, group: &GroupName) -> Result<Option<String>> {
        use sdk::InstanceRefreshStatus::{Baking, Cancelling, InProgress, Pending, RollbackInProgress};
        let pages = self.client.describe_instance_refreshes().auto_scaling_group_name(group.as_str()).into_paginator();
        let pages = pages.send().try_collect().await.of("autoscaling:DescribeInstanceRefreshes")?;
        let mut all = pages.into_iter().flat_map(|page| page.instance_refreshes).flatten();
        let running =
            all.find(|it| matches!(it.status, Some(Pending | InProgress | Cancelling | RollbackInProgress | Baking)));
        running.map(|refresh| required(refresh.instance_refresh_id, "InstanceRefreshId")).transpose()
    }

    /// A mixed-instances policy is sent back whole, since the reference does not say what becomes of parts that are not.
    pub async fn use_template(&self, group: &GroupName, TemplateRef { id, version }: &TemplateRef) -> Result<()> {
        let live = self.describe(Some(vec![group.to_string()]), None).await?.pop();
        let live =
            live.ok_or_else(|| Class::Refused.error(format!("the Auto Scaling group {group} has been deleted")))?;
        let template = sdk::LaunchTemplateSpecification::builder()
            .launch_template_id(id.as_str())
            .version(version.to_string())
            .build();
        let call = self.client.update_auto_scaling_group().auto_scaling_group_name(group.as_str());
        let call = match live.mixed_instances_policy {
            Some(mut policy) => {
                required(policy.launch_template.as_mut(), "launch template")?.launch_template_specification =
                    Some(template);
                call.mixed_instances_policy(policy)
            }
            None => call.launch_template(template),
        };
        call.send().await.of("autoscaling:UpdateAutoScalingGroup").map(drop)
    }

    pub async fn suspend(&self, group: &GroupName, processes: Vec<String>) -> Result<()> {
        let call = self.client.suspend_processes().auto_scaling_group_name(group.as_str());
        call.set_scaling_processes(Some(processes)).send().await.of("autoscaling:SuspendProcesses").map(drop)
    }

    pub async fn resume(&self, group: &GroupName, processes: Vec<String>) -> Result<()> {
        // Auto Scaling takes an empty list for all of them.
        if processes.is_empty() {
            return Ok(());
        }
        let call = self.client.resume_processes().auto_scaling_group_name(group.as_str());
        call.set_scaling_processes(Some(processes)).send().await.of("autoscaling:ResumeProcesses").map(drop)
    }

    pub async fn terminate(&self, instance: &InstanceId, capacity: Capacity) -> Result<()> {
        let call = self.client.terminate_instance_in_auto_scaling_group().instance_id(instance.as_str());
        let reply = call.should_decrement_desired_capacity(capacity == Capacity::Shrink).send().await;
        match reply.of("autoscaling:TerminateInstanceInAutoScalingGroup") {
            // An earlier attempt, whose reply was lost, has taken it out of the group.
            Err(error) if error.class == Class::Refused && error.message.contains("not found") => Ok(()),
            reply => reply.map(drop),
        }
    }
}

fn convert(group: sdk::AutoScalingGroup) -> Result<ScalingGroup> {
    let size =
        |size: Option<i32>, name| usize::try_from(required(size, name)?).map_err(|error| unexpected(name, &error));
    let mixed = group.mixed_instances_policy();
    let in_policy = mixed.and_then(|policy| policy.launch_template()?.launch_template_specification());
    let on_demand = mixed.and_then(|policy| policy.instances_distribution()?.on_demand_percentage_above_base_capacity);
    let suspended: BTreeSet<_> = group.suspended_processes().iter().filter_map(|it| it.process_name.clone()).collect();
    let subnets = group.vpc_zone_identifier().into_iter().flat_map(|all| all.split(',')).map(str::trim);
    Ok(ScalingGroup {
        name: required(group.auto_scaling_group_name(), "AutoScalingGroupName")?.into(),
        arn: required(group.auto_scaling_group_arn(), "AutoScalingGroupARN")?.to_owned(),
        desired: size(group.desired_capacity, "DesiredCapacity")?,
        min: size(group.min_size, "MinSize")?,
        max: size(group.max_size, "MaxSize")?,
        template: in_policy.or(group.launch_template()).map(launch).transpose()?,
        members: group.instances().iter().map(member).collect::<Result<_>>()?,
        capacity_type: if on_demand == Some(0) { CapacityType::Spot } else { CapacityType::OnDemand },
        subnets: subnets.filter(|id| !id.is_empty()).map(Into::into).collect(),
        zones: group.availability_zones().to_vec(),
        unsupported: unsupported(&group, &suspended),
        tags: group.tags().iter().filter_map(|tag| tag.key.clone().zip(tag.value.clone())).collect::<Tags>(),
        suspended,
    })
}

fn launch(template: &sdk::LaunchTemplateSpecification) -> Result<TemplateSpecification> {
    let version = match template.version() {
        None | Some("$Default") => VersionSelector::Default,
        Some("$Latest") => VersionSelector::Latest,
        Some(number) => {
            VersionSelector::Number(number.parse().map_err(|error| unexpected("a launch template's version", &error))?)
        }
    };
    Ok(TemplateSpecification { id: required(template.launch_template_id(), "LaunchTemplateId")?.into(), version })
}

fn state(instance: &sdk::Instance) -> &str {
    instance.lifecycle_state().map_or("", sdk::LifecycleState::as_str)
}

fn member(instance: &sdk::Instance) -> Result<GroupInstance> {
    let template = |it: &sdk::LaunchTemplateSpecification| {
        Some(TemplateRef { id: it.launch_template_id()?.into(), version: it.version()?.parse().ok()? })
    };
    Ok(GroupInstance {
        id: required(instance.instance_id(), "InstanceId")?.into(),
        zone: required(instance.availability_zone(), "AvailabilityZone")?.to_owned(),
        template: instance.launch_template().and_then(template),
        lifecycle: match state(instance) {
            "Pending:Wait" => Lifecycle::HeldAtLaunch,
            "Terminating:Wait" => Lifecycle::HeldAtTermination,
            state if state.starts_with("Pending") => Lifecycle::Launching,
            state if state.starts_with("Terminat") || state.starts_with("Detach") => Lifecycle::Leaving,
            _ => Lifecycle::InService,
        },
        is_protected_from_scale_in: instance.protected_from_scale_in == Some(true),
    })
}

fn unsupported(group: &sdk::AutoScalingGroup, suspended: &BTreeSet<String>) -> BTreeSet<UnsupportedSetting> {
    let overrides =
        || group.mixed_instances_policy().and_then(|it| it.launch_template()).into_iter().flat_map(|it| it.overrides());
    let has_weights = overrides().any(|it| it.weighted_capacity().is_some_and(|weight| weight != "1"));
    let is_kept = |it: &&sdk::Instance| it.protected_from_scale_in == Some(true) && state(it) == "InService";
    let protected = i32::try_from(group.instances().iter().filter(is_kept).count()).ok();
    let all = [
        (UnsupportedSetting::ProtectedSurplus, protected > group.desired_capacity),
        (UnsupportedSetting::LaunchConfiguration, group.launch_configuration_name.is_some()),
        (
            UnsupportedSetting::SeveralImages,
            overrides().any(|it| it.launch_template_specification.is_some() || it.image_id.is_some()),
        ),
        (UnsupportedSetting::Weights, has_weights || group.desired_capacity_type().is_some_and(|unit| unit != "units")),
        (
            UnsupportedSetting::NoInstanceType,
            overrides().any(|it| it.instance_requirements.is_some()) && group.instances().is_empty(),
        ),
        (UnsupportedSetting::WarmPool, group.warm_pool_configuration.is_some()),
        (UnsupportedSetting::Standby, group.instances().iter().any(|it| state(it).contains("Standby"))),
        (UnsupportedSetting::Frozen, ["Launch", "Terminate"].iter().any(|process| suspended.contains(*process))),
    ];
    all.into_iter().filter_map(|(setting, applies)| applies.then_some(setting)).collect()
}
