//! A stack as CloudFormation describes it, and what can stand in the way of updating it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use wildmatch::WildMatch;

use super::StackUpdate;
use crate::{
    base::{Code, Finding, Location, LogicalId, StackId, StackName},
    change::ResolveConflicts,
};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Stack {
    pub id: StackId,
    pub name: StackName,
    pub status: StackStatus,
    pub description: Option<String>,
    pub author: Author,
    /// The ARN of the role that CloudFormation acts with, whoever updates the stack.
    pub service_role: Option<String>,
    /// The template as its author wrote it, before any transform.
    pub body: String,
    pub parameters: BTreeMap<String, Parameter>,
    pub physical_ids: BTreeMap<LogicalId, String>,
    /// The region's exports, if the template imports any.
    pub exports: BTreeMap<String, String>,
    pub location: Location,
}

impl Stack {
    /// Whoever updates a stack can do all that its role can do. `allowed` are globs of roles' names or ARNs.
    pub fn check_service_role(&self, allowed: &[String]) -> Option<Finding> {
        let arn = self.service_role.as_deref()?;
        let name = arn.rsplit('/').next().unwrap_or(arn);
        let is_allowed = allowed.iter().map(|glob| WildMatch::new(glob)).any(|it| it.matches(arn) || it.matches(name));
        let message =
            format!("The stack {} acts with the role {arn}, which the deployment is not allowed to use.", self.name);
        let remedy = format!("Add {name} to the deployment's StackRoles, or set `stacks: bypass`.");
        (!is_allowed).then(|| Code::StackRoleRefused.blocker(&self.name, message, remedy))
    }

    /// Each SSM parameter that the next update would resolve to something else, with what it is now.
    pub(super) fn moved_parameters(&self) -> impl Iterator<Item = (&str, &str)> {
        let moved =
            self.parameters.iter().filter(|(_, it)| it.resolves_now.is_some() && it.resolves_now != it.resolved);
        moved.filter_map(|(name, it)| Some((name.as_str(), it.resolved.as_deref()?)))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Parameter {
    /// For an SSM type, the SSM parameter's name. Asterisks for `NoEcho`.
    pub value: String,
    /// What an SSM type resolved to at the last update.
    pub resolved: Option<String>,
    /// What it would resolve to at the next, if that may be read. If not, the change set shows it.
    pub resolves_now: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct StackStatus(pub String);

impl StackStatus {
    pub fn is_busy(&self) -> bool {
        self.0.ends_with("_IN_PROGRESS") && self.0 != "REVIEW_IN_PROGRESS"
    }

    pub(super) fn takes_updates(&self) -> bool {
        [
            "CREATE_COMPLETE",
            "UPDATE_COMPLETE",
            "UPDATE_ROLLBACK_COMPLETE",
            "IMPORT_COMPLETE",
            "IMPORT_ROLLBACK_COMPLETE",
        ]
        .contains(&self.0.as_str())
    }

    pub fn is_updated(&self) -> bool {
        self.0 == "UPDATE_COMPLETE"
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Author {
    Eksctl,
    Cdk,
    /// The resource is a custom one, or of a registry type, whose properties are its provider's own.
    Provider,
    Other,
}

impl Author {
    /// Whose stack it is, by `marks`: its template, its role, and the names of its parameters and resource types.
    pub fn of<'a>(marks: impl IntoIterator<Item = &'a str>, tags: &[&str]) -> Self {
        const CDKS: [&str; 6] = [
            "AWS::CDK::Metadata",
            "Custom::AWSCDK",
            "/cdk-bootstrap/",
            "aws:cdk:path",
            "aws:asset:path",
            "-cfn-exec-role-",
        ];
        if marks.into_iter().any(|text| text == "BootstrapVersion" || CDKS.iter().any(|mark| text.contains(mark))) {
            Self::Cdk
        } else if tags.contains(&"alpha.eksctl.io/cluster-name") {
            Self::Eksctl
        } else {
            Self::Other
        }
    }
}

/// Where in CloudFormation a resource is defined.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Owner {
    pub stack: StackName,
    pub id: StackId,
    /// The stack that updates go through: the same one, unless it is nested.
    pub root: StackId,
    pub logical_id: LogicalId,
    pub author: Author,
}

/// A stack, and the stacks that it is nested in.
#[derive(Clone, Debug)]
pub struct StackChain {
    pub stack: Stack,
    /// From its parent outwards.
    pub ancestors: Vec<Stack>,
    /// The rest of what is nested in the root, all of which is updated with it.
    pub others: Vec<Stack>,
}

impl StackChain {
    pub fn root(&self) -> &Stack {
        self.ancestors.last().unwrap_or(&self.stack)
    }

    pub(crate) fn stacks(&self) -> impl Iterator<Item = &Stack> {
        std::iter::once(&self.stack).chain(&self.ancestors)
    }

    pub(super) fn family(&self) -> impl Iterator<Item = &Stack> {
        self.stacks().chain(&self.others)
    }

    /// Takes over those of its stacks that `update` revises.
    pub(crate) fn apply(&mut self, update: &StackUpdate) {
        for stack in std::iter::once(&mut self.stack).chain(&mut self.ancestors).chain(&mut self.others) {
            if let Some(revision) = update.after.stacks().find(|it| it.id == stack.id) {
                stack.clone_from(revision);
            }
        }
    }

    pub fn busy(&self) -> Option<&Stack> {
        self.stacks().find(|stack| stack.status.is_busy())
    }
}

/// Why a stack cannot be changed safely.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Obstacle {
    #[error("it is {0}")]
    Wedged(String),
    #[error("its template cannot be read: {0}")]
    Unreadable(String),
    #[error("{0}")]
    Computed(String),
    #[error("{0}, and a nested stack can only be given other parameters by its root")]
    Nested(String),
    #[error("{0}")]
    Entangled(String),
    #[error("{0}, and an update would put the template's value back")]
    Drifted(String),
    #[error("{value} is not among the AllowedValues of its parameter {parameter}")]
    NotAllowed { value: String, parameter: String },
    #[error("CloudFormation returns its template with characters replaced by question marks")]
    Mangled,
    #[error("its template already has the new values, so an update would change nothing")]
    AlreadySet,
    #[error(
        "its UpdatePolicy has {0}, by which CloudFormation would terminate its nodes undrained, and a nested template cannot be edited"
    )]
    RollsUndrained(String),
    #[error("a rollback does not go through a stack, since CloudFormation accepts only the cluster's present version")]
    GoingBack,
    #[error(
        "its template gives EKS {0} for ResolveConflicts, the request says {1}, and a nested template cannot be edited"
    )]
    ConflictMode(String, ResolveConflicts),
    #[error("its launch template makes the root volume from a snapshot, which would boot in the new image's place")]
    RootSnapshot,
    #[error(
        "the stack would make its launch template's next version from its own user data, and not from `launchTemplateVersion`"
    )]
    PreparedVersion,
}

impl Obstacle {
    pub fn finding(&self, resource: impl std::fmt::Display, stack: &StackName) -> Finding {
        let (code, remedy) = match self {
            Self::Wedged(_) => {
                (Code::StackWedged, "Bring the stack back to a complete state, as with continue-update-rollback")
            }
            Self::Drifted(_) => (Code::StackDrifted, "Put the live value in the template and deploy it"),
            Self::Mangled => {
                (Code::StackUnchangeable, "Take the versions from parameters, or keep the template to ASCII")
            }
            Self::Entangled(_) => (
                Code::StackUnchangeable,
                "Deploy that change yourself, or give each resource its own parameter or launch template",
            ),
            Self::RollsUndrained(_) => {
                (Code::StackRollsUndrained, "Remove that policy from the template and deploy it")
            }
            Self::GoingBack => (Code::StackUnchangeable, "Take it back yourself"),
            Self::ConflictMode(..) => {
                (Code::StackUnchangeable, "Make the template and the add-on's `resolveConflicts` agree")
            }
            Self::NotAllowed { .. } => (Code::StackUnchangeable, "Add that value to them and deploy the template"),
            Self::RootSnapshot => (Code::StackUnchangeable, "Remove that SnapshotId from the template and deploy it"),
            Self::PreparedVersion => (Code::StackUnchangeable, "Move the workloads to a new group with `drainInto`"),
            Self::AlreadySet => (Code::StackUnchangeable, "Update the resource itself"),
            _ => (Code::StackUnchangeable, "Make the value a plain parameter of the root stack"),
        };
        let message = format!("{resource} cannot change through its stack {stack}: {self}");
        code.blocker(resource, message, format!("{remedy}, or set \"stacks\": \"bypass\"."))
    }
}
