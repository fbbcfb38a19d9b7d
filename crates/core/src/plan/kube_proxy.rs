//! Choosing the image of a self-managed kube-proxy.
//!
//! The versions come from EKS's add-on catalogue and the tags from the registry. The API server's patch
//! version plays no part: most of those have no kube-proxy image.

use std::collections::BTreeSet;

use super::{Draft, Inputs, addons};
use crate::{
    change::{Change, Resource, Undo, WorkloadChange},
    finding::{Code, Finding, NOTHING_TO_DO},
    image::Image,
    journal::{Journal, Progress},
    live::{Controller, PodState, Snapshot, SystemWorkload, Workload},
    offers::{Catalogue, KnownTags, TagSurvey},
    request::VersionChoice,
    text::listed,
    version::{AddonVersion, Minor},
};

const RESOURCE: Resource = Resource::Workload(SystemWorkload::KubeProxy);

/// The tags to ask a registry about: the one in use, and each catalogue version in both of its forms.
pub fn candidate_tags<'a>(in_use: &Image, catalogues: impl IntoIterator<Item = &'a Catalogue>) -> Vec<AddonVersion> {
    let versions = catalogues.into_iter().flat_map(|catalogue| &catalogue.versions);
    let tags = versions.flat_map(|version| [version.plain(), version.minimal()]).chain(in_use.tag.clone());
    tags.collect::<BTreeSet<_>>().into_iter().collect()
}

pub(super) fn live_minor(snapshot: &Snapshot) -> Option<Minor> {
    let id = SystemWorkload::KubeProxy;
    snapshot
        .addon(&id.addon())
        .map(|addon| &addon.version)
        .or_else(|| snapshot.workload(id)?.image.tag.as_ref())?
        .minor()
}

pub(super) fn plan(inputs: Inputs<'_>, draft: &mut Draft) {
    let Inputs { request, route, snapshot, offers, journal, .. } = inputs;
    let name = SystemWorkload::KubeProxy.addon();
    let (Some(live), Some(survey)) = (snapshot.self_managed(SystemWorkload::KubeProxy), &offers.kube_proxy_tags) else {
        return;
    };
    let choice = request.addon_version(&name);
    let mut picker = Picker::new(live, survey, journal);
    match choice {
        Some(VersionChoice::Keep) => return draft.note(addons::kept(RESOURCE, live.image.label())),
        Some(VersionChoice::Exact(exact)) => {
            let floor = live.image.tag.as_ref().filter(|_| picker.undo == Undo::RestorePrior);
            if let Err(mistake) = addons::check_exact(inputs, &name, floor, exact) {
                return draft.reject(*mistake);
            }
        }
        _ => {}
    }
    // An earlier run set this image and did not see its rollout to the end. That is the first leg's work.
    let unfinished = journal.history(RESOURCE).filter(|entry| entry.is_open()).find(|entry| {
        matches!(&entry.change, Change::Workload(change) if change.to == live.image)
            && (picker.undo == Undo::RestorePrior || matches!(survey, TagSurvey::Silent { .. }))
    });
    if let Some(entry) = unfinished {
        draft.add(route.from, entry.change.clone());
        picker.undo = Undo::RestorePrior;
    } else if picker.undo == Undo::Impossible {
        let message = format!("{RESOURCE} points at {}, which does not exist. It is repaired first.", live.image);
        draft.note(Code::TagMissing.warning(RESOURCE, message, "Stop the tool that set it from setting it again."));
    }

    for version in route.versions().skip(unfinished.iter().count()) {
        let lags = picker.current.tag.as_ref().and_then(AddonVersion::minor).is_some_and(|minor| minor < version);
        if route.is_departure(version) && !lags && picker.undo == Undo::RestorePrior {
            continue;
        }
        let choice = choice.filter(|choice| version == route.target || !matches!(choice, VersionChoice::Exact(_)));
        let (change, findings) = picker.step(offers.catalogue(&name, version), choice, version);
        findings.into_iter().for_each(|finding| draft.note(finding));
        change.into_iter().for_each(|change| draft.add(version, Change::Workload(change)));
    }
    if live.controller == Controller::Manual && draft.changes(&RESOURCE) {
        let message = format!("{RESOURCE} has the update strategy OnDelete, so a new image would reach no pod.");
        draft.note(Code::RolloutManual.blocker(RESOURCE, message, "Use RollingUpdate, or `keep` kube-proxy."));
    }
}

/// Confirms the `planned` change just before it is made, and chooses again if its tag has gone since.
/// `Ok(None)` means that nothing is left to do.
pub fn reconfirm(
    planned: &WorkloadChange,
    live: &Workload,
    catalogue: &Catalogue,
    survey: &TagSurvey,
    journal: &Journal,
    version: Minor,
) -> Result<Option<WorkloadChange>, Vec<Finding>> {
    if live.image == planned.to {
        return Ok(Some(planned.clone()));
    }
    let mut picker = Picker::new(live, survey, journal);
    let exact = planned.to.tag.clone().filter(|tag| picker.exists(tag) != Some(false)).map(VersionChoice::Exact);
    match picker.step(Some(catalogue), exact.as_ref(), version) {
        (None, findings) if findings.iter().any(Finding::is_blocker) => Err(findings),
        (change, _) => Ok(change),
    }
}

/// Walks kube-proxy from version to version.
struct Picker<'a> {
    current: Image,
    undo: Undo,
    survey: &'a TagSurvey,
    /// Tags whose rollout was undone. Without a registry's word they are the last to be tried again.
    failed: Vec<&'a AddonVersion>,
}

impl<'a> Picker<'a> {
    fn new(live: &Workload, survey: &'a TagSurvey, journal: &'a Journal) -> Self {
        let undone = journal.history(RESOURCE).filter(|entry| entry.progress == Progress::Undone);
        let failed = undone.filter_map(|entry| match &entry.change {
            Change::Workload(change) => change.to.tag.as_ref(),
            _ => None,
        });
        let mut picker =
            Self { current: live.image.clone(), undo: Undo::RestorePrior, survey, failed: failed.collect() };
        let pods = || live.pods.iter().filter(|pod| pod.image.as_ref() == Some(&live.image));
        let none_can_pull =
            pods().any(|pod| pod.state == PodState::CannotPull) && pods().all(|pod| pod.state != PodState::Ready);
        // A digest is pulled whatever tag stands beside it.
        let tag = live.image.tag.as_ref().filter(|_| live.image.digest.is_none());
        if tag.and_then(|tag| picker.exists(tag)).map_or(none_can_pull, |exists| !exists) {
            picker.undo = Undo::Impossible;
        }
        picker
    }

    /// The word of the workload's own registry, if it gave one.
    fn exists(&self, tag: &AddonVersion) -> Option<bool> {
        match self.survey {
            TagSurvey::Confirmed(tags) => Some(tags.contains_key(tag)),
            TagSurvey::Silent { .. } => None,
        }
    }

    fn evidence(&self) -> Option<&'a KnownTags> {
        match self.survey {
            TagSurvey::Confirmed(tags) => Some(tags),
            TagSurvey::Silent { upstream, .. } => upstream.as_ref(),
        }
    }

    /// The tags that would do for `version`, best first, whether or not they exist.
    fn ranked(&self, catalogue: &Catalogue, choice: Option<&VersionChoice>, version: Minor) -> Vec<AddonVersion> {
        let mut builds: Vec<_> = match choice {
            Some(VersionChoice::Exact(exact)) => vec![exact.plain()],
            Some(VersionChoice::Default) => catalogue.default.iter().cloned().collect(),
            _ => catalogue.versions.iter().filter(|build| build.minor() == Some(version)).cloned().collect(),
        };
        builds.sort_by(|a, b| b.cmp(a));
        let prefers_minimal = match choice {
            Some(VersionChoice::Exact(exact)) if exact.is_minimal() => true,
            // EKS's own tags were minimal ones until 1.34. That orders a guess; it never overrules a registry.
            _ if self.evidence().is_none() => version < Minor::v1(34),
            _ => self.current.tag.as_ref().is_none_or(AddonVersion::is_minimal),
        };
        let forms = |build: &AddonVersion| match prefers_minimal {
            true => [build.minimal(), build.plain()],
            false => [build.plain(), build.minimal()],
        };
        let mut tags: Vec<_> = builds.iter().flat_map(forms).collect();
        if matches!(self.survey, TagSurvey::Silent { .. }) {
            tags.sort_by_key(|tag| self.failed.contains(&tag));
        }
        tags
    }

    fn step(
        &mut self,
        catalogue: Option<&Catalogue>,
        choice: Option<&VersionChoice>,
        version: Minor,
    ) -> (Option<WorkloadChange>, Vec<Finding>) {
        let ranked = catalogue.map_or_else(Vec::new, |catalogue| self.ranked(catalogue, choice, version));
        let evidence = self.evidence();
        let found = ranked.iter().find(|tag| evidence.is_none_or(|known| known.contains_key(tag)));
        let in_use = self.current.tag.as_ref().filter(|_| self.undo == Undo::RestorePrior);
        let Some(tag) = found else {
            let will_do = in_use.is_some_and(|tag| tag.minor() >= Some(version)) && choice.is_none();
            return (None, if will_do { Vec::new() } else { vec![self.unavailable(&ranked, version)] });
        };
        // A workload that was pinned by digest stays pinned, where the registry gave one.
        let digest = self.current.digest.as_ref().and(evidence).and_then(|known| known.get(tag)?.clone());
        let is_same_image = digest.is_some() && digest == self.current.digest;
        if is_same_image || in_use.is_some_and(|in_use| !tag.is_newer_than(in_use)) {
            return (None, Vec::new());
        }

        let mut findings = Vec::from_iter(self.passed_over(&ranked, tag));
        if let TagSurvey::Silent { reason, .. } = self.survey {
            if in_use.is_some_and(|tag| !tag.is_eks_build()) {
                return (None, vec![self.not_an_eks_build()]);
            }
            let message = format!(
                "The registry cannot say whether {}:{tag} exists ({reason}). The rollout is watched, and undone if \
                 its pods do not start.",
                self.current.name
            );
            findings.push(Code::RegistrySilent.warning(RESOURCE, message, "Make sure that nodes can pull that tag."));
        }
        let to = Image { name: self.current.name.clone(), tag: Some(tag.clone()), digest };
        let from = std::mem::replace(&mut self.current, to.clone());
        let undo = std::mem::replace(&mut self.undo, Undo::RestorePrior);
        (Some(WorkloadChange { workload: SystemWorkload::KubeProxy, from, to, undo }), findings)
    }

    fn passed_over(&self, ranked: &[AddonVersion], chosen: &AddonVersion) -> Option<Finding> {
        let is_absent = |tag: &&AddonVersion| self.evidence().is_some_and(|known| !known.contains_key(tag));
        let newer = ranked.iter().filter(|tag| tag.is_newer_than(chosen)).filter(is_absent);
        let newer: BTreeSet<_> = newer.map(AddonVersion::plain).collect();
        let message = format!("EKS lists {}, but the registry has no such image, so {chosen} is used.", listed(&newer));
        (!newer.is_empty()).then(|| Code::TagPassedOver.info(RESOURCE, message, NOTHING_TO_DO))
    }

    fn unavailable(&self, ranked: &[AddonVersion], version: Minor) -> Finding {
        let message =
            format!("{} has no kube-proxy image for {version}. Tried: {}.", self.current.name, listed(ranked));
        Code::TagUnavailable.blocker(
            RESOURCE,
            message,
            "If it is a mirror, copy one of them there. Else try again later.",
        )
    }

    fn not_an_eks_build(&self) -> Finding {
        let message =
            format!("{} is not one of EKS's builds, and its registry cannot be asked for them.", self.current);
        Code::TagUnavailable.blocker(RESOURCE, message, "Update kube-proxy yourself, and `keep` it in the request.")
    }
}
