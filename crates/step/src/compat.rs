//! The names of the first release, for programs that were written against it. Nothing here uses them.

pub use stepup_core::{
    cloudformation::StackUpdateStatus as Turn, rollout::rolling_update::RollStatus as Stride, state::Acquisition,
};

pub use crate::{GroupRoller as Replacer, StackUpdater as Stacker};
