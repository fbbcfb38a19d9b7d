//! Choosing images for a group that runs a custom AMI.

use super::{ImageFilter, Inputs, draft::Draft};
use crate::{
    base::{Code, Finding, Minor, NOTHING_TO_DO, Severity},
    change::{Change, GroupChange},
    cluster::{CustomImages, GroupRelease, NamedImage, Node, Nodegroup, Resource},
    images::{Ami, Candidate, Lineage},
    request::ImageChoice,
    rollout::canary,
};

pub(super) struct Planner<'a> {
    pub(super) inputs: Inputs<'a>,
    pub(super) group: &'a Nodegroup,
    pub(super) images: &'a CustomImages,
}

impl Planner<'_> {
    fn resource(&self) -> Resource {
        Resource::Nodegroup(self.group.name.clone())
    }

    /// EKS does not look inside a custom image, so the group's own `version` is the last thing to go by.
    fn version_in_use(&self) -> Minor {
        let (nodes, current) = (|| self.inputs.snapshot.nodes_of(&self.group.name), self.images.current.as_ref());
        let nominal = current.and_then(|ami| Lineage::of(&ami.name)).map_or(self.group.version, |it| it.version);
        let oldest = nodes().map(|node| node.kubelet).min().unwrap_or(nominal);
        // A failed update can leave every node ahead of the image that the next one would get.
        let runs_another = |node: &Node| node.ami.as_ref().zip(current).is_some_and(|(id, ami)| *id != ami.id);
        if nodes().all(runs_another) { oldest.min(nominal) } else { oldest }
    }

    pub(super) fn walk(&self, draft: &mut Draft) {
        let Inputs { request, route, .. } = self.inputs;
        let mut current = GroupRelease { version: self.version_in_use(), ..self.group.runs() };
        for version in route.versions().filter(|version| *version >= self.version_in_use()) {
            let must_move = current.version < version;
            if (!must_move && route.is_departure(version)) || self.inputs.nodes_may_wait(current.version, version) {
                continue;
            }
            // A launch template can be ahead of its instances, as when a roll was cut short or another tool changed it.
            let has_stragglers = version == route.from && self.group.has_stragglers();
            let candidates = match (self.candidates(version, must_move, draft), &self.images.current) {
                (Ok(candidates), _) if !candidates.is_empty() => candidates,
                (_, Some(ami)) if has_stragglers && self.may_be_of(ami, version) => vec![self.candidate(ami, version)],
                (Ok(none), _) => none,
                // Naming an image would not help a group that cannot be rolled.
                (Err(finding), _) => return draft.note(self.group.obstacle().unwrap_or(*finding)),
            };
            let Some(Candidate { image, .. }) = candidates.first() else { continue };
            let to = GroupRelease { version, release: Some(image.as_str().into()), ami: Some(image.clone()) };
            let (from, eviction) = (std::mem::replace(&mut current, to.clone()), request.eviction(&self.group.name));
            draft.add(
                version,
                Change::Nodegroup(GroupChange { from, eviction, candidates, ..GroupChange::new(self.group, to) }),
            );
        }
    }

    /// In the order in which they are tried. Empty if the group can stay as it is.
    fn candidates(&self, version: Minor, must_move: bool, draft: &mut Draft) -> Result<Vec<Candidate>, Box<Finding>> {
        let Inputs { request, route, .. } = self.inputs;
        let choice = request.image_choice(&self.group.name, version, route.target);
        let offered = match (&choice, self.images.named.get(&version)) {
            (Some(_), named) => vec![self.confirm(named, version)?],
            (None, _) => self.images.line(version),
        };
        let current = self.images.current.as_ref();
        let is_news = |ami: &&Ami| {
            must_move || current.is_none_or(|it| it.id != ami.id && (choice.is_some() || it.created < ami.created))
        };
        let offered: Vec<_> = offered.into_iter().filter(is_news).collect();

        let filter = ImageFilter::new(self.inputs, &self.group.ami_type);
        let is_pinned = matches!(choice, Some(ImageChoice::Image(_)));
        let allowed = || {
            offered
                .iter()
                .copied()
                .filter(|it| !filter.denies_custom(it) && (is_pinned || !filter.has_failed(Some(&it.id), None)))
        };
        let mut usable: Vec<_> = allowed().filter(|ami| is_pinned || !filter.is_young(ami.created)).collect();
        if usable.is_empty() && must_move {
            usable.extend(allowed());
        }
        if let Some(newest) = offered.first().filter(|newest| usable.first() != Some(newest)) {
            let why = filter.objection_to_custom(newest);
            let message = format!("{} {why}, so it is passed over.", newest.id);
            draft.note(Code::ImagePassedOver.info(self.resource(), message, NOTHING_TO_DO));
        }
        if usable.is_empty() && must_move {
            return Err(self.unavailable(version, !offered.is_empty()).into());
        }
        if choice.is_none() && self.images.lineage().is_none() {
            draft.note(Finding { severity: Severity::Warning, ..self.unavailable(version, false) });
        }
        Ok(canary::shortlist(&usable).into_iter().map(|ami| self.candidate(ami, version)).collect())
    }

    fn may_be_of(&self, ami: &Ami, version: Minor) -> bool {
        ImageFilter::new(self.inputs, &self.group.ami_type).allows(ami)
            && Lineage::of(&ami.name).is_none_or(|it| it.version == version)
    }

    /// The image that the request names, if EC2 confirms that it will do.
    fn confirm<'n>(&self, named: Option<&'n NamedImage>, version: Minor) -> Result<&'n Ami, Box<Finding>> {
        let (account, current) = (&self.inputs.request.cluster.location.account, self.images.current.as_ref());
        let trouble = match named {
            Some(NamedImage { ami: Some(ami), .. }) => match Lineage::of(&ami.name).map(|it| it.version) {
                _ if !ami.is_available => format!("{} is not available", ami.id),
                _ if ami.owner != *account && current.is_none_or(|it| it.owner != ami.owner) => {
                    format!(
                        "{} belongs to {}, which is neither this account nor the current image's owner",
                        ami.id, ami.owner
                    )
                }
                _ if current.is_some_and(|it| it.architecture != ami.architecture) => {
                    format!("{} is for {}", ami.id, ami.architecture)
                }
                Some(other) if other != version => format!("{} is for Kubernetes {other}", ami.id),
                _ => return Ok(ami),
            },
            Some(NamedImage { id: Some(id), .. }) => format!("EC2 has no image {id} that this account can see"),
            Some(NamedImage { parameter: Some(name), .. }) => {
                format!("the SSM parameter {name} does not exist, or holds no AMI id")
            }
            _ => "it could not be looked up".to_owned(),
        };
        let message = format!("The image named for {} at {version} will not do: {trouble}.", self.resource());
        Err(Code::ImageUnavailable.blocker(self.resource(), message, "Fix `image` or `imageParameter`.").into())
    }

    fn candidate(&self, ami: &Ami, version: Minor) -> Candidate {
        let named = self.images.named.get(&version).filter(|named| named.id.as_ref() == Some(&ami.id));
        let parameter =
            named.and_then(|named| named.parameter.clone()).or_else(|| Lineage::of(&ami.name)?.own_parameter());
        Candidate { image: ami.id.clone(), parameter }
    }

    fn unavailable(&self, version: Minor, some_exist: bool) -> Finding {
        let why = match (self.images.lineage(), &self.images.current) {
            _ if some_exist => "each one is denied or has lately failed to join".to_owned(),
            (Some(lineage), _) => {
                format!("none is named {}, and the OS release never changes unasked", lineage.pattern(version))
            }
            (None, Some(current)) => format!("its image, {}, is not from a known publisher", current.name),
            (None, None) if self.group.launch_template.is_none() => "it has no launch template".to_owned(),
            (None, None) => "EC2 no longer shows its current image".to_owned(),
        };
        let remedy =
            "Name one for the last hop with `image`, or for every hop with an `imageParameter` that holds {version}.";
        Code::ImageUnavailable.blocker(
            self.resource(),
            format!("No {version} image is known for {}: {why}.", self.resource()),
            remedy,
        )
    }
}
