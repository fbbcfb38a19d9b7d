//! Changing what a CloudFormation stack owns through that stack, with the smallest edit that will do.

mod drift;
mod edit;
mod evaluate;
mod nested;
mod overrides;
mod parameters;
mod pending;
mod reads;
mod redact;
mod review;
mod revise;
mod stack;
mod syntax;
mod tasks;
#[cfg(test)]
pub(crate) mod tests;
mod trace;
mod update_policy;

pub(crate) use self::parameters::entanglement;
pub use self::{
    drift::Live,
    edit::Edit,
    nested::TemplateObject,
    overrides::TemplateOverride,
    pending::{ChangeSetStep, PendingChangeSet, Purpose, StackUpdateStatus},
    redact::redact,
    review::{ChangeSet, ChangeSetState, Detail, Event, Expectation, ResourceChange, root_cause},
    revise::StackUpdate,
    stack::{Author, Obstacle, Owner, Parameter, Stack, StackChain, StackStatus},
    tasks::Task,
};
