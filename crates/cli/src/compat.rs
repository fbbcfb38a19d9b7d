//! The names of the first release, for programs that were written against it. Nothing here uses them.

pub use crate::{DeploymentClient as Site, PlanOutput as Outlook, RunClient as Followed};
