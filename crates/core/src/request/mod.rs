//! What a user asks for, and what a cluster's standing policy demands.

mod calendar;
mod controls;
mod deny;
mod field;
pub mod fleet;
#[cfg(test)]
mod fuzz;
mod hook;
mod json;
mod key;
mod limits;
mod options;
mod parse;
mod per_name;
mod policy;

mod report_uri;
mod target;
#[cfg(test)]
mod tests;
mod trigger;
mod waiver;

pub(crate) use self::calendar::Calendar;
pub(crate) use self::{
    calendar::{HORIZON, HORIZON_DAYS, SLACK},
    controls::{Frequency, policy_limit},
    options::{PinPolicy, StackPolicy, VersionChoice, WidthChoice},
    parse::PARENT,
    report_uri::REPORTS_MAX,
    trigger::is_a_tick,
};
pub use self::{
    controls::{Controls, policy_parameter},
    hook::{Hook, HookPoint},
    json::{UniqueKeys, check_text},
    options::{ImageChoice, Mode, NodeRolls, Request},
    parse::{parent_of, parse, parse_again, resumed, schema},
    policy::{parse_policy, relay_in},
    report_uri::{ProvenReport, ReportUri},
    target::Target,
    trigger::{Trigger, cleanup_after, follows_an_abort, name_by_hand},
};
