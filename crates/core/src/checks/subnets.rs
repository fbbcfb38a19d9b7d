//! The subnets in which EKS puts a new control plane's network interfaces.

use std::collections::BTreeSet;

use super::Facts;
use crate::{
    base::{Code, Finding, Severity},
    cluster::Subnet,
    state::Ahead,
};

/// EKS needs this many in a subnet, and uses subnets in two zones.
const ADDRESSES_NEEDED: usize = 5;

const ZONES_NEEDED: usize = 2;

pub(super) fn check(Facts { snapshot, inspection, .. }: Facts<'_>, ahead: Ahead<'_>) -> Vec<Finding> {
    if !ahead.moves_control_plane() {
        return Vec::new();
    }
    let Some(known) = &inspection.subnets else { return Vec::new() };
    let ours = || known.iter().filter(|subnet| snapshot.cluster.subnets.contains(&subnet.id));
    let roomy_zones: BTreeSet<_> = ours().filter(|it| it.free >= ADDRESSES_NEEDED).map(|it| &it.zone).collect();
    let severity = Severity::blocker_if(roomy_zones.len() < ZONES_NEEDED);
    let remedy = "Give the cluster other subnets with `aws eks update-cluster-config`";

    let missing = snapshot.cluster.subnets.iter().filter(|id| ours().all(|subnet| subnet.id != **id)).map(|id| {
        let message = format!("The cluster's subnet {id} no longer exists, so EKS cannot update the control plane.");
        Code::SubnetMissing.blocker(format!("subnet/{id}"), message, format!("{remedy}."))
    });
    let full = ours().filter(|subnet| subnet.free < ADDRESSES_NEEDED).map(|Subnet { id, zone, free, .. }| {
        let message = format!(
            "The cluster's subnet {id} in {zone} has too few free addresses ({free}). A control-plane update needs a \
             subnet with {ADDRESSES_NEEDED} in each of {ZONES_NEEDED} zones."
        );
        Code::SubnetFull.finding(
            severity,
            format!("subnet/{id}"),
            message,
            format!("{remedy}, or free some addresses."),
        )
    });
    missing.chain(full).collect()
}
