//! Choosing the release of each managed node group.

use std::collections::BTreeMap;

use jiff::{civil::Date, tz::TimeZone};

use super::{ImageFilter, Inputs, custom, draft::Draft, proven, sibling};
use crate::{
    base::{Code, Finding, Minor, NOTHING_TO_DO, Release},
    change::{Change, GroupChange, OnRefusal},
    cluster::{GroupRelease, Nodegroup, Resource, StockImage},
    images::{Family, LAST_OF_AL2},
    request::NodeRolls,
};

pub(super) fn plan(inputs: Inputs<'_>, draft: &mut Draft) {
    for group in inputs.snapshot.groups.iter().filter(|group| inputs.request.drain_into(&group.name).is_none()) {
        let planner = Planner::new(inputs, group);
        if inputs.request.skips(&group.name) {
            let message = format!("{} stays on {}, as the request asks.", planner.resource(), group.runs());
            draft.note(Code::Skipped.info(planner.resource(), message, NOTHING_TO_DO));
        } else if let Some(mistake) = planner.check_options().or_else(|| planner.check_pin()) {
            draft.reject(mistake);
        } else if let Some(images) = inputs.available.custom.get(&group.name) {
            custom::plan(inputs, group, images, draft);
        } else {
            planner.walk(draft);
        }
    }
}

/// If EKS refuses a hop while groups lag they catch up first, for which each needs an image of every version.
pub(super) fn check_fallback(inputs: Inputs<'_>, draft: &mut Draft) {
    let mut fallback = Draft::new(inputs.route);
    plan(Inputs { node_rolls: NodeRolls::EveryHop, ..inputs }, &mut fallback);
    let obstacles: Vec<_> = fallback.blockers().filter(|it| draft.blockers().all(|known| known != *it)).collect();
    for Finding { code, resource, message, remedy, .. } in obstacles {
        draft.note(code.warning(
            resource,
            format!("{message} That stops the run if EKS wants the group at that version first."),
            remedy,
        ));
    }
}

struct Planner<'a> {
    inputs: Inputs<'a>,
    group: &'a Nodegroup,
    /// For each version at which `versionsFrom` has releases of the group's type.
    proven: BTreeMap<Minor, Vec<StockImage>>,
}

impl<'a> Planner<'a> {
    fn new(inputs: Inputs<'a>, group: &'a Nodegroup) -> Self {
        let releases = |version| (version, proven::releases(inputs.available, &group.ami_type, version));
        let mut proven: BTreeMap<_, _> = inputs.route.versions().map(releases).collect();
        proven.retain(|_, images| !images.is_empty() && !inputs.available.unpinnable.contains(&group.name));
        Self { inputs, group, proven }
    }

    fn resource(&self) -> Resource {
        Resource::Nodegroup(self.group.name.clone())
    }

    fn filter(&self) -> ImageFilter<'_> {
        ImageFilter::new(self.inputs, &self.group.ami_type)
    }

    /// An option that is meant for the other kind of group would be ignored in silence.
    fn check_options(&self) -> Option<Finding> {
        let Nodegroup { name, ami_type, .. } = self.group;
        let options = self.inputs.request.nodegroups.named.get(name)?;
        let (is_wrong, remedy) = if ami_type.is_custom() {
            (options.release.is_some(), "Use `image`, not `releaseVersion`.")
        } else {
            (
                options.image.is_some() || options.image_parameter.is_some() || options.template_version.is_some(),
                "Use `releaseVersion`: its image and launch template cannot be set.",
            )
        };
        let message = format!("The AMI type of {} is {ami_type}.", self.resource());
        is_wrong.then(|| Code::InvalidRequest.blocker(format!("request.nodegroups.{name}"), message, remedy))
    }

    fn family(&self) -> Option<Family> {
        self.group.ami_type.channel(self.group.version).map(|channel| channel.family)
    }

    fn is_older(&self, release: Option<&Release>, than: Option<&Release>) -> bool {
        let rank = |release: Option<&Release>| self.family()?.rank(release?);
        rank(release).is_some_and(|ours| Some(ours) < rank(than))
    }

    fn check_pin(&self) -> Option<Finding> {
        let (Nodegroup { name, ami_type, .. }, target) = (self.group, self.inputs.route.target);
        let (pin, family) = (self.inputs.request.pinned_release(name)?, self.family()?);
        let is_comparable = self.group.version == target || family == Family::Bottlerocket;
        let (message, remedy) = if !family.fits(pin, target) {
            let remedy = format!("Its releases look like {}.", family.example_release(target));
            (format!("{pin} is not a release of {ami_type} for Kubernetes {target}."), remedy)
        } else if is_comparable && self.is_older(Some(pin), self.group.release.as_ref()) {
            let message = format!("{} is on {}, and going down to {pin} is not an upgrade.", name, self.group.runs());
            (message, "Name a newer release, or skip the group.".to_owned())
        } else if self.inputs.request.deny_images.has_build(pin.as_str()) {
            (format!("{pin} is both pinned and in `denyImages`."), "Remove it from one of them.".to_owned())
        } else {
            return None;
        };
        Some(Code::InvalidRequest.blocker(format!("request.nodegroups.{name}.releaseVersion"), message, remedy))
    }

    fn walk(&self, draft: &mut Draft) {
        let Inputs { request, route, snapshot, .. } = self.inputs;
        let mut current = self.group.runs();
        // A failed update leaves nodes that the group's own version does not show.
        let mut oldest = snapshot.nodes_of(&self.group.name).map(|node| node.kubelet).fold(current.version, Minor::min);
        for version in route.versions().filter(|version| *version >= self.group.version) {
            let must_move = oldest < version;
            if (!must_move && route.is_departure(version)) || self.inputs.nodes_may_wait(oldest, version) {
                continue;
            }
            let goal = match request.pinned_release(&self.group.name) {
                Some(pin) if version == route.target => {
                    if let Some(doubt) = self.doubt_pin(pin, version) {
                        draft.note(doubt);
                    }
                    let to = GroupRelease { version, release: Some(pin.clone()), ami: None };
                    (must_move || to.release != current.release).then_some((to, OnRefusal::Stop))
                }
                _ if must_move => self.required(&current, version, draft),
                _ => self.optional(version, draft),
            };
            let Some((to, on_refusal)) = goal else {
                // Later versions would only say the same again.
                if self.group.ami_type.has_ended_by(version) {
                    break;
                }
                continue;
            };
            let eviction = request.eviction(&self.group.name);
            oldest = version;
            let from = std::mem::replace(&mut current, to.clone());
            draft.add(
                version,
                Change::Nodegroup(GroupChange { from, on_refusal, eviction, ..GroupChange::new(self.group, to) }),
            );
        }
    }

    /// EKS only judges a release when the group's turn comes, which is after the control plane's.
    fn doubt_pin(&self, pin: &Release, version: Minor) -> Option<Finding> {
        if self.group.ami_type.has_ended_by(version) {
            return Some(self.unavailable(version));
        }
        let is_known = self.published(version).iter().any(|image| image.release.as_ref() == Some(pin));
        let message = format!("SSM does not list the pinned {pin}, so EKS may refuse it for {}.", self.resource());
        (!is_known && self.group.release.as_ref() != Some(pin))
            .then(|| Code::ImageUnavailable.warning(self.resource(), message, "Check its spelling."))
    }

    /// Those to choose from, with the preferred one first.
    fn images(&self, version: Minor) -> &[StockImage] {
        self.proven.get(&version).map_or_else(|| self.published(version), Vec::as_slice)
    }

    fn published(&self, version: Minor) -> &[StockImage] {
        self.inputs.available.images.get(&(self.group.ami_type.clone(), version)).map_or(&[], Vec::as_slice)
    }

    /// The recommended image if it will do, or else the newest one before it that will.
    fn best(&self, version: Minor, will_do: impl Fn(&StockImage) -> bool) -> Option<&StockImage> {
        let (recommended, others) = self.images(version).split_first()?;
        let rank = |image: &&StockImage| self.family()?.rank(image.release.as_ref()?);
        let earlier = others.iter().filter(|image| self.is_older(image.release.as_ref(), recommended.release.as_ref()));
        Some(recommended)
            .filter(|image| will_do(image))
            .or_else(|| earlier.filter(|image| will_do(image)).max_by_key(rank))
    }

    fn goal(&self, image: &StockImage, version: Minor, draft: &mut Draft) -> (GroupRelease, OnRefusal) {
        let recommended = self.images(version).first();
        if recommended != Some(image) {
            self.note_passed_over(version, draft);
        }
        // Left to itself EKS takes the newest release, which is only right if nothing rules that out.
        let is_free = recommended == Some(image)
            && self.inputs.request.deny_images.is_empty()
            && !self.proven.contains_key(&version);
        if image.ami.is_none() && self.proven.contains_key(&version) && self.family() != Some(Family::Windows) {
            let message = format!(
                "SSM does not list the proven release for {version} here, so EKS may refuse it for {}.",
                self.resource()
            );
            draft.note(Code::ImageUnavailable.warning(
                self.resource(),
                message,
                "If it is new, wait until it has reached this region.",
            ));
        }
        let to = GroupRelease { version, release: image.release.clone(), ami: image.ami.clone() };
        (to, if is_free { OnRefusal::LetEksChoose } else { OnRefusal::Stop })
    }

    /// The release for a group that has to move to `version`.
    fn required(&self, current: &GroupRelease, version: Minor, draft: &mut Draft) -> Option<(GroupRelease, OnRefusal)> {
        let request = self.inputs.request;
        let ami_type = &self.group.ami_type;
        let Some(family) = self.family() else {
            return self.left_to_eks(version, format!("this release does not know the AMI type {ami_type}"), draft);
        };
        let image = self.best(version, |image| self.filter().is_usable(image));
        let image = image.or_else(|| self.best(version, |image| self.filter().is_allowed(image)));
        // The group must move, and whatever kept the only image from joining may have been fixed since.
        let is_not_denied = |it: &StockImage| !self.filter().is_denied(it.ami.as_ref(), it.release.as_ref());
        let is_stranded = version == self.inputs.route.from;
        let Some(image) = image.or_else(|| self.best(version, |image| is_stranded && is_not_denied(image))) else {
            draft.note(self.unavailable(version));
            return None;
        };
        let is_comparable = current.version == version || family == Family::Bottlerocket;
        match &image.release {
            Some(release) if !family.fits(release, version) => {
                self.left_to_eks(version, format!("SSM gives {release}, which is no {ami_type} release for it"), draft)
            }
            None if request.deny_images.has_windows_build(version) => {
                let message =
                    format!("EKS chooses the release of {}, and might choose one in `denyImages`.", self.resource());
                draft.note(Code::ImageUnavailable.blocker(self.resource(), message, "Pin its `releaseVersion`."));
                None
            }
            Some(release) if is_comparable && self.is_older(Some(release), current.release.as_ref()) => {
                if self.filter().is_denied(None, current.release.as_ref()) {
                    let message = format!("{} is on a denied release, and every other is older.", self.resource());
                    draft.note(Code::ImageUnavailable.blocker(self.resource(), message, "Wait for a newer one."));
                    return None;
                }
                // Bottlerocket builds each release for every version, so the one in use is there too.
                Some((GroupRelease { version, release: current.release.clone(), ami: None }, OnRefusal::Stop))
            }
            _ => Some(self.goal(image, version, draft)),
        }
    }

    /// A newer release of the version that the group already runs, if there is one.
    fn optional(&self, version: Minor, draft: &mut Draft) -> Option<(GroupRelease, OnRefusal)> {
        let Some(recommended) = self.images(version).first() else {
            let message =
                format!("No image of {} is known for {version}, so a newer one may exist.", self.group.ami_type);
            draft.note(Code::ImageUnavailable.warning(self.resource(), message, "Pin `releaseVersion` to move it."));
            return None;
        };
        let best =
            self.best(version, |image| self.filter().is_usable(image)).filter(|image| self.is_news(image, version));
        if best.is_none() && self.is_news(recommended, version) {
            self.note_passed_over(version, draft);
        }
        best.map(|image| self.goal(image, version, draft))
    }

    fn is_news(&self, image: &StockImage, version: Minor) -> bool {
        let Some(release) = &image.release else { return !self.already_has(image) };
        self.family().is_some_and(|family| family.fits(release, version))
            && self.is_older(self.group.release.as_ref(), Some(release))
    }

    /// Windows publishes no release, so its nodes' AMI decides, or what asking EKS for that AMI last gave.
    fn already_has(&self, image: &StockImage) -> bool {
        let ami = image.ami.as_ref();
        let nodes = || self.inputs.snapshot.nodes_of(&self.group.name);
        let was_asked_for =
            self.inputs.journal.history(self.resource()).filter(|entry| entry.has_succeeded()).any(|entry| {
                matches!(&entry.change, Change::Nodegroup(GroupChange { to, .. })
                if to.ami.as_ref() == ami && to.release == self.group.release)
            });
        // Releases are monthly and named after their day, which is all there is to go by in an empty group.
        let day =
            self.group.release.as_ref().and_then(|it| Date::strptime("%Y.%m.%d", it.as_str().split_once('-')?.1).ok());
        let is_this_months = day.is_some_and(|day| {
            TimeZone::UTC.to_datetime(image.published).date().duration_since(day).as_hours() < 21 * 24
        });
        was_asked_for
            || if nodes().next().is_some() { nodes().all(|node| node.ami.as_ref() == ami) } else { is_this_months }
    }

    fn left_to_eks(&self, version: Minor, why: String, draft: &mut Draft) -> Option<(GroupRelease, OnRefusal)> {
        let message = format!("EKS chooses the release of {} for {version}, because {why}.", self.resource());
        draft.note(Code::ReleaseLeftToEks.warning(
            self.resource(),
            message,
            "Pin `releaseVersion` to choose it yourself.",
        ));
        Some((GroupRelease { version, release: None, ami: None }, OnRefusal::Stop))
    }

    fn note_passed_over(&self, version: Minor, draft: &mut Draft) {
        let Some(recommended) = self.images(version).first() else { return };
        let preferred = if self.proven.contains_key(&version) { "proven" } else { "recommended" };
        let why =
            self.filter().objection(recommended.ami.as_ref(), recommended.release.as_ref(), recommended.published);
        let message =
            format!("The {preferred} {} image for {version} {why}, so it is passed over.", self.group.ami_type);
        draft.note(Code::ImagePassedOver.info(self.resource(), message, NOTHING_TO_DO));
    }

    fn unavailable(&self, version: Minor) -> Finding {
        let ami_type = &self.group.ami_type;
        if ami_type.has_ended_by(version) {
            let message = format!(
                "{} cannot move: AWS publishes no {ami_type} image for Kubernetes {version}. Amazon Linux 2 ends at {LAST_OF_AL2}.",
                self.resource()
            );
            let remedy = sibling::remedy(&self.inputs.request.cluster.name, self.inputs.snapshot, self.group);
            return Code::ImageUnavailable.blocker(self.resource(), message, remedy);
        }
        let (message, remedy) = match self.images(version) {
            [] => (
                format!("AWS publishes no {ami_type} image for Kubernetes {version}."),
                "Lower the target or, if you know of a release, pin it with `releaseVersion`.",
            ),
            _ if self.proven.contains_key(&version) => (
                format!("Every proven {ami_type} image for {version} is denied or has lately failed to join."),
                "Pin another, or prove a newer one on an earlier cluster.",
            ),
            _ => (
                format!("Every {ami_type} image for {version} is denied or has lately failed to join."),
                "Pin one, or wait for a newer one.",
            ),
        };
        Code::ImageUnavailable.blocker(self.resource(), format!("{} cannot move: {message}", self.resource()), remedy)
    }
}
