//! Everything that is stored in the bucket or passed between steps.

mod approval;
mod debts;
mod entry;
mod hold;
mod journal;
mod lock;
mod plan;
mod position;
mod previews;
mod root;
mod run;
mod signal;

pub(crate) use self::debts::FAILURE_MEMORY;
pub use self::{
    approval::{Approval, Ask, Decision, Ruling},
    debts::{Debts, FailedImage},
    entry::{Entry, Progress},
    hold::{Hold, Parked, Signals, TaskToken},
    journal::Journal,
    lock::{Claim, ExecutionState, Lock, QUIET_PERIOD},
    plan::{Ahead, Leg, Ownership, Part, Plan, Way},
    position::{Slot, Stage},
    previews::Previews,
    root::Root,
    run::{Ending, Next, Run},
    signal::Signal,
};
