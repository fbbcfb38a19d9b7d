//! The calls that change a cluster through EKS.

use aws_sdk_eks::{
    operation::{
        update_nodegroup_config::builders::UpdateNodegroupConfigFluentBuilder,
        update_nodegroup_version::builders::UpdateNodegroupVersionFluentBuilder,
    },
    types as sdk,
};
use aws_smithy_types::error::metadata::ProvideErrorMetadata;
use stepup_core::{
    base::{GroupName, IdempotencyToken, Minor, Result},
    change::{AddonChange, Eviction, GroupChange, ResolveConflicts},
    cluster::{Addon, MaxUnavailable, UpdateConfig, UpdateResponse, UpdateStrategy},
    images::TemplateRef,
};

use super::Eks;
use crate::error::{Failure, classify, required, size};

/// Kept apart from [`Eks`], so that a function that only reads has no way to write.
pub struct EksOperator(pub Eks);

impl EksOperator {
    /// With `force`, EKS rolls back whatever its insights say.
    pub async fn update_control_plane(
        &self,
        version: Minor,
        force: bool,
        token: &IdempotencyToken,
    ) -> Result<UpdateResponse> {
        let call = self.0.client.update_cluster_version().name(&self.0.cluster).version(version.to_string());
        let reply = call.set_force(force.then_some(true)).client_request_token(token.as_str()).send().await;
        answer("eks:UpdateClusterVersion", reply.map(|reply| reply.update))
    }

    pub async fn update_addon(
        &self,
        change: &AddonChange,
        live: &Addon,
        token: &IdempotencyToken,
    ) -> Result<UpdateResponse> {
        let resolve_conflicts = match change.resolve_conflicts {
            ResolveConflicts::None => sdk::ResolveConflicts::None,
            ResolveConflicts::Overwrite => sdk::ResolveConflicts::Overwrite,
            ResolveConflicts::Preserve => sdk::ResolveConflicts::Preserve,
        };
        let call = (self.0.client.update_addon())
            .cluster_name(&self.0.cluster)
            .addon_name(change.name.as_str())
            .addon_version(change.to.as_str())
            .resolve_conflicts(resolve_conflicts)
            // Left out, the role is dropped, and nothing promises otherwise of the configuration.
            .set_service_account_role_arn(live.service_account_role_arn.clone())
            .set_configuration_values(live.configuration.clone().map(|values| values.0))
            .client_request_token(token.as_str());
        answer("eks:UpdateAddon", call.send().await.map(|reply| reply.update))
    }

    /// EKS refuses a version or a release together with a custom AMI.
    pub async fn update_custom_group(
        &self,
        change: &GroupChange,
        template: &TemplateRef,
        token: &IdempotencyToken,
    ) -> Result<UpdateResponse> {
        let template =
            sdk::LaunchTemplateSpecification::builder().id(template.id.as_str()).version(template.version.to_string());
        let call = self.group_call(change, token).launch_template(template.build());
        answer("eks:UpdateNodegroupVersion", call.send().await.map(|reply| reply.update))
    }

    fn group_call(&self, change: &GroupChange, token: &IdempotencyToken) -> UpdateNodegroupVersionFluentBuilder {
        (self.0.client.update_nodegroup_version())
            .cluster_name(&self.0.cluster)
            .nodegroup_name(change.name.as_str())
            .set_force((change.eviction == Eviction::Forced).then_some(true))
            .client_request_token(token.as_str())
    }

    /// The strategy goes along, since nothing says what becomes of one that is left out.
    pub async fn set_width(
        &self,
        group: &GroupName,
        config: UpdateConfig,
        token: &IdempotencyToken,
    ) -> Result<UpdateResponse> {
        let strategy = config.strategy.map(|strategy| match strategy {
            UpdateStrategy::LaunchFirst => sdk::NodegroupUpdateStrategies::Default,
            UpdateStrategy::TerminateFirst => sdk::NodegroupUpdateStrategies::Minimal,
        });
        let sent = sdk::NodegroupUpdateConfig::builder().set_update_strategy(strategy);
        let sent = match config.max_unavailable {
            MaxUnavailable::Nodes(nodes) => sent.max_unavailable(size(nodes)?),
            MaxUnavailable::Percent(percent) => sent.max_unavailable_percentage(size(percent)?),
        };
        let call = self.config_call(group, token).update_config(sent.build());
        answer("eks:UpdateNodegroupConfig", call.send().await.map(|reply| reply.update))
    }

    /// EKS drains no node that a lower size removes.
    pub async fn resize(
        &self,
        group: &GroupName,
        desired: usize,
        min: Option<usize>,
        token: &IdempotencyToken,
    ) -> Result<UpdateResponse> {
        let sizes = sdk::NodegroupScalingConfig::builder()
            .desired_size(size(desired)?)
            .set_min_size(min.map(size).transpose()?);
        let call = self.config_call(group, token).scaling_config(sizes.build());
        answer("eks:UpdateNodegroupConfig", call.send().await.map(|reply| reply.update))
    }

    fn config_call(&self, group: &GroupName, token: &IdempotencyToken) -> UpdateNodegroupConfigFluentBuilder {
        let call = self.0.client.update_nodegroup_config().cluster_name(&self.0.cluster);
        call.nodegroup_name(group.as_str()).client_request_token(token.as_str())
    }

    pub async fn update_nodegroup(&self, change: &GroupChange, token: &IdempotencyToken) -> Result<UpdateResponse> {
        let call = (self.group_call(change, token))
            // Always sent: the API reference gives two meanings to leaving it out.
            .version(change.to.version.to_string())
            .set_release_version(change.to.release.as_ref().map(ToString::to_string));
        answer("eks:UpdateNodegroupVersion", call.send().await.map(|reply| reply.update))
    }
}

/// A definite no is an answer. Only a call whose effect is unknown, or that may yet work, is an error.
fn answer<E>(action: &str, reply: Result<Option<sdk::Update>, Failure<E>>) -> Result<UpdateResponse>
where
    E: ProvideErrorMetadata + std::error::Error + 'static,
{
    let failure = match reply {
        Ok(update) => return Ok(UpdateResponse::Accepted(required(update.and_then(|it| it.id), "update id")?.into())),
        Err(failure) => failure,
    };
    let error = classify(action, &failure);
    match failure.code() {
        Some("ResourceInUseException") => Ok(UpdateResponse::Busy(error.message)),
        Some("InvalidParameterException") => Ok(UpdateResponse::BadParameter(error.message)),
        _ if error.is_refusal() => Ok(UpdateResponse::Refused(error.message)),
        _ => Err(error),
    }
}
