//! Finding the CloudFormation stack that owns a resource, and reading it.

use std::collections::BTreeMap;

use aws_sdk_cloudformation::{
    Client,
    types::{self as sdk, ResourceStatus, StackResourceSummary, TemplateStage},
};
use stepup_core::{
    base::{Class, Result, StackId, TemplateId},
    cloudformation::{Author, Owner, Parameter, Stack, StackChain, StackStatus},
    cluster::{Resource, ScalingGroup, Tags},
};

use crate::{
    Account,
    error::{Reply, required},
};

/// How CloudFormation says that there is no such stack.
const NO_STACK: &str = "ValidationError";
const STACK_TAG: &str = "aws:cloudformation:stack-id";
/// Far more stacks than one root ever holds.
const FAMILY_MAX: usize = 500;

pub struct StackSettings {
    pub capabilities: Vec<String>,
    /// In CloudFormation's order.
    pub tags: Vec<(String, String)>,
}

impl Account {
    pub async fn owner(&self, resource: &Resource, tags: Option<&Tags>) -> Result<Option<Owner>> {
        let cluster = &self.cluster.name;
        // CloudFormation's own types have the first id. A provider may give the cluster's ARN instead.
        let (ids, kind) = match resource {
            Resource::ControlPlane => (vec![cluster.clone(), self.cluster.to_string()], "AWS::EKS::Cluster"),
            Resource::Addon(name) => (vec![format!("{cluster}|{name}")], "AWS::EKS::Addon"),
            Resource::Nodegroup(name) => (vec![format!("{cluster}/{name}")], "AWS::EKS::Nodegroup"),
            Resource::Workload(_) | Resource::Pool(_) | Resource::Canary(_) => return Ok(None),
        };
        for id in ids {
            if let Some(owner) = self.owner_of(&id, kind, tags.and_then(|tags| tags.get(STACK_TAG))).await? {
                return Ok(Some(owner));
            }
        }
        Ok(None)
    }

    pub async fn scaling_group_owner(&self, group: &ScalingGroup) -> Result<Option<Owner>> {
        self.owner_of(group.name.as_str(), "AWS::AutoScaling::AutoScalingGroup", group.tags.get(STACK_TAG)).await
    }

    pub async fn template_owner(&self, template: &TemplateId) -> Result<Option<Owner>> {
        self.owner_of(template.as_str(), "AWS::EC2::LaunchTemplate", None).await
    }

    async fn owner_of(&self, physical_id: &str, kind: &str, tagged: Option<&String>) -> Result<Option<Owner>> {
        let client = Client::new(&self.config);
        let reply = client.describe_stack_resources().physical_resource_id(physical_id).send().await;
        let reply = reply.unless(NO_STACK, "cloudformation:DescribeStackResources")?;
        let by_id = reply.as_ref().and_then(|reply| reply.stack_resources().first()?.stack_id());

        // Neither lead is proof: a tag outlives its stack, and an ECS cluster can have the same physical id.
        let mut by_provider = None;
        for lead in by_id.into_iter().chain(tagged.map(String::as_str)) {
            let Some(stack) = describe(&client, lead).await? else { continue };
            let members = members(&client, lead).await?;
            let named = || {
                members.iter().filter(|it| {
                    it.physical_resource_id() == Some(physical_id)
                        && it.resource_status != Some(ResourceStatus::DeleteSkipped)
                })
            };
            let native = named().find(|it| it.resource_type() == Some(kind));
            let Some(member) = native.or_else(|| named().find(|it| it.resource_type().is_some_and(is_providers)))
            else {
                continue;
            };
            let id = required(stack.stack_id(), "StackId")?;
            let root = match stack.root_id() {
                Some(root) => describe(&client, root).await?,
                None => None,
            };
            let author = author(root.as_ref().unwrap_or(&stack), &members, "");
            let owner = Owner {
                stack: required(stack.stack_name(), "StackName")?.into(),
                id: id.into(),
                root: stack.root_id().unwrap_or(id).into(),
                logical_id: required(member.logical_resource_id(), "LogicalResourceId")?.into(),
                author: if native.is_none() && author != Author::Cdk { Author::Provider } else { author },
            };
            if native.is_some() {
                return Ok(Some(owner));
            }
            by_provider.get_or_insert(owner);
        }
        Ok(by_provider)
    }

    /// The stack with its template. `None` if it has been deleted.
    pub async fn stack(&self, id: &StackId) -> Result<Option<Stack>> {
        let client = Client::new(&self.config);
        let Some(described) = describe(&client, id.as_str()).await? else { return Ok(None) };
        self.read(&client, &described, &members(&client, id.as_str()).await?).await.map(Some)
    }

    /// The stack and all that is nested in it, each after its parent. Empty if it has been deleted.
    pub async fn family(&self, root: &StackId) -> Result<Vec<Stack>> {
        let (client, mut family, mut pending) = (Client::new(&self.config), Vec::new(), vec![root.to_string()]);
        while let Some(id) = pending.pop() {
            if family.len() >= FAMILY_MAX {
                return Err(
                    Class::Refused.error(format!("the stack {} holds more than {FAMILY_MAX} stacks", root.name()))
                );
            }
            let Some(described) = describe(&client, &id).await? else { continue };
            let members = members(&client, &id).await?;
            let nested = members.iter().filter(|it| it.resource_type() == Some("AWS::CloudFormation::Stack"));
            pending.extend(nested.filter_map(|it| it.physical_resource_id.clone()));
            family.push(self.read(&client, &described, &members).await?);
        }
        Ok(family)
    }

    /// The stack `id` with the rest of its root's family. `None` if it has been deleted.
    pub async fn chain(&self, root: &StackId, id: &StackId) -> Result<Option<StackChain>> {
        Ok(StackChain::within(&self.family(root).await?, id))
    }

    /// What an update must send again. `None` if the stack has been deleted.
    pub async fn stack_settings(&self, id: &StackId) -> Result<Option<StackSettings>> {
        Ok(describe(&Client::new(&self.config), id.as_str()).await?.map(|stack| StackSettings {
            capabilities: stack.capabilities().iter().map(ToString::to_string).collect(),
            tags: stack.tags.into_iter().flatten().filter_map(|tag| tag.key.zip(tag.value)).collect(),
        }))
    }

    async fn read(&self, client: &Client, stack: &sdk::Stack, members: &[StackResourceSummary]) -> Result<Stack> {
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

        Ok(Stack {
            id: id.into(),
            name: required(stack.stack_name(), "StackName")?.into(),
            status: status(stack)?,
            author: author(stack, members, &body),
            description: stack.description.clone(),
            service_role: stack.role_arn.clone(),
            parameters,
            physical_ids: members
                .iter()
                .filter_map(|it| Some((it.logical_resource_id()?.into(), it.physical_resource_id.clone()?)))
                .collect(),
            exports: if body.contains("ImportValue")
                && (body.contains("AWS::EKS::Cluster") || body.contains("AWS::EKS::Addon"))
            {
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

/// Only a cluster's subnets and an add-on's settings are compared through an import.
async fn exports(client: &Client) -> Result<BTreeMap<String, String>> {
    let all =
        client.list_exports().into_paginator().items().send().try_collect().await.of("cloudformation:ListExports")?;
    Ok(all.into_iter().filter_map(|export| export.name.zip(export.value)).collect())
}

/// Whether it is a custom resource, or of a registry type such as `AWSQS::EKS::Cluster`.
fn is_providers(kind: &str) -> bool {
    !kind.starts_with("AWS::") || kind == "AWS::CloudFormation::CustomResource"
}

fn author(stack: &sdk::Stack, members: &[StackResourceSummary], body: &str) -> Author {
    let marks = members.iter().filter_map(StackResourceSummary::resource_type).chain(stack.role_arn()).chain([body]);
    let tags: Vec<_> = stack.tags().iter().filter_map(sdk::Tag::key).collect();
    Author::of(marks.chain(stack.parameters().iter().filter_map(sdk::Parameter::parameter_key)), &tags)
}
