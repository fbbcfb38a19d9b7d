//! What the `stepup fleet` commands are made of.

mod client;
mod inventory;
mod view;

pub use self::{
    client::RolloutClient,
    inventory::{Inventory, Regions},
    view::{RolloutAccount, RolloutView},
};
