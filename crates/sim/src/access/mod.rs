//! What each call needs to be allowed, and the roles that the shipped templates make.

mod needs;
mod stack_reads;
mod templates;

pub(crate) use self::{
    needs::{needs_of, needs_of_stack},
    stack_reads::reads_of_update,
};
