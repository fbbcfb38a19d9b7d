//! From the builds that would do, to a tag that exists.

use std::collections::BTreeSet;

use crate::{
    base::{AddonVersion, Code, Finding, Minor, NOTHING_TO_DO, text::listed},
    change::{Change, InitChange, OnFailure, WorkloadChange},
    cluster::{PodState, Resource, SystemWorkload, TagSurvey, Workload, WorkloadTags},
    images::{Image, Images},
    request::VersionChoice,
    state::{Journal, Progress},
};

/// The tags under which a catalogue's build may be published.
pub(super) fn forms(id: SystemWorkload, build: &AddonVersion) -> Vec<AddonVersion> {
    match id {
        SystemWorkload::KubeProxy => vec![build.plain(), build.minimal()],
        SystemWorkload::Coredns => vec![build.clone()],
        SystemWorkload::AwsNode => vec![build.clone(), build.upstream()],
    }
}

/// Walks one workload from image to image.
pub(super) struct Picker<'a> {
    id: SystemWorkload,
    current: Images,
    pub(super) undo: OnFailure,
    tags: &'a WorkloadTags,
    /// Tags whose rollout was undone. Without a registry's word they are the last to be tried again.
    failed: Vec<&'a AddonVersion>,
}

impl<'a> Picker<'a> {
    pub(super) fn new(live: &Workload, tags: &'a WorkloadTags, journal: &'a Journal) -> Self {
        let undone = journal.history(Resource::Workload(live.id)).filter(|entry| entry.progress == Progress::Undone);
        let failed = undone.map(|entry| &entry.change).filter_map(Change::addon_version).collect();
        let pods = || live.pods.iter().filter(|pod| pod.image.as_ref() == Some(&live.image));
        let none_can_pull =
            pods().any(|pod| pod.state == PodState::CannotPull) && pods().all(|pod| pod.state != PodState::Ready);
        // A digest is pulled whatever tag stands beside it.
        let tag = live.image.pulled_tag();
        let is_missing = tag.and_then(|tag| tags.main.confirms(tag)).map_or(none_can_pull, |exists| !exists);
        let undo = if is_missing { OnFailure::Impossible } else { OnFailure::RestorePrior };
        Self { id: live.id, current: live.images(), undo, tags, failed }
    }

    fn resource(&self) -> Resource {
        Resource::Workload(self.id)
    }

    /// The current tag, unless it does not exist and so is no version.
    pub(super) fn in_use(&self) -> Option<&AddonVersion> {
        match self.undo {
            OnFailure::RestorePrior => self.current.main.tag.as_ref(),
            OnFailure::Impossible => None,
        }
    }

    /// Whether no registry has said that the current image is missing.
    pub(super) fn may_exist(&self) -> bool {
        self.undo == OnFailure::RestorePrior || self.silence().is_some()
    }

    fn surveys(&self) -> impl Iterator<Item = &'a TagSurvey> {
        std::iter::once(&self.tags.main).chain(&self.tags.init)
    }

    /// Why a registry cannot be asked, if one cannot.
    fn silence(&self) -> Option<&'a str> {
        self.surveys().find_map(|survey| match survey {
            TagSurvey::Silent { reason, .. } => Some(reason.as_str()),
            TagSurvey::Confirmed(_) => None,
        })
    }

    fn is_absent(&self, tag: &AddonVersion) -> bool {
        self.surveys().filter_map(TagSurvey::evidence).any(|known| !known.contains_key(tag))
    }

    /// The tags of `builds`, best first, whether or not they exist.
    fn ranked(&self, builds: &[AddonVersion], choice: Option<&VersionChoice>, version: Minor) -> Vec<AddonVersion> {
        let current = self.current.main.tag.as_ref();
        let prefers_second_form = match (self.id, choice) {
            (SystemWorkload::KubeProxy, Some(VersionChoice::Exact(exact))) if exact.is_minimal() => true,
            // EKS's own tags were minimal ones until 1.34. That orders a guess; it never overrules a registry.
            (SystemWorkload::KubeProxy, _) if self.tags.main.evidence().is_none() => version < Minor::v1(34),
            (SystemWorkload::KubeProxy, _) => current.is_none_or(AddonVersion::is_minimal),
            _ => current.is_some_and(|tag| !tag.is_eks_build()),
        };
        let in_order = |build| {
            let mut forms = forms(self.id, build);
            forms.rotate_left(usize::from(prefers_second_form));
            forms
        };
        let mut tags: Vec<_> = builds.iter().flat_map(in_order).collect();
        if self.silence().is_some() {
            tags.sort_by_key(|tag| self.failed.contains(&tag));
        }
        tags
    }

    pub(super) fn first_available(
        &self,
        builds: &[AddonVersion],
        choice: Option<&VersionChoice>,
        version: Minor,
    ) -> Option<AddonVersion> {
        self.ranked(builds, choice, version).into_iter().find(|tag| !self.is_absent(tag))
    }

    /// Moves to the first of `builds` that exists, unless that is no step up.
    pub(super) fn step(
        &mut self,
        builds: &[AddonVersion],
        choice: Option<&VersionChoice>,
        version: Minor,
    ) -> (Option<WorkloadChange>, Vec<Finding>) {
        let ranked = self.ranked(builds, choice, version);
        let Some(tag) = self.first_available(builds, choice, version) else {
            let will_do = choice.is_none() && self.in_use().is_some_and(|tag| self.will_do(tag, builds, version));
            return (None, Vec::from_iter((!will_do).then(|| self.unavailable(&ranked, version))));
        };
        let main = retagged(&self.current.main, &tag, &self.tags.main);
        let is_same_image = main.digest.is_some() && main.digest == self.current.main.digest;
        if is_same_image || self.in_use().is_some_and(|in_use| !tag.is_newer_than(in_use)) {
            return (None, Vec::new());
        }

        let mut findings = Vec::from_iter(self.passed_over(&ranked, &tag));
        if let Some(reason) = self.silence() {
            if self.id == SystemWorkload::KubeProxy && self.in_use().is_some_and(|tag| !tag.is_eks_build()) {
                return (None, vec![self.not_an_eks_build()]);
            }
            findings.push(self.unconfirmed(&tag, reason));
        }
        let init = self.current.init.as_ref().zip(self.tags.init.as_ref()).map(|(init, it)| retagged(init, &tag, it));
        let Images { main: from, init: prior_init } =
            std::mem::replace(&mut self.current, Images { main: main.clone(), init: init.clone() });
        let init = prior_init.zip(init).map(|(from, to)| InitChange { from, to });
        let undo = std::mem::replace(&mut self.undo, OnFailure::RestorePrior);
        (Some(WorkloadChange { workload: self.id, from, to: main, init, undo }), findings)
    }

    /// Whether the tag in use can stay when the registry has none of `builds`.
    fn will_do(&self, tag: &AddonVersion, builds: &[AddonVersion], version: Minor) -> bool {
        match self.id {
            SystemWorkload::KubeProxy => tag.minor() >= Some(version),
            _ => builds.iter().any(|build| !build.upstream().is_newer_than(&tag.upstream())),
        }
    }

    fn passed_over(&self, ranked: &[AddonVersion], chosen: &AddonVersion) -> Option<Finding> {
        let better = ranked.iter().take_while(|tag| *tag != chosen).filter(|tag| self.is_absent(tag));
        let newer: BTreeSet<_> = better.filter(|tag| tag.is_newer_than(chosen)).map(AddonVersion::plain).collect();
        let message = format!("EKS lists {}, but the registry has no such image, so {chosen} is used.", listed(&newer));
        (!newer.is_empty()).then(|| Code::TagPassedOver.info(self.resource(), message, NOTHING_TO_DO))
    }

    fn unconfirmed(&self, tag: &AddonVersion, reason: &str) -> Finding {
        let message = format!(
            "The registry cannot say whether {}:{tag} exists ({reason}). The rollout is watched, and undone if its \
             pods do not start.",
            self.current.main.name
        );
        Code::RegistrySilent.warning(self.resource(), message, "Make sure that nodes can pull that tag.")
    }

    fn unavailable(&self, ranked: &[AddonVersion], version: Minor) -> Finding {
        let init =
            self.current.init.as_ref().map(|init| format!(", with {} beside it,", init.name)).unwrap_or_default();
        let (repository, name) = (&self.current.main.name, self.id.name());
        if ranked.is_empty() {
            let message = format!("EKS lists no version of {name} that would do for Kubernetes {version}.");
            return Code::TagUnavailable.blocker(self.resource(), message, "Try again later, or `keep` it.");
        }
        let message = format!("{repository}{init} has no {name} image for {version}. Tried: {}.", listed(ranked));
        let remedy = "If it is a mirror, copy one of them there. Else try again later.";
        Code::TagUnavailable.blocker(self.resource(), message, remedy)
    }

    fn not_an_eks_build(&self) -> Finding {
        let message =
            format!("{} is not one of EKS's builds, and its registry cannot be asked for them.", self.current.main);
        let remedy = "Update kube-proxy yourself, and `keep` it in the request.";
        Code::TagUnavailable.blocker(self.resource(), message, remedy)
    }
}

/// An image that was pinned by digest stays pinned, where the registry gave one.
fn retagged(image: &Image, tag: &AddonVersion, survey: &TagSurvey) -> Image {
    let digest = image.digest.as_ref().and(survey.evidence()).and_then(|known| known.get(tag)?.clone());
    Image { name: image.name.clone(), tag: Some(tag.clone()), digest }
}
