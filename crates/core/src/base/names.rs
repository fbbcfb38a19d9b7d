//! Names and ids, each a type of its own.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};
use serde_with::{DeserializeFromStr, SerializeDisplay};

macro_rules! names {
    ($($(#[$doc:meta])* $name:ident,)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
        #[serde(transparent)]
        pub struct $name(String);

        impl $name {
            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl<T: Into<String>> From<T> for $name {
            fn from(text: T) -> Self {
                Self(text.into())
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(&self.0)
            }
        }
    )*};
}

names! {
    AddonName,
    AlarmName,
    AmiId,
    ChangeSetName,
    /// A container image's content address, `sha256:…`.
    Digest,
    ExecutionArn,
    /// A Lambda function's name or ARN, with or without an alias.
    FunctionName,
    GroupName,
    /// Makes EKS recognise a repeated call.
    IdempotencyToken,
    InstanceId,
    InstanceType,
    /// A resource's name in a CloudFormation template.
    LogicalId,
    /// An EC2NodeClass's.
    NodeClassName,
    NodeName,
    /// Stands for all that an approver would care about in a plan.
    PlanHash,
    /// A managed node group's `releaseVersion`. Its form depends on the OS family.
    Release,
    /// A stack's ARN.
    StackId,
    StackName,
    /// A stage of a rollout.
    StageName,
    StateMachineArn,
    SubnetId,
    /// A launch template's.
    TemplateId,
    UpdateId,
    /// `kind/namespace/name`
    WorkloadId,
}

impl WorkloadId {
    /// `namespace/name`
    fn without_kind(&self) -> &str {
        self.0.split_once('/').map_or(&self.0, |(_, rest)| rest)
    }

    /// Whether a glob of `ignoreWorkloads` names it.
    pub(crate) fn matches(&self, glob: &str) -> bool {
        wildmatch::WildMatch::new(glob).matches(self.without_kind())
    }
}

impl AmiId {
    pub fn parse(text: &str) -> Option<Self> {
        let digits = text.strip_prefix("ami-")?;
        (!digits.is_empty() && digits.bytes().all(|b| b.is_ascii_alphanumeric())).then(|| text.into())
    }
}

impl NodeClassName {
    /// Its name in plans and results.
    pub(crate) fn resource(&self) -> String {
        format!("ec2nodeclass/{self}")
    }
}

impl StackId {
    pub fn name(&self) -> &str {
        self.0.split('/').nth(1).unwrap_or(&self.0)
    }
}

impl StateMachineArn {
    pub fn execution(&self, name: &str) -> ExecutionArn {
        format!("{}:{name}", self.0.replacen(":stateMachine:", ":execution:", 1)).into()
    }
}

impl ExecutionArn {
    pub fn name(&self) -> &str {
        self.0.rsplit_once(':').map_or(&self.0, |(_, name)| name)
    }

    /// Where the execution runs, which is where a cluster given by name alone is looked for.
    pub fn location(&self) -> Option<Location> {
        Location::of_arn(&self.0, "states").map(|(location, _)| location)
    }
}

/// An account in a region.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Location {
    pub partition: String,
    pub region: String,
    pub account: String,
}

impl Location {
    fn of_arn<'a>(arn: &'a str, expected_service: &str) -> Option<(Self, &'a str)> {
        let parts: Vec<_> = arn.splitn(6, ':').collect();
        let ["arn", partition, service, region, account, resource] = parts[..] else {
            return None;
        };
        let is_valid = service == expected_service && is_label(partition) && is_region(region) && is_account(account);
        is_valid
            .then(|| (Self { partition: partition.into(), region: region.into(), account: account.into() }, resource))
    }

    pub fn role_arn(&self, role_name: &str) -> String {
        format!("arn:{}:iam::{}:role/{role_name}", self.partition, self.account)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, SerializeDisplay, DeserializeFromStr)]
pub struct ClusterArn {
    pub location: Location,
    pub name: String,
}

#[derive(Debug, thiserror::Error)]
#[error("expected arn:PARTITION:eks:REGION:ACCOUNT:cluster/NAME")]
pub struct NotAClusterArn;

impl FromStr for ClusterArn {
    type Err = NotAClusterArn;

    fn from_str(arn: &str) -> Result<Self, Self::Err> {
        let (location, resource) = Location::of_arn(arn, "eks").ok_or(NotAClusterArn)?;
        let name = resource.strip_prefix("cluster/").filter(|name| is_cluster_name(name)).ok_or(NotAClusterArn)?;
        Ok(Self { location, name: name.to_owned() })
    }
}

impl fmt::Display for ClusterArn {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Location { partition, region, account } = &self.location;
        write!(f, "arn:{partition}:eks:{region}:{account}:cluster/{}", self.name)
    }
}

// These values end up in host names, role ARNs and object keys, so nothing looser gets through.

fn is_label(text: &str) -> bool {
    (1..=40).contains(&text.len()) && text.bytes().all(|b| b.is_ascii_lowercase() || b.is_ascii_digit() || b == b'-')
}

pub(crate) fn is_region(text: &str) -> bool {
    is_label(text) && text.split('-').count() >= 3 && text.ends_with(|c: char| c.is_ascii_digit())
}

pub(crate) fn is_account(text: &str) -> bool {
    text.len() == 12 && text.bytes().all(|b| b.is_ascii_digit())
}

pub(crate) fn is_cluster_name(text: &str) -> bool {
    text.len() <= 100
        && text.starts_with(|c: char| c.is_ascii_alphanumeric())
        && text.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'-' || b == b'_')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cluster_arns_round_trip_in_any_partition() {
        let text = "arn:aws-us-gov:eks:us-gov-west-1:111122223333:cluster/shop";
        let arn: ClusterArn = text.parse().unwrap();
        assert_eq!(arn.to_string(), text);
        assert_eq!(arn.location.role_arn("reader"), "arn:aws-us-gov:iam::111122223333:role/reader");
    }

    #[test]
    fn other_arns_are_refused() {
        for text in [
            "arn:aws:ecs:us-west-2:111122223333:cluster/shop",
            "arn:aws:eks:us-west-2:111122223333:nodegroup/shop/general/1",
            "arn:aws:eks:example.com/:111122223333:cluster/shop",
            "arn:aws:eks:us-west-2:111122223333:cluster/../other",
        ] {
            assert!(text.parse::<ClusterArn>().is_err(), "{text}");
        }
    }
}
