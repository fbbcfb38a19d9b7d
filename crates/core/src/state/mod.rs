//! Everything that is stored in the bucket or passed between steps.

mod approval;
mod cleanup;
mod entry;
mod failed_image;
mod format_1;
mod hold;
mod hook_call;
mod journal;
mod lock;
mod phase;
mod plan;
mod position;
mod progress;
mod root;
mod run;
mod signal;
mod trial_change_sets;
mod watch;

pub use self::{
    approval::{Approval, ApprovalDecision, ApprovalRequest, ApprovalStatus},
    cleanup::{Cleanup, CleanupId, Cleanups, Undo, Until, WidthOverride, WidthState},
    entry::{Entry, Origin},
    failed_image::FailedImage,
    format_1::Debts,
    hold::{Hold, Signals, SleepingRun, TaskToken},
    hook_call::{HookCall, HookStatus},
    journal::Journal,
    lock::{Acquisition, ExecutionState, Lock, LockStatus, QUIET_PERIOD},
    phase::{CheckWaits, CleanupPass, Phase},
    plan::{Ahead, Dates, Leg, Ownership, Part, Plan, UpdateVia},
    position::{Slot, Stage},
    progress::{Activity, Progress},
    root::Root,
    run::{Ending, Next, Run},
    signal::Signal,
    trial_change_sets::TrialChangeSets,
    watch::Watch,
};
pub(crate) use self::{
    failed_image::FAILURE_MEMORY,
    plan::{DeployedPin, Pace, PoolPlan, UnforeseenRoll, Waived},
    run::PoolLooks,
};
