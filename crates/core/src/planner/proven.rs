//! Keeping to what `versionsFrom` has proved, and naming what it has not.

use std::cmp::Reverse;

use super::Inputs;
use crate::{
    base::{AddonName, AddonVersion, AmiId, Code, Finding, Minor},
    change::{Change, GroupChange, PoolChange},
    cluster::{AvailableVersions, CustomImages, NodeClass, Proven, ProvenKind, Snapshot, StockImage, SystemWorkload},
    images::AmiType,
    request::{Request, VersionChoice},
    state::{Leg, Plan},
};

/// Ends each add-on's catalogue at its proven version, which becomes the default. An exact version in the request stands.
pub fn cap_catalogues(available: &mut AvailableVersions, request: &Request, snapshot: &Snapshot) {
    let Some(proven) = &available.proven else { return };
    for ((name, version), catalogue) in &mut available.addons {
        if matches!(request.addon_version(name), Some(VersionChoice::Exact(_))) {
            continue;
        }
        let listed =
            |wanted: &AddonVersion| catalogue.versions.iter().filter(|it| is_build_of(it, wanted)).max().cloned();
        let proven = proven.versions(*version, ProvenKind::Addon, name.as_str());
        let Some(best) = proven.into_iter().filter_map(|it| listed(&it.into())).max() else { continue };
        // Nothing goes down, so a cluster that is ahead stays where it is if it can.
        let ceiling = match live_version(snapshot, name) {
            Some(live) if live.is_newer_than(&best) => listed(live),
            _ => Some(best),
        };
        if let Some(ceiling) = ceiling {
            catalogue.versions.retain(|it| !it.is_newer_than(&ceiling));
            catalogue.default = Some(ceiling);
        }
    }
}

/// A self-managed workload's tag may name a build in its minimal form, or only the release.
fn is_build_of(build: &AddonVersion, tag: &AddonVersion) -> bool {
    build.plain() == tag.plain() || build.upstream() == *tag || tag.upstream() == *build
}

fn live_version<'a>(snapshot: &'a Snapshot, name: &AddonName) -> Option<&'a AddonVersion> {
    let id = SystemWorkload::ALL.into_iter().find(|id| id.addon() == *name);
    snapshot.addon(name).map(|addon| &addon.version).or_else(|| snapshot.workload(id?)?.image.tag.as_ref())
}

/// The proven releases of a stock type, newest first. EKS can have one that SSM does not list, as it does for Windows.
pub(super) fn releases(available: &AvailableVersions, ami_type: &AmiType, version: Minor) -> Vec<StockImage> {
    let published = available.images.get(&(ami_type.clone(), version)).map_or(&[][..], Vec::as_slice);
    let image = |release: &str| {
        let unlisted = StockImage { release: Some(release.into()), ami: None, published: jiff::Timestamp::UNIX_EPOCH };
        published.iter().find(|it| it.release == unlisted.release).cloned().unwrap_or(unlisted)
    };
    let mut images: Vec<_> =
        available.proven(version, ProvenKind::Release, &ami_type.to_string()).into_iter().map(image).collect();
    images.sort_by_key(|image| {
        Reverse(ami_type.channel(version).zip(image.release.as_ref()).and_then(|(it, release)| it.family.rank(release)))
    });
    images
}

/// A warning for each change to something that has not run before.
pub(super) fn unproven(inputs: Inputs<'_>, plan: &Plan) -> Vec<Finding> {
    let Some(proven) = &inputs.available.proven else { return Vec::new() };
    let mut findings = Vec::new();
    for Leg { version, changes } in &plan.legs {
        for (index, change) in changes.iter().enumerate() {
            let is_only_a_step = changes.iter().skip(index + 1).any(|later| later.resource() == change.resource());
            if !is_only_a_step && !is_proven(inputs, proven, change, *version) {
                let (resource, goal) = (change.resource(), change.after());
                let message =
                    format!("{resource} goes to {goal}, which no earlier cluster is known to have run on {version}.");
                let remedy =
                    "To try it first, give an earlier cluster the same add-on or kind of node, with its image pinned.";
                findings.push(Code::Unproven.warning(resource, message, remedy));
            }
        }
    }
    findings
}

fn is_proven(inputs: Inputs<'_>, proven: &Proven, change: &Change, version: Minor) -> bool {
    let has_addon = |name: &AddonName, goal: &AddonVersion| {
        proven.versions(version, ProvenKind::Addon, name.as_str()).into_iter().any(|it| is_build_of(goal, &it.into()))
    };
    let has_image =
        |id: &AmiId| image_name(inputs.available, id).is_some_and(|name| proven.image_names(version).contains(name));
    match change {
        Change::Addon(change) => has_addon(&change.name, &change.to),
        Change::Workload(change) => change.to.tag.as_ref().is_some_and(|tag| has_addon(&change.workload.addon(), tag)),
        Change::Nodegroup(change) if change.strategy.uses_launch_template() => {
            change.to.ami.as_ref().is_some_and(has_image)
        }
        Change::Nodegroup(GroupChange { ami_type, to, .. }) => {
            let releases = proven.versions(version, ProvenKind::Release, &ami_type.to_string());
            to.release.as_ref().is_some_and(|release| releases.contains(&release.as_str()))
        }
        Change::Pool(PoolChange { pool, pin, .. }) => {
            // AWS chooses the images of Fargate and Auto Mode, which have no class of this kind.
            let Some(class) = inputs.snapshot.pools.class_of(pool) else { return true };
            let Some(pin) = pin.as_ref().map(|pin| &pin.to).or(NodeClass::pin(class)) else { return false };
            match pin.alias() {
                Some(alias) => proven
                    .versions(version, ProvenKind::Alias, alias.family().unwrap_or(""))
                    .contains(&alias.0.as_str()),
                None => pin.ids().into_iter().all(has_image),
            }
        }
        Change::ControlPlane { .. } | Change::Move(_) | Change::Canary(_) => true,
    }
}

fn image_name<'a>(available: &'a AvailableVersions, id: &AmiId) -> Option<&'a String> {
    let lines = available.custom.values().chain(available.pinned.values());
    let lines = lines.flat_map(|line| std::iter::once(line).chain(line.prepared.as_deref()));
    let known = |line: &'a CustomImages| {
        line.related.iter().chain(&line.current).chain(line.named.values().filter_map(|named| named.ami.as_ref()))
    };
    lines.flat_map(known).find(|ami| ami.id == *id).map(|ami| &ami.name)
}
