//! What the `stepup` command is made of.

mod rehearsal;
mod timeline;

pub use self::{
    rehearsal::{FUNCTIONS, InProcess, Rehearsal, UPGRADE_MACHINE, runner},
    timeline::{Timeline, printable},
};
