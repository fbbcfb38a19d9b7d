//! The control plane, as DescribeCluster gives it.

use super::{Status, Tags};
use crate::base::{Minor, SubnetId};

#[derive(Clone, Debug)]
pub struct Cluster {
    pub version: Minor,
    pub status: Status,
    pub issues: Vec<String>,
    /// Absent while the cluster is being created.
    pub endpoint: Option<Endpoint>,
    pub subnets: Vec<SubnetId>,
    pub support: Support,
    pub tags: Tags,
}

/// A cluster's upgrade policy.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Support {
    Standard,
    Extended,
}

#[derive(Clone, Debug)]
pub struct Endpoint {
    pub url: String,
    pub certificate_authority_pem: Vec<u8>,
    pub exposure: Exposure,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exposure {
    Public,
    /// Public, but only to some addresses.
    ListedAddresses,
    PrivateOnly,
}
