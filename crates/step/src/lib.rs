//! What every function shares: its wiring, its access to the cluster, the lock and the journal.

mod access;
mod deployment;
mod ledger;
mod lock;
mod runtime;
mod stacks;
mod work;

pub use self::{
    access::{Access, Found, Operator},
    deployment::{Deployment, Settings},
    ledger::{Ledger, Records},
    lock::Acquisition,
    runtime::{Attempt, Event, invoke, serve},
    stacks::{Stacker, Turn},
    work::Work,
};
