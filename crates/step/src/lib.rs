//! What every function shares: its wiring, its access to the cluster, the lock and the journal.

mod access;
mod closing;
mod compat;
mod deployment;
mod ledger;
mod lock;
mod roller;
mod rollout;
mod runtime;
mod signals;
mod stacks;
mod watcher;
mod work;

#[doc(hidden)]
pub use self::compat::*;
pub use self::{
    access::{Access, Found, Operator},
    closing::Seen,
    deployment::{Deployment, Settings},
    ledger::{Ledger, Records, folder_of},
    roller::GroupRoller,
    rollout::{ROLLOUTS, RolloutRecords},
    runtime::{Attempt, Event, Payload, invoke, serve},
    stacks::{Intent, StackUpdater},
    watcher::{Look, Watcher},
    work::Work,
};
