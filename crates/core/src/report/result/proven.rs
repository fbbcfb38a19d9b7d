//! What a cluster has run on each Kubernetes version, for `versionsFrom`.
//!
//! It is read from the live cluster and the whole journal, because a hop may have taken several runs, or none.

use std::collections::{BTreeMap, BTreeSet};

use super::Evidence;
use crate::{
    base::{AddonName, AddonVersion, Direction, GroupName, Minor, NodeClassName},
    change::Change,
    cluster::{Pin, Proven, ProvenKind, Resource, ResourceVersion, Snapshot, SystemWorkload},
    images::AmiType,
    request::{ImageChoice, Request},
    state::Journal,
};

/// Its custom images are still given by id.
pub fn proven(evidence: &Evidence<'_>) -> Proven {
    let (Some(request), Some(live)) = (evidence.request, evidence.live) else { return Proven::default() };
    let mut history = History::at_present(request, live);
    for group in &live.groups {
        let Some(version) = live.nodes_of(&group.name).map(|node| node.kubelet).min() else { continue };
        let Some(runs) = evidence.versions.0.get(&Resource::Nodegroup(group.name.clone()).to_string()) else {
            continue;
        };
        history.note_group(&group.name, version, &group.ami_type, runs);
    }
    history.go_back_through(evidence.journal);
    history.proven
}

/// The cluster as it was at the end of its time on `version`.
struct History<'a> {
    request: &'a Request,
    version: Minor,
    addons: BTreeMap<AddonName, &'a AddonVersion>,
    pins: BTreeMap<&'a NodeClassName, &'a Pin>,
    /// Only a group's last image on each version counts.
    groups: BTreeSet<(&'a GroupName, Minor)>,
    proven: Proven,
}

impl<'a> History<'a> {
    fn at_present(request: &'a Request, live: &'a Snapshot) -> Self {
        let managed = live.addons.iter().map(|addon| (addon.name.clone(), &addon.version));
        let own = SystemWorkload::ALL
            .into_iter()
            .filter_map(|id| Some((id.addon(), live.self_managed(id)?.image.tag.as_ref()?)));
        let mut pools = live.karpenter_pools();
        pools.retain(|pool| {
            live.nodes_in(pool).any(|node| node.kubelet == live.cluster.version && !live.pools.has_drifted(node))
        });
        let classes = pools.iter().filter_map(|pool| live.pools.class_of(pool));
        let mut history = Self {
            request,
            version: live.cluster.version,
            addons: managed.chain(own).collect(),
            pins: classes.filter_map(|class| Some((&class.name, class.pin()?))).collect(),
            groups: BTreeSet::new(),
            proven: Proven::default(),
        };
        history.note_addons_and_pins();
        history
    }

    /// As far as the last rollback. What that took back has proved nothing.
    fn go_back_through(&mut self, journal: &'a Journal) {
        for entry in journal.entries().iter().rev().filter(|entry| entry.has_succeeded()) {
            if entry.origin.is_some_and(|origin| origin.direction == Direction::Back) {
                return;
            }
            match &entry.change {
                Change::ControlPlane { from, to } if from == to => {}
                Change::ControlPlane { from, to } if from < to && *to == self.version => {
                    self.version = *from;
                    self.note_addons_and_pins();
                }
                // Someone else has moved it, so what came earlier cannot be placed.
                Change::ControlPlane { .. } => return,
                Change::Addon(change) => drop(self.addons.insert(change.name.clone(), &change.from)),
                Change::Workload(change) => {
                    self.addons.extend(change.from.tag.as_ref().map(|tag| (change.workload.addon(), tag)));
                }
                Change::Pool(change) => {
                    if let Some(pin) = change.pin.as_ref().filter(|pin| self.pins.contains_key(&pin.class)) {
                        self.pins.insert(&pin.class, &pin.from);
                    }
                }
                Change::Nodegroup(change) if change.nodes > 0 => {
                    let runs = ResourceVersion::of_group(&change.ami_type, &change.to, None);
                    self.note_group(&change.name, change.to.version, &change.ami_type, &runs);
                }
                Change::Nodegroup(_) | Change::Move(_) | Change::Canary(_) => {}
            }
        }
    }

    fn note_addons_and_pins(&mut self) {
        for (name, version) in &self.addons {
            self.proven.add(self.version, ProvenKind::Addon, name, version.plain());
        }
        for pin in self.pins.values() {
            if let Some(alias) = pin.alias().filter(|alias| alias.release().is_some())
                && let Some(family) = alias.family()
            {
                self.proven.add(self.version, ProvenKind::Alias, family, &alias.0);
            }
            for image in pin.ids() {
                self.proven.add(self.version, ProvenKind::Image, "", image);
            }
        }
    }

    fn note_group(&mut self, group: &'a GroupName, version: Minor, ami_type: &AmiType, runs: &ResourceVersion) {
        if !self.groups.insert((group, version)) {
            return;
        }
        if let Some(release) = &runs.release {
            self.proven.add(version, ProvenKind::Release, ami_type, release);
        }
        if let Some(image) = &runs.image {
            let parameter = match self.request.image_choice(group, version, version) {
                Some(ImageChoice::Parameter(name)) => name,
                _ => String::new(),
            };
            self.proven.add(version, ProvenKind::Image, parameter, image);
        }
    }
}
