//! A throwaway instance, launched as a group's Auto Scaling group would launch it.

use aws_sdk_autoscaling::types::AutoScalingGroup;
use aws_sdk_ec2::types::{
    Instance, InstanceNetworkInterfaceSpecification, InstanceStateName,
    LaunchTemplateInstanceNetworkInterfaceSpecification, LaunchTemplateSpecification, ResourceType, Tag,
    TagSpecification,
};
use base64::{Engine, engine::general_purpose::STANDARD};
use stepup_aws::error::{Reply, required, unexpected};
use stepup_core::{
    base::{AmiId, Class, IdempotencyToken, InstanceId, Result},
    images::{TemplateRef, console},
    rollout::canary::InstanceState,
};

use crate::{Ec2, filter};

/// Its value is the cluster's name. The operator role may terminate only what has it.
const CANARY_TAG: &str = "eks-stepup:canary";
const NO_INSTANCE: &str = "InvalidInstanceID.NotFound";

impl Ec2 {
    /// For a managed group that is EKS's own copy of the launch template, which alone has the node role.
    /// Of a `prepared` version, that copy gets the user data and the instance type.
    pub async fn launch_canary(
        &self,
        cluster: &str,
        group: &str,
        image: &AmiId,
        prepared: Option<&TemplateRef>,
        token: &IdempotencyToken,
    ) -> Result<InstanceId> {
        let group = self.auto_scaling_group(group).await?;
        let mixed = group.mixed_instances_policy().and_then(|policy| policy.launch_template());
        let template = required(
            mixed.and_then(|it| it.launch_template_specification()).or(group.launch_template()),
            "launch template",
        )?;
        let (id, version) =
            (required(template.launch_template_id(), "launch template id")?, template.version().unwrap_or("$Default"));
        let (direct, over_a_copy) = match prepared {
            Some(prepared) if prepared.id.as_str() == id => (Some(prepared.version.to_string()), None),
            Some(prepared) => {
                (None, Some(self.template_data(prepared.id.as_str(), &prepared.version.to_string()).await?))
            }
            None => (None, None),
        };
        let version = direct.as_deref().unwrap_or(version);
        let data = self.template_data(id, version).await?;
        let volumes = self.image(image).await?.and_then(|image| crate::volumes::for_instance(&image, &data));
        let subnet = required(group.vpc_zone_identifier().and_then(|all| all.split(',').next()), "subnet")?;
        let listed = mixed.and_then(|it| it.overrides().iter().find_map(|it| it.instance_type()));
        // A group that chooses its types by their attributes lists none, and has launched some.
        let launched = group.instances().iter().find_map(|it| it.instance_type());
        let instance_type = if listed.is_none() && mixed.is_some() { launched } else { listed };
        let instance_type =
            over_a_copy.as_ref().and_then(|it| it.instance_type()).map(|it| it.as_str()).or(instance_type);

        let inherited = group.tags().iter().filter(|tag| tag.propagate_at_launch == Some(true));
        let inherited =
            inherited.filter_map(|tag| Some((tag.key().filter(|key| !key.starts_with("aws:"))?, tag.value()?)));
        let tags =
            inherited.chain([(CANARY_TAG, cluster)]).map(|(key, value)| Tag::builder().key(key).value(value).build());
        let call = (self.client.run_instances())
            .launch_template(LaunchTemplateSpecification::builder().launch_template_id(id).version(version).build())
            .image_id(image.as_str())
            .set_block_device_mappings(volumes)
            .set_instance_type(instance_type.map(Into::into))
            .set_user_data(over_a_copy.as_ref().and_then(|it| it.user_data.clone()))
            .tag_specifications(
                TagSpecification::builder()
                    .resource_type(ResourceType::Instance)
                    .set_tags(Some(tags.collect()))
                    .build(),
            )
            .set_disable_api_termination(data.disable_api_termination.filter(|on| *on).map(|_| false))
            .min_count(1)
            .max_count(1)
            .client_token(token.as_str());
        // EC2 refuses a subnet beside a template's network interfaces, so then each of those must name it.
        let call = match data.network_interfaces() {
            [] => call.subnet_id(subnet),
            interfaces => {
                call.set_network_interfaces(Some(interfaces.iter().map(|it| in_subnet(it, subnet)).collect()))
            }
        };
        let reply = call.send().await.of("ec2:RunInstances")?;
        Ok(required(reply.instances().first().and_then(Instance::instance_id), "instanceId")?.into())
    }

    async fn auto_scaling_group(&self, name: &str) -> Result<AutoScalingGroup> {
        let reply = self.auto_scaling.describe_auto_scaling_groups().auto_scaling_group_names(name).send().await;
        let group =
            reply.of("autoscaling:DescribeAutoScalingGroups")?.auto_scaling_groups.and_then(|mut found| found.pop());
        group.ok_or_else(|| Class::Refused.error(format!("the Auto Scaling group {name} does not exist")))
    }

    pub async fn instance_state(&self, id: &InstanceId) -> Result<InstanceState> {
        let reply = self.client.describe_instances().instance_ids(id.as_str()).send().await;
        let reply = reply.unless(NO_INSTANCE, "ec2:DescribeInstances")?;
        let instance = reply.as_ref().and_then(|reply| reply.reservations().first()?.instances().first());
        Ok(instance.map_or(InstanceState::Alive, state))
    }

    /// The cluster's canaries that are not yet terminated, whichever run launched them.
    pub async fn canaries(&self, cluster: &str) -> Result<Vec<(InstanceId, InstanceState)>> {
        let mut found = self.instances(&format!("tag:{CANARY_TAG}"), cluster).await?;
        found.retain(|(_, state)| *state != InstanceState::Terminated);
        Ok(found)
    }

    /// An instance of `image`, living or lately terminated.
    pub async fn instance_of(&self, image: &AmiId) -> Result<Option<InstanceId>> {
        Ok(self.instances("image-id", image.as_str()).await?.pop().map(|(id, _)| id))
    }

    async fn instances(&self, name: &str, value: &str) -> Result<Vec<(InstanceId, InstanceState)>> {
        let pages = self.client.describe_instances().filters(filter(name, value)).into_paginator();
        let reservations = pages.items().send().try_collect().await.of("ec2:DescribeInstances")?;
        let instances = reservations.iter().flat_map(|reservation| reservation.instances());
        instances.map(|it| Ok((required(it.instance_id(), "instanceId")?.into(), state(it)))).collect()
    }

    pub async fn terminate(&self, id: &InstanceId) -> Result<()> {
        self.client
            .terminate_instances()
            .instance_ids(id.as_str())
            .send()
            .await
            .unless(NO_INSTANCE, "ec2:TerminateInstances")
            .map(drop)
    }

    /// The telling end of the console output, with credentials masked, or why there is none. The whole never leaves here.
    pub async fn boot_output(&self, id: &InstanceId) -> Result<String> {
        let ask = |latest| self.client.get_console_output().instance_id(id.as_str()).latest(latest).send();
        // Only Nitro instances can give their latest output.
        let reply = match ask(true).await.of("ec2:GetConsoleOutput") {
            Err(error) if error.class == Class::Refused => ask(false).await.of("ec2:GetConsoleOutput"),
            reply => reply,
        };
        match reply {
            Ok(reply) => {
                let bytes = STANDARD
                    .decode(reply.output().unwrap_or("").trim())
                    .map_err(|error| unexpected("console output", &error))?;
                Ok(console::excerpt(&String::from_utf8_lossy(&bytes)))
            }
            Err(error) if error.class == Class::Transient => Err(error),
            Err(error) => Ok(format!("(it could not be read: {error})")),
        }
    }
}

fn state(instance: &Instance) -> InstanceState {
    match instance.state().and_then(|state| state.name()) {
        Some(InstanceStateName::Terminated) => InstanceState::Terminated,
        Some(InstanceStateName::ShuttingDown) => InstanceState::ShuttingDown,
        Some(InstanceStateName::Stopping | InstanceStateName::Stopped) => InstanceState::Stopped,
        _ => InstanceState::Alive,
    }
}

fn in_subnet(
    interface: &LaunchTemplateInstanceNetworkInterfaceSpecification,
    subnet: &str,
) -> InstanceNetworkInterfaceSpecification {
    InstanceNetworkInterfaceSpecification::builder()
        .subnet_id(subnet)
        .set_device_index(interface.device_index)
        .set_network_card_index(interface.network_card_index)
        .set_interface_type(interface.interface_type.clone())
        .set_groups(interface.groups.clone())
        .set_associate_public_ip_address(interface.associate_public_ip_address)
        .delete_on_termination(true)
        .build()
}
