//! Change control while a run is under way: approvals, windows, soaks and stops.

mod hold;
mod soak;
mod stop;
#[cfg(test)]
mod tests;

pub(crate) use self::{hold::await_window, soak::soak_left};
pub use self::{
    hold::{review, set_off},
    stop::{heed_alarms, heed_stop},
};
