//! Everything that is stored in the bucket or passed between steps.

mod approval;
mod debts;
mod entry;
mod hold;
mod journal;
mod lock;
mod plan;
mod position;
mod root;
mod run;
mod signal;
mod trial_change_sets;

pub(crate) use self::debts::FAILURE_MEMORY;
pub use self::{
    approval::{Approval, ApprovalDecision, ApprovalRequest, ApprovalStatus},
    debts::{Debts, FailedImage},
    entry::{Entry, Progress},
    hold::{Hold, Signals, SleepingRun, TaskToken},
    journal::Journal,
    lock::{ExecutionState, Lock, LockStatus, QUIET_PERIOD},
    plan::{Ahead, Leg, Ownership, Part, Plan, UpdateVia},
    position::{Slot, Stage},
    root::Root,
    run::{Ending, Next, Run},
    signal::Signal,
    trial_change_sets::TrialChangeSets,
};
