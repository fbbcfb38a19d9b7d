//! The names of the first release, for programs that were written against it. Nothing here uses them.

pub use crate::{GroupRoller as Replacer, RollStatus as Stride, StackUpdateStatus as Turn, StackUpdater as Stacker};
