//! What `stepup fleet list` says of each cluster: how far behind it is, and what that costs.

use jiff::Timestamp;
use serde::Serialize;

use crate::{
    base::{AddonName, AddonVersion, ClusterArn, GroupName, Minor},
    cluster::{Addon, Catalogue, Cluster, ClusterVersion, Nodegroup, SUPPORT_NOTICE, Support},
};

/// What extended support adds to a cluster's hourly price, in US cents. EKS has no API for it.
pub const SURCHARGE_CENTS_PER_HOUR: u32 = 50;
const HOURS_PER_MONTH: u32 = 730;

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ListedCluster {
    pub arn: ClusterArn,
    pub version: Minor,
    /// Among the managed groups.
    pub oldest_nodegroup: Option<OldestGroup>,
    pub addons_behind: Vec<AddonBehind>,
    pub standard_support_ends: Option<Timestamp>,
    pub extended_support_ends: Option<Timestamp>,
    /// From when EKS may upgrade it by itself, given its upgrade policy.
    pub forced_upgrade: Option<Timestamp>,
    /// `None` if its upgrade policy keeps it out of extended support.
    pub surcharge: Option<Surcharge>,
    #[serde(skip)]
    urgency: Urgency,
}

#[derive(Clone, Debug, Serialize)]
pub struct OldestGroup {
    pub name: GroupName,
    pub version: Minor,
}

/// An EKS add-on that is older than the default for its cluster's version.
#[derive(Clone, Debug, Serialize)]
pub struct AddonBehind {
    pub name: AddonName,
    pub version: AddonVersion,
    pub default: AddonVersion,
}

#[derive(Clone, Copy, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Surcharge {
    pub monthly_usd: u32,
    pub is_paying: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Urgency {
    /// EKS no longer offers its version.
    Unsupported,
    ForcedSoon(Timestamp),
    /// By its version, since the dates of support go in that order.
    Later(Minor),
}

impl ListedCluster {
    pub fn of(
        arn: ClusterArn,
        cluster: &Cluster,
        groups: &[Nodegroup],
        addons: &[(Addon, Catalogue)],
        offered: &[ClusterVersion],
        now: Timestamp,
    ) -> Self {
        let offer = offered.iter().find(|offer| offer.version == cluster.version);
        let (standard_support_ends, forced_upgrade) =
            (offer.and_then(|it| it.standard_support_ends), offer.and_then(|it| it.forced_upgrade(cluster.support)));
        let behind = |(addon, catalogue): &(Addon, Catalogue)| {
            let default = catalogue.default.clone().filter(|default| default.is_newer_than(&addon.version))?;
            Some(AddonBehind { name: addon.name.clone(), version: addon.version.clone(), default })
        };
        let is_paying = offer.is_none() || standard_support_ends.is_some_and(|end| end <= now);
        let surcharge = Surcharge { monthly_usd: SURCHARGE_CENTS_PER_HOUR * HOURS_PER_MONTH / 100, is_paying };
        Self {
            arn,
            version: cluster.version,
            oldest_nodegroup: groups
                .iter()
                .min_by_key(|group| group.version)
                .map(|it| OldestGroup { name: it.name.clone(), version: it.version }),
            addons_behind: addons.iter().filter_map(behind).collect(),
            standard_support_ends,
            extended_support_ends: offer.and_then(|it| it.extended_support_ends),
            forced_upgrade,
            surcharge: (cluster.support == Support::Extended).then_some(surcharge),
            urgency: match forced_upgrade {
                _ if offer.is_none() => Urgency::Unsupported,
                Some(date) if date.duration_since(now) < SUPPORT_NOTICE => Urgency::ForcedSoon(date),
                _ => Urgency::Later(cluster.version),
            },
        }
    }
}

/// Most urgent first, and each once, although two profiles may reach one account.
pub fn sort(clusters: &mut Vec<ListedCluster>) {
    clusters.sort_by_cached_key(|it| {
        (it.urgency, it.oldest_nodegroup.as_ref().map_or(it.version, |group| group.version), it.arn.clone())
    });
    clusters.dedup_by(|one, other| one.arn == other.arn);
}
