//! The Step Functions definitions, exactly as they are deployed. `${…}` marks a substitution.
//!
//! They are generated from `source/`, as `tests/generate.rs` says.

/// The machine that users start: plan, one child execution after another, report.
pub const UPGRADE: &str = include_str!("../upgrade.asl.json");

/// The child that does the long work at one Kubernetes version.
pub const LEG: &str = include_str!("../leg.asl.json");

/// The machine that takes a fleet through its stages, by starting [`UPGRADE`] for each cluster.
pub const FLEET: &str = include_str!("../fleet.asl.json");
