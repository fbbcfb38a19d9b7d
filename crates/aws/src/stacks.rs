//! Finding the CloudFormation stack that owns a resource, and reading it.

use std::collections::BTreeMap;

use aws_sdk_cloudformation::{
    Client,
    types::{self as sdk, ResourceStatus, StackResourceSummary, TemplateStage},
};
use stepup_core::{
    change::Resource,
    error::{Class, Result},
    live::Tags,
    names::{StackId, TemplateId},
    scaling::ScalingGroup,
    stack::{Author, Nest, Owner, Parameter, Stack, StackStatus},
};

use crate::{
    Account,
    error::{Reply, required},
};

/// How CloudFormation says that there is no such stack.
const NO_STACK: &str = "ValidationError";
const STACK_TAG: &str = "aws:cloudformation:stack-id";
/// Far deeper than stacks are ever nested.
const NESTING_MAX: usize = 20;

pub struct StackSettings {
    pub capabilities: Vec<String>,
    /// In CloudFormation's order.
    pub tags: Vec<(String, String)>,
}

impl Account {
    pub async fn owner(&self, resource: &Resource, tags: Option<&Tags>) -> Result<Option<Owner>> {
        let cluster = &self.cluster.name;
        let (physical_id, types): (_, &[&str]) = match resource {
            Resource::ControlPlane => (cluster.clone(), &["AWS::EKS::Cluster", "Custom::AWSCDK-EKS-Cluster"]),
            Resource::Addon(name) => (format!("{cluster}|{name}"), &["AWS::EKS::Addon"]),
            Resource::Nodegroup(name) => (format!("{cluster}/{name}"), &["AWS::EKS::Nodegroup"]),
            Resource::Workload(_) | Resource::Pool(_) => return Ok(None),
        };
        self.owner_of(&physical_id, types, tags.and_then(|tags| tags.get(STACK_TAG))).await
    }

    pub async fn scaling_group_owner(&self, group: &ScalingGroup) -> Result<Option<Owner>> {
        self.owner_of(group.name.as_str(), &["AWS::AutoScaling::AutoScalingGroup"], group.tags.get(STACK_TAG)).await
    }

    pub async fn template_owner(&self, template: &TemplateId) -> Result<Option<Owner>> {
        self.owner_of(template.as_str(), &["AWS::EC2::LaunchTemplate"], None).await
    }

    async fn owner_of(&self, physical_id: &str, types: &[&str], tagged: Option<&String>) -> Result<Option<Owner>> {
        let client = Client::new(&self.config);
        let reply = client.describe_stack_resources().physical_resource_id(physical_id).send().await;
        let reply = reply.unless(NO_STACK, "cloudformation:DescribeStackResources")?;
        let by_id = reply.as_ref().and_then(|reply| reply.stack_resources().first()?.stack_id());

        // Neither lead is proof: a tag outlives its stack, and an ECS cluster can have the same physical id.
        for lead in by_id.into_iter().chain(tagged.map(String::as_str)) {
            let Some(stack) = describe(&client, lead).await? else { continue };
            let members = members(&client, lead).await?;
            let is_ours = |member: &&StackResourceSummary| {
                member.physical_resource_id() == Some(physical_id)
                    && member.resource_type().is_some_and(|kind| types.contains(&kind))
                    && member.resource_status != Some(ResourceStatus::DeleteSkipped)
            };
            let Some(member) = members.iter().find(is_ours) else { continue };
            let id = required(stack.stack_id(), "StackId")?;
            let root = match stack.root_id() {
                Some(root) => describe(&client, root).await?,
                None => None,
            };
            return Ok(Some(Owner {
                stack: required(stack.stack_name(), "StackName")?.into(),
                id: id.into(),
                root: stack.root_id().unwrap_or(id).into(),
                logical_id: required(member.logical_resource_id(), "LogicalResourceId")?.into(),
                author: author(root.as_ref().unwrap_or(&stack), &members),
            }));
        }
        Ok(None)
    }

    /// The stack with its template, and those that it is nested in. `None` if it has been deleted.
    pub async fn nest(&self, id: &StackId) -> Result<Option<Nest>> {
        let client = Client::new(&self.config);
        let Some(described) = describe(&client, id.as_str()).await? else { return Ok(None) };
        let mut parent = described.parent_id.clone();
        let mut nest = Nest { stack: self.read(&client, described).await?, ancestors: Vec::new() };
        while let Some(id) = parent {
            let described = describe(&client, &id).await?.filter(|_| nest.ancestors.len() < NESTING_MAX);
            let described =
                described.ok_or_else(|| Class::Refused.error(format!("the parent stack {id} cannot be found")))?;
            parent = described.parent_id.clone();
            nest.ancestors.push(self.read(&client, described).await?);
        }
        Ok(Some(nest))
    }

    /// What an update must send again. `None` if the stack has been deleted.
    pub async fn stack_settings(&self, id: &StackId) -> Result<Option<StackSettings>> {
        Ok(describe(&Client::new(&self.config), id.as_str()).await?.map(|stack| StackSettings {
            capabilities: stack.capabilities().iter().map(ToString::to_string).collect(),
            tags: stack.tags.into_iter().flatten().filter_map(|tag| tag.key.zip(tag.value)).collect(),
        }))
    }

    async fn read(&self, client: &Client, stack: sdk::Stack) -> Result<Stack> {
        let id = required(stack.stack_id(), "StackId")?;
        // The default stage is the processed one, which has lost the author's transforms and layout.
        let template = client.get_template().stack_name(id).template_stage(TemplateStage::Original).send().await;
        let body = required(template.of("cloudformation:GetTemplate")?.template_body, "TemplateBody")?;

        let mut parameters = BTreeMap::new();
        for parameter in stack.parameters() {
            // An empty value comes as none.
            let (value, resolved) =
                (parameter.parameter_value().unwrap_or("").to_owned(), parameter.resolved_value.clone());
            let resolves_now = match if resolved.is_some() { self.parameter(&value).await } else { Ok(None) } {
                Err(error) if error.class == Class::AccessDenied => None,
                reply => reply?,
            };
            parameters.insert(
                required(parameter.parameter_key.clone(), "ParameterKey")?,
                Parameter { value, resolved, resolves_now },
            );
        }
        let members = members(client, id).await?.into_iter();
        Ok(Stack {
            id: id.into(),
            name: required(stack.stack_name(), "StackName")?.into(),
            status: status(&stack)?,
            description: stack.description.clone(),
            service_role: stack.role_arn.clone(),
            parameters,
            physical_ids: members
                .filter_map(|it| Some((it.logical_resource_id?.into(), it.physical_resource_id?)))
                .collect(),
            exports: if body.contains("ImportValue") && body.contains("AWS::EKS::Cluster") {
                exports(client).await?
            } else {
                [].into()
            },
            body,
            location: self.cluster.location.clone(),
        })
    }
}

/// `None` if there is no such stack.
pub async fn stack_outputs(config: &aws_types::SdkConfig, name: &str) -> Result<Option<BTreeMap<String, String>>> {
    let outputs = describe(&Client::new(config), name).await?.map(|stack| stack.outputs.into_iter().flatten());
    Ok(outputs.map(|outputs| outputs.filter_map(|it| it.output_key.zip(it.output_value)).collect()))
}

pub(crate) async fn describe(client: &Client, id: &str) -> Result<Option<sdk::Stack>> {
    let reply =
        client.describe_stacks().stack_name(id).send().await.unless(NO_STACK, "cloudformation:DescribeStacks")?;
    let stack = reply.and_then(|reply| reply.stacks?.pop());
    Ok(stack.filter(|stack| stack.stack_status != Some(sdk::StackStatus::DeleteComplete)))
}

pub(crate) fn status(stack: &sdk::Stack) -> Result<StackStatus> {
    Ok(StackStatus(required(stack.stack_status(), "StackStatus")?.to_string()))
}

async fn members(client: &Client, id: &str) -> Result<Vec<StackResourceSummary>> {
    let pages = client.list_stack_resources().stack_name(id).into_paginator();
    pages.items().send().try_collect().await.of("cloudformation:ListStackResources")
}

/// Only a cluster's subnets are compared through an import.
async fn exports(client: &Client) -> Result<BTreeMap<String, String>> {
    let all =
        client.list_exports().into_paginator().items().send().try_collect().await.of("cloudformation:ListExports")?;
    Ok(all.into_iter().filter_map(|export| export.name.zip(export.value)).collect())
}

fn author(root: &sdk::Stack, members: &[StackResourceSummary]) -> Author {
    let is_cdk_type = |kind: &str| kind == "AWS::CDK::Metadata" || kind.starts_with("Custom::AWSCDK-");
    if members.iter().filter_map(StackResourceSummary::resource_type).any(is_cdk_type)
        || root.parameters().iter().any(|parameter| parameter.parameter_key() == Some("BootstrapVersion"))
    {
        Author::Cdk
    } else if root.tags().iter().any(|tag| tag.key() == Some("alpha.eksctl.io/cluster-name")) {
        Author::Eksctl
    } else {
        Author::Other
    }
}
