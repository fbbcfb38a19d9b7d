//! What tests and benchmarks need beyond a rehearsal. Nothing here is shipped.

mod host;
mod lambda;
mod storm;

pub use self::{
    host::host,
    lambda::Lambda,
    storm::{NewNodes, Verdict, generate, generate_busy, generate_fleet, weather},
};

pub type AnyError = Box<dyn std::error::Error + Send + Sync>;
