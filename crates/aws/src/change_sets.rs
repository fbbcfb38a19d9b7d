//! Updating a stack, always through a change set.

use aws_sdk_cloudformation::{
    Client,
    types::{self as sdk, ChangeSetStatus, ChangeSource, ExecutionStatus},
};
use stepup_core::{
    base::{ChangeSetName, Class, Result, StackId},
    cloudformation::{
        ChangeSet, ChangeSetState, Detail, Event, PendingChangeSet, ResourceChange, StackStatus, StackUpdate,
    },
};

use crate::{
    Account,
    error::{Reply, required},
    stacks,
};

const NO_CHANGE_SET: &str = "ChangeSetNotFound";

pub struct ChangeSets(Client);

pub enum TemplateSource<'a> {
    Previous,
    Inline(&'a str),
    Url(String),
}

impl Account {
    pub fn change_sets(&self) -> ChangeSets {
        ChangeSets(Client::new(&self.config))
    }
}

impl ChangeSets {
    async fn stack(&self, id: &StackId) -> Result<sdk::Stack> {
        let stack = stacks::describe(&self.0, id.as_str()).await?;
        stack.ok_or_else(|| Class::Refused.error(format!("the stack {} has been deleted", id.name())))
    }

    pub async fn stack_status(&self, id: &StackId) -> Result<StackStatus> {
        stacks::status(&self.stack(id).await?)
    }

    /// Keeps the stack's tags, capabilities, role and every other parameter. Asking twice is harmless.
    pub async fn create(
        &self,
        pending: &PendingChangeSet,
        update: &StackUpdate,
        source: TemplateSource<'_>,
    ) -> Result<()> {
        let stack = self.stack(&pending.stack).await?;
        // A parameter that is left out would fall back to its default, and a NoEcho one cannot be read.
        let parameters = stack.parameters().iter().filter_map(sdk::Parameter::parameter_key).map(|name| {
            let (parameter, value) = (sdk::Parameter::builder().parameter_key(name), update.parameters.get(name));
            parameter
                .set_parameter_value(value.cloned())
                .set_use_previous_value(value.is_none().then_some(true))
                .build()
        });
        // Tags that the stack does not have are left out, since an empty list means "remove all".
        let call = (self.0.create_change_set())
            .stack_name(pending.stack.as_str())
            .change_set_name(pending.change_set().as_str())
            .client_token(pending.token.as_str())
            .description("Made by eks-stepup")
            // CloudFormation updates every nested stack with its root, so each must be read too.
            .include_nested_stacks(!pending.expectation.is_root_only)
            .set_parameters(Some(parameters.collect()).filter(|all: &Vec<_>| !all.is_empty()))
            .set_tags(stack.tags.filter(|tags| !tags.is_empty()))
            .set_capabilities(stack.capabilities.filter(|capabilities| !capabilities.is_empty()));
        let call = match source {
            TemplateSource::Previous => call.use_previous_template(true),
            TemplateSource::Inline(body) => call.template_body(body),
            TemplateSource::Url(url) => call.template_url(url),
        };
        call.send().await.unless("AlreadyExists", "cloudformation:CreateChangeSet").map(drop)
    }

    /// With the changes of its nested stacks. `None` if CloudFormation does not know it.
    pub async fn describe(&self, stack: &StackId, name: &ChangeSetName) -> Result<Option<ChangeSet>> {
        let mut found: Option<ChangeSet> = None;
        let mut pending = vec![(Some(stack.to_string()), name.to_string())];
        while let Some((stack, name)) = pending.pop() {
            let pages = self.0.describe_change_set().set_stack_name(stack).change_set_name(name).into_paginator();
            let pages = pages.send().try_collect().await.unless(NO_CHANGE_SET, "cloudformation:DescribeChangeSet")?;
            let Some(pages) = pages else { return Ok(None) };
            for page in pages {
                let resolved =
                    page.parameters().iter().filter_map(|it| it.parameter_key.clone().zip(it.resolved_value.clone()));
                let state = state(&page)?;
                let set =
                    found.get_or_insert_with(|| ChangeSet { state, changes: Vec::new(), resolved: resolved.collect() });
                for change in page.changes().iter().filter_map(sdk::Change::resource_change) {
                    if set.state == ChangeSetState::Ready
                        && let Some(nested) = &change.change_set_id
                    {
                        pending.push((None, nested.clone()));
                    }
                    set.changes.push(resource_change(required(page.stack_id(), "StackId")?, change)?);
                }
            }
        }
        Ok(found)
    }

    pub async fn execute(&self, pending: &PendingChangeSet) -> Result<()> {
        let call = self
            .0
            .execute_change_set()
            .stack_name(pending.stack.as_str())
            .change_set_name(pending.change_set().as_str());
        // This call's documented default is to leave a failed stack as it is.
        let reply = call.client_request_token(pending.token.as_str()).disable_rollback(false).send().await;
        match reply {
            // It is running already, or obsolete. The next look shows which.
            Err(error) if error.as_service_error().is_some_and(|it| it.is_invalid_change_set_status_exception()) => {
                Ok(())
            }
            reply => reply.unless("TokenAlreadyExists", "cloudformation:ExecuteChangeSet").map(drop),
        }
    }

    pub async fn delete(&self, stack: &StackId, name: &ChangeSetName) -> Result<()> {
        let call = self.0.delete_change_set().stack_name(stack.as_str()).change_set_name(name.as_str());
        call.send().await.unless(NO_CHANGE_SET, "cloudformation:DeleteChangeSet").map(drop)
    }

    /// The failures of the stack's last update, newest first, with those of nested stacks before their parent's.
    pub async fn failures(&self, stack: &StackId) -> Result<Vec<Event>> {
        let (mut failures, mut pending) = (Vec::new(), vec![stack.to_string()]);
        while let Some(stack) = pending.pop() {
            let mut events = self.0.describe_stack_events().stack_name(&stack).into_paginator().items().send();
            while let Some(event) = events.try_next().await.of("cloudformation:DescribeStackEvents")? {
                let status = required(event.resource_status(), "ResourceStatus")?.as_str();
                let is_own = event.physical_resource_id() == Some(&stack);
                if is_own && status == "UPDATE_IN_PROGRESS" {
                    break;
                }
                if status.ends_with("_FAILED") && !is_own {
                    if event.resource_type() == Some("AWS::CloudFormation::Stack") {
                        pending.extend(event.physical_resource_id().map(str::to_owned));
                    }
                    let (resource, reason) =
                        (required(event.logical_resource_id(), "LogicalResourceId")?, event.resource_status_reason());
                    failures.push(Event {
                        resource: resource.into(),
                        reason: reason.unwrap_or("no reason given").to_owned(),
                    });
                }
            }
        }
        Ok(failures)
    }
}

fn state(
    page: &aws_sdk_cloudformation::operation::describe_change_set::DescribeChangeSetOutput,
) -> Result<ChangeSetState> {
    Ok(match (required(page.status(), "Status")?, required(page.execution_status(), "ExecutionStatus")?) {
        (ChangeSetStatus::Failed, _) => {
            ChangeSetState::Failed(page.status_reason().unwrap_or("no reason given").to_owned())
        }
        (ChangeSetStatus::CreatePending | ChangeSetStatus::CreateInProgress, _) => ChangeSetState::Creating,
        (_, ExecutionStatus::Available) => ChangeSetState::Ready,
        (_, ExecutionStatus::ExecuteInProgress) => ChangeSetState::Executing,
        (_, ExecutionStatus::ExecuteComplete) => ChangeSetState::Executed,
        (_, ExecutionStatus::ExecuteFailed) => ChangeSetState::ExecutionFailed,
        _ => ChangeSetState::Obsolete,
    })
}

fn resource_change(stack: &str, change: &sdk::ResourceChange) -> Result<ResourceChange> {
    let detail = |detail: &sdk::ResourceChangeDetail| {
        let target = required(detail.target(), "Target")?;
        // A reference is static where what it names is listed as replaced, which is judged in its own place.
        let is_read =
            matches!(detail.change_source, Some(ChangeSource::ResourceAttribute | ChangeSource::ResourceReference));
        Ok(Detail {
            target: required(target.name().or(target.attribute().map(sdk::ResourceAttribute::as_str)), "Attribute")?
                .to_owned(),
            reads: if is_read { detail.causing_entity.clone() } else { None },
            is_automatic: detail.change_source == Some(ChangeSource::Automatic),
        })
    };
    Ok(ResourceChange {
        stack: stack.into(),
        resource: required(change.logical_resource_id(), "LogicalResourceId")?.into(),
        has_own_change_set: change.change_set_id.is_some(),
        action: required(change.action(), "Action")?.to_string(),
        replacement: change.replacement().map(ToString::to_string),
        details: change.details().iter().map(detail).collect::<Result<_>>()?,
    })
}
