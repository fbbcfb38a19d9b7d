//! Change control while a run is under way: approvals, windows, soaks and stops.

mod hold;
mod soak;
mod stop;
#[cfg(test)]
mod tests;

pub(crate) use self::{
    hold::await_window,
    soak::{bake_left, record_bake, soak_left},
};
pub use self::{
    hold::{has_begun, override_calendar, review, start},
    stop::{stop_if_alarm_fires, stop_if_asked},
};
