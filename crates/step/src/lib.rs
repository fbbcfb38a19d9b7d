//! What every function shares: its wiring, its access to the cluster, the lock and the journal.

mod access;
mod closing;
mod deployment;
mod ledger;
mod lock;
mod replacer;
mod runtime;
mod signals;
mod stacks;
mod work;

pub use self::{
    access::{Access, Found, Operator},
    closing::Seen,
    deployment::{Deployment, Settings},
    ledger::{Ledger, Records, folder_of},
    lock::Acquisition,
    replacer::{Replacer, Stride},
    runtime::{Attempt, Event, Payload, invoke, serve},
    stacks::{Intent, Stacker, Turn},
    work::Work,
};
