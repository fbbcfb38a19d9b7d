//! Choosing the images of self-managed kube-proxy, CoreDNS and aws-node.
//!
//! The versions come from EKS's add-on catalogue and the tags from the registry. The API server's patch
//! version plays no part: most of those have no kube-proxy image.

mod picker;

use std::collections::BTreeSet;

use self::picker::{Picker, forms};
use super::{Inputs, addons, draft::Draft};
use crate::{
    base::{AddonVersion, Code, Finding, Minor, Severity},
    change::{Change, OnFailure, WorkloadChange},
    cluster::{Catalogue, Controller, Resource, Snapshot, SystemWorkload, TagSurvey, Workload, WorkloadTags},
    request::{Request, VersionChoice},
    state::Journal,
};

/// The self-managed workloads whose registries are worth asking.
pub fn movable<'a>(snapshot: &'a Snapshot, request: &'a Request) -> impl Iterator<Item = &'a Workload> {
    let all = SystemWorkload::ALL.into_iter().filter_map(|id| snapshot.self_managed(id));
    all.filter(|live| {
        live.managed_by.is_none() && request.addon_version(&live.id.addon()) != Some(&VersionChoice::Keep)
    })
}

/// The tags to ask a registry about: the one in use, and each catalogue version in each of its forms.
pub fn candidate_tags<'a>(live: &Workload, catalogues: impl IntoIterator<Item = &'a Catalogue>) -> Vec<AddonVersion> {
    let builds = catalogues.into_iter().flat_map(|catalogue| &catalogue.versions);
    let tags = builds.flat_map(|build| forms(live.id, build)).chain(live.image.tag.clone());
    tags.collect::<BTreeSet<_>>().into_iter().collect()
}

pub(super) fn plan(inputs: Inputs<'_>, draft: &mut Draft) {
    for live in SystemWorkload::ALL.into_iter().filter_map(|id| inputs.snapshot.self_managed(id)) {
        let planner = Planner { inputs, live, choice: inputs.request.addon_version(&live.id.addon()) };
        match (planner.choice, inputs.available.tags.get(&live.id)) {
            (Some(VersionChoice::Keep), _) => draft.note(addons::kept(planner.resource(), live.image.label())),
            (_, tags) => match (planner.reason_to_stay(), tags) {
                (None, Some(tags)) => planner.walk(Picker::new(live, tags, inputs.journal), draft),
                (reason, _) => {
                    if let Some(reason) = reason {
                        draft.note(reason);
                    }
                }
            },
        }
        planner.check_compatibility(draft);
    }
}

/// Confirms the `planned` change just before it is made, and chooses again if its tag has gone since.
/// `Ok(None)` means that nothing is left to do.
pub fn reconfirm(
    planned: &WorkloadChange,
    live: &Workload,
    catalogue: &Catalogue,
    tags: &WorkloadTags,
    journal: &Journal,
    version: Minor,
) -> Result<Option<WorkloadChange>, Vec<Finding>> {
    if live.image == planned.to {
        return Ok(Some(planned.clone()));
    }
    let mut picker = Picker::new(live, tags, journal);
    let exact = planned.to.tag.clone().filter(|tag| tags.main.confirms(tag) != Some(false)).map(VersionChoice::Exact);
    match picker.step(&builds(live.id, Some(catalogue), exact.as_ref(), version), exact.as_ref(), version) {
        (None, findings) if findings.iter().any(Finding::is_blocker) => Err(findings),
        (change, _) => Ok(change),
    }
}

/// The builds that would do for `version`, best first.
fn builds(
    id: SystemWorkload,
    catalogue: Option<&Catalogue>,
    choice: Option<&VersionChoice>,
    version: Minor,
) -> Vec<AddonVersion> {
    let all = catalogue.into_iter().flat_map(|catalogue| &catalogue.versions);
    let default = catalogue.and_then(|catalogue| catalogue.default.as_ref());
    let mut builds: Vec<_> = match (choice, id) {
        (Some(VersionChoice::Exact(exact)), _) => vec![exact.plain()],
        (Some(VersionChoice::Default), _) => default.into_iter().cloned().collect(),
        (_, SystemWorkload::KubeProxy) => all.filter(|build| build.minor() == Some(version)).cloned().collect(),
        _ => all.cloned().collect(),
    };
    builds.sort_by(|a, b| b.cmp(a));
    builds
}

struct Planner<'a> {
    inputs: Inputs<'a>,
    live: &'a Workload,
    choice: Option<&'a VersionChoice>,
}

impl Planner<'_> {
    fn resource(&self) -> Resource {
        Resource::Workload(self.live.id)
    }

    fn catalogue(&self, version: Minor) -> Option<&Catalogue> {
        self.inputs.available.catalogue(&self.live.id.addon(), version)
    }

    /// EKS drops old builds from its catalogue, so any build of the same release counts, and so does a newer one.
    fn runs_on(&self, tag: Option<&AddonVersion>, version: Minor) -> bool {
        let listed = || self.catalogue(version).into_iter().flat_map(|catalogue| &catalogue.versions);
        tag.is_some_and(|tag| listed().any(|build| !build.upstream().is_newer_than(&tag.upstream())))
    }

    fn reason_to_stay(&self) -> Option<Finding> {
        let Workload { id, image, managed_by, .. } = self.live;
        let is_silent =
            self.inputs.available.tags.get(id).is_some_and(|it| matches!(it.main, TagSurvey::Silent { .. }));
        let is_stranger = match id {
            SystemWorkload::KubeProxy => false,
            SystemWorkload::Coredns => image.tag.as_ref().is_none_or(|tag| is_silent && !tag.is_eks_build()),
            SystemWorkload::AwsNode => image.tag.as_ref().and_then(AddonVersion::minor).is_none(),
        };
        let (why, remedy) = match managed_by {
            Some(managed_by) => (format!("{managed_by} owns it"), format!("Update it in {managed_by}'s source.")),
            None if is_stranger => ("its image is no known build of EKS's".into(), "Update it yourself.".into()),
            None if *id == SystemWorkload::Coredns && self.live.has_nowhere_to_run() => {
                ("no node could show that a new image works".into(), "Run again once the cluster has nodes.".into())
            }
            None => return None,
        };
        // `"*"` speaks for whatever can be moved. Only a request that names this one is let down.
        let named = self.inputs.request.addons.named.get(&id.addon());
        let severity = Severity::blocker_if(named.is_some_and(|options| options.version.is_some()));
        let message = format!("{} stays on {}, because {why}.", self.resource(), image.label());
        Some(Code::AddonLeftAlone.finding(severity, self.resource(), message, remedy))
    }

    fn walk(&self, mut picker: Picker<'_>, draft: &mut Draft) {
        let (Inputs { route, journal, .. }, resource) = (self.inputs, self.resource());
        if let Some(VersionChoice::Exact(exact)) = self.choice
            && let Err(mistake) = addons::check_exact(self.inputs, &self.live.id.addon(), picker.in_use(), exact)
        {
            return draft.reject(*mistake);
        }
        // An earlier run set this image and did not see its rollout to the end. That is the first leg's work.
        let unfinished = journal.history(self.resource()).filter(|entry| entry.is_open()).find(|entry| {
            matches!(&entry.change, Change::Workload(change) if change.to == self.live.image) && picker.may_exist()
        });
        if let Some(entry) = unfinished {
            draft.add(route.from, entry.change.clone());
            picker.undo = OnFailure::RestorePrior;
        } else if picker.undo == OnFailure::Impossible {
            let message =
                format!("{resource} points at {}, which does not exist. It is repaired first.", self.live.image);
            draft.note(Code::TagMissing.warning(
                &resource,
                message,
                "Stop the tool that set it from setting it again.",
            ));
        }

        for version in route.versions() {
            if unfinished.is_none() || version > route.from {
                self.bring_up(&mut picker, version, draft);
            }
            self.bridge(&mut picker, version, draft);
        }
        if self.live.controller == Controller::Manual && draft.changes(&resource) {
            let message = format!("{resource} is paused or updates OnDelete, so a new image would reach no pod.");
            let remedy = format!("Let it roll by itself, or `keep` {}.", self.live.id.addon());
            draft.note(Code::RolloutManual.blocker(resource, message, remedy));
        }
    }

    /// Moves it to what the request wants at `version`.
    fn bring_up(&self, picker: &mut Picker<'_>, version: Minor, draft: &mut Draft) {
        let (id, route) = (self.live.id, self.inputs.route);
        let must_move = match id {
            _ if picker.undo == OnFailure::Impossible => true,
            SystemWorkload::KubeProxy => picker.in_use().and_then(AddonVersion::minor).is_some_and(|it| it < version),
            _ => !self.runs_on(picker.in_use(), version),
        };
        let stays_if_it_can = route.is_departure(version) || (id == SystemWorkload::AwsNode && self.choice.is_none());
        if stays_if_it_can && !must_move {
            return;
        }
        let choice = self.choice.filter(|choice| version == route.target || !matches!(choice, VersionChoice::Exact(_)));
        let mut builds = self.allowed(builds(id, self.catalogue(version), choice, version));
        if id == SystemWorkload::AwsNode && choice.is_none() {
            // Unasked, the CNI moves as little as it can.
            let own = self.live.image.tag.as_ref().and_then(AddonVersion::minor);
            let (newer, older): (Vec<_>, Vec<_>) = builds.into_iter().partition(|build| build.minor() >= own);
            builds = newer.into_iter().rev().chain(older).collect();
        }
        self.go(picker, &builds, choice, version, draft);
    }

    /// Moves one that will not run on the next version to the nearest build that runs on both.
    fn bridge(&self, picker: &mut Picker<'_>, version: Minor, draft: &mut Draft) {
        let (id, next) = (self.live.id, version.next());
        if id == SystemWorkload::KubeProxy || next > self.inputs.route.target || self.runs_on(picker.in_use(), next) {
            return;
        }
        let mut builds = self.allowed(builds(id, self.catalogue(version), None, version));
        builds.retain(|build| self.runs_on(Some(build), next));
        builds.reverse();
        if picker.first_available(&builds, None, version).is_some() {
            self.go(picker, &builds, None, version, draft);
        }
    }

    /// `builds`, up to the exact version if the request names one.
    fn allowed(&self, mut builds: Vec<AddonVersion>) -> Vec<AddonVersion> {
        builds.retain(|build| !matches!(self.choice, Some(VersionChoice::Exact(exact)) if build.is_newer_than(exact)));
        builds
    }

    /// Moves it to the first of `builds` that exists, through each minor on the way if it may skip none.
    fn go(
        &self,
        picker: &mut Picker<'_>,
        builds: &[AddonVersion],
        choice: Option<&VersionChoice>,
        version: Minor,
        draft: &mut Draft,
    ) {
        let ends = picker.in_use().cloned().zip(picker.first_available(builds, choice, version));
        let minors = ends.iter().flat_map(|(from, to)| addons::minors_between(&self.live.id.addon(), from, to));
        let (missing, minors): (Vec<_>, Vec<_>) = minors.partition(|minor| self.builds_of(*minor).is_empty());
        for minor in missing {
            draft.note(addons::missing_step(self.resource(), minor));
        }
        let steps = minors.into_iter().map(|minor| (self.builds_of(minor), Some(&VersionChoice::Latest)));
        for (builds, choice) in steps.chain([(builds.to_vec(), choice)]) {
            let (change, findings) = picker.step(&builds, choice, version);
            for finding in findings {
                draft.note(finding);
            }
            if let Some(change) = change {
                draft.add(version, Change::Workload(change));
            }
        }
    }

    /// The builds of one of the workload's own minors, newest first, wherever on the way they are listed.
    fn builds_of(&self, minor: Minor) -> Vec<AddonVersion> {
        let listed = self.inputs.route.versions().filter_map(|it| self.catalogue(it)).flat_map(|it| &it.versions);
        let builds: BTreeSet<_> = listed.filter(|build| build.minor() == Some(minor)).cloned().collect();
        builds.into_iter().rev().collect()
    }

    /// Holds what will be running when the control plane moves against each hop's catalogue.
    fn check_compatibility(&self, draft: &mut Draft) {
        let (resource, route) = (self.resource(), self.inputs.route);
        // Kubernetes' skew policy judges kube-proxy, and a version that cannot be read has been reported.
        let Some(mut tag) = self.live.image.tag.clone().filter(|tag| tag.minor().is_some()) else { return };
        if self.live.id == SystemWorkload::KubeProxy {
            return;
        }
        for version in route.versions().skip(1) {
            tag = draft.version_before(&resource, version).cloned().unwrap_or(tag);
            if self.catalogue(version).is_some() && !self.runs_on(Some(&tag), version) {
                let message =
                    format!("{resource} meets Kubernetes {version} on {tag}, older than any that EKS lists for it.");
                return draft.note(Code::AddonIncompatible.warning(resource, message, "Update it before that hop."));
            }
        }
    }
}
