//! What moves the model: the servers, the clock, outside actors and CloudFormation.

mod clock;
mod server;
mod simulator;
mod stacks;

pub(crate) use self::clock::advance_to;
pub use self::simulator::Simulator;
