//! Asking IAM's policy simulator what a role may do.

use aws_sdk_iam::{
    Client,
    types::{ContextEntry, ContextKeyTypeEnum, EvaluationResult, PolicyEvaluationDecisionType},
};
use futures_util::{StreamExt, TryStreamExt, stream};
use jiff::Timestamp;
use stepup_core::{
    base::{Permission, Result},
    checks::IamDecision,
};

use crate::{
    Account, FAN_OUT,
    error::{Reply, required},
    timestamp,
};

/// The keys in the shipped policies' conditions. IAM lists them as missing for every action, and none is on one that is simulated.
const OWN_CONDITION_KEYS: [&str; 5] = [
    "aws:ResourceTag/eks-stepup:canary",
    "ec2:CreateAction",
    "ec2:LaunchTemplate",
    "iam:PassedToService",
    "kms:ViaService",
];

impl Account {
    /// When the role with this ARN was made. `None` if there is no such role.
    pub async fn role_created(&self, arn: &str) -> Result<Option<Timestamp>> {
        let call = Client::new(&self.config).get_role().role_name(arn.rsplit('/').next().unwrap_or(arn));
        let role = call.send().await.unless("NoSuchEntity", "iam:GetRole")?.and_then(|reply| reply.role);
        role.map(|role| timestamp(&role.create_date)).transpose()
    }

    pub async fn simulate(
        &self,
        role_name: &str,
        permissions: impl IntoIterator<Item = Permission>,
    ) -> Result<Vec<(Permission, IamDecision)>> {
        let (client, location) = (Client::new(&self.config), &self.cluster.location);
        let region = (ContextEntry::builder().context_key_name("aws:RequestedRegion"))
            .context_key_type(ContextKeyTypeEnum::String)
            .context_key_values(&location.region)
            .build();
        let ask = async |permission: Permission| {
            let call = (client.simulate_principal_policy().policy_source_arn(location.role_arn(role_name)))
                .action_names(permission.action)
                .resource_arns(&permission.resource)
                .context_entries(region.clone());
            let results = call.into_paginator().items().send().try_collect().await.of("iam:SimulatePrincipalPolicy")?;
            Ok((permission, decision(required(results.first(), "evaluation result")?)))
        };
        stream::iter(permissions).map(&ask).buffered(FAN_OUT).try_collect().await
    }
}

fn decision(result: &EvaluationResult) -> IamDecision {
    let for_resources = result.resource_specific_results().iter().flat_map(|it| it.missing_context_values());
    let mut missing = result.missing_context_values().iter().chain(for_resources);
    let lacks_context = missing.any(|key| !OWN_CONDITION_KEYS.iter().any(|own| own.eq_ignore_ascii_case(key)));
    let is_organisations = result.organizations_decision_detail().is_some_and(|it| !it.allowed_by_organizations);
    match result.eval_decision {
        PolicyEvaluationDecisionType::Allowed => IamDecision::Allowed,
        _ if lacks_context || is_organisations => IamDecision::Doubtful,
        _ => IamDecision::Denied,
    }
}
