//! Finding the CloudFormation stack that owns a resource.

use aws_sdk_cloudformation::{
    Client,
    types::{ResourceStatus, Stack, StackResourceSummary, StackStatus},
};
use stepup_core::{
    change::Resource,
    error::Result,
    live::{Author, Owner, Tags},
};

use crate::{
    Account,
    error::{Reply, required},
};

/// How CloudFormation says that there is no such stack.
const NO_STACK: &str = "ValidationError";

impl Account {
    pub async fn owner(&self, resource: &Resource, tags: &Tags) -> Result<Option<Owner>> {
        let cluster = &self.cluster.name;
        let (physical_id, types): (_, &[&str]) = match resource {
            Resource::ControlPlane => (cluster.clone(), &["AWS::EKS::Cluster", "Custom::AWSCDK-EKS-Cluster"]),
            Resource::Addon(name) => (format!("{cluster}|{name}"), &["AWS::EKS::Addon"]),
            Resource::Nodegroup(name) => (format!("{cluster}/{name}"), &["AWS::EKS::Nodegroup"]),
            Resource::Workload(_) => return Ok(None),
        };
        let client = Client::new(&self.config);
        let reply = client.describe_stack_resources().physical_resource_id(&physical_id).send().await;
        let reply = reply.unless(NO_STACK, "cloudformation:DescribeStackResources")?;
        let by_id = reply.as_ref().and_then(|reply| reply.stack_resources().first()?.stack_id());

        // Neither lead is proof: a tag outlives its stack, and an ECS cluster can have the same physical id.
        for lead in by_id.into_iter().chain(tags.get("aws:cloudformation:stack-id").map(String::as_str)) {
            let Some((stack, members)) = describe(&client, lead).await? else { continue };
            let is_ours = |member: &StackResourceSummary| {
                member.physical_resource_id() == Some(&physical_id)
                    && member.resource_type().is_some_and(|kind| types.contains(&kind))
                    && member.resource_status != Some(ResourceStatus::DeleteSkipped)
            };
            if members.iter().any(is_ours) {
                let name = required(stack.stack_name(), "StackName")?;
                return Ok(Some(Owner { stack: name.into(), author: author(&stack, &members) }));
            }
        }
        Ok(None)
    }
}

async fn describe(client: &Client, id: &str) -> Result<Option<(Stack, Vec<StackResourceSummary>)>> {
    let reply =
        client.describe_stacks().stack_name(id).send().await.unless(NO_STACK, "cloudformation:DescribeStacks")?;
    let stack = reply.and_then(|reply| reply.stacks?.pop());
    let Some(stack) = stack.filter(|stack| stack.stack_status != Some(StackStatus::DeleteComplete)) else {
        return Ok(None);
    };
    let pages = client.list_stack_resources().stack_name(id).into_paginator();
    Ok(Some((stack, pages.items().send().try_collect().await.of("cloudformation:ListStackResources")?)))
}

fn author(stack: &Stack, members: &[StackResourceSummary]) -> Author {
    let is_cdk_type = |kind: &str| kind == "AWS::CDK::Metadata" || kind.starts_with("Custom::AWSCDK-");
    if members.iter().filter_map(StackResourceSummary::resource_type).any(is_cdk_type)
        || stack.parameters().iter().any(|parameter| parameter.parameter_key() == Some("BootstrapVersion"))
    {
        Author::Cdk
    } else if stack.tags().iter().any(|tag| tag.key() == Some("alpha.eksctl.io/cluster-name")) {
        Author::Eksctl
    } else {
        Author::Other
    }
}
