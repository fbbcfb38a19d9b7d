//! Thin AWS adapters. They follow every page token, class every error, and return `stepup_core`'s types.

mod account;
mod alarms;
mod broadcast;
mod caller;
mod change_sets;
mod eks;
pub mod error;
mod executions;
mod hooks;
mod images;
mod parameters;
mod permissions;
mod quotas;
mod registry;
mod relay;
mod scaling;
mod stacks;
mod store;

pub use self::{
    account::{Account, AccountRegion},
    broadcast::{broadcast, put_event},
    caller::Caller,
    change_sets::{ChangeSets, TemplateSource},
    eks::{AccessEntry, AccessMode, Eks, EksOperator},
    executions::{End, Execution, Executions},
    hooks::Hooks,
    relay::RelayFunction,
    scaling::AutoScaling,
    stacks::{StackSettings, stack_outputs},
    store::{Condition, ETag, Store},
};

/// How many describe calls run at once. EKS publishes no rate limit, and about ten a second is thought safe.
const FAN_OUT: usize = 4;

pub fn timestamp(time: &aws_smithy_types::DateTime) -> stepup_core::base::Result<jiff::Timestamp> {
    jiff::Timestamp::from_nanosecond(time.as_nanos()).map_err(|error| error::unexpected("a time", &error))
}
