//! The words that every other folder uses: names, versions, errors and findings.

mod direction;
mod error;
mod finding;
mod names;
mod outcome;
mod permission;
pub mod text;
mod time;
mod version;

pub(crate) use self::finding::TEXT_CHARS_MAX;
pub use self::{
    direction::Direction,
    error::{Caught, Class, Error, Result},
    finding::{Code, Finding, NOTHING_TO_DO, Severity},
    names::{
        AddonName, AlarmName, AmiId, ChangeSetName, ClusterArn, Digest, ExecutionArn, FunctionName, GroupName,
        IdempotencyToken, InstanceId, InstanceType, Location, LogicalId, NodeClassName, NodeName, NotAClusterArn,
        PlanHash, Release, StackId, StackName, StageName, StateMachineArn, SubnetId, TemplateId, UpdateId, WorkloadId,
    },
    outcome::Outcome,
    permission::Permission,
    version::{AddonVersion, Minor, NotAVersion},
};
pub(crate) use self::{
    finding::sentence,
    names::{is_account, is_cluster_name, is_region},
    time::later,
    version::dotted,
};
