//! What the `stepup` command is made of.

mod account;
mod capture;
mod client;
mod compat;
mod enrolment;
mod failure;
mod fleet;
mod in_process;
mod layout;
mod plan_output;
mod rehearsal;
mod serve;
mod session;
mod timeline;

#[doc(hidden)]
pub use self::compat::*;
pub use self::{
    account::Account,
    capture::capture,
    client::{DeploymentClient, History, RunClient, View, cluster_named, role_prefix, watch},
    enrolment::{Enrolment, Language, Reach},
    failure::Failure,
    fleet::{Inventory, Regions, RolloutAccount, RolloutClient, RolloutView},
    in_process::{FLEET_FUNCTION, FLEET_MACHINE, FUNCTIONS, InProcess, UPGRADE_MACHINE, runner, runner_with},
    layout::printable,
    plan_output::{PlanOutput, preview},
    rehearsal::{Rehearsal, act},
    serve::{Banner, keep_serving},
    session::{Session, sdk_config, sign_in},
    timeline::Timeline,
};
