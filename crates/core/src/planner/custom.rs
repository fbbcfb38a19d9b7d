//! Choosing images for a group that runs a custom AMI.

use std::cmp::Reverse;

use super::{ImageFilter, Inputs, draft::Draft, image_filter::all_ruled_out, prepared::Prepared, sibling};
use crate::{
    base::{Code, Finding, Minor, NOTHING_TO_DO, Severity},
    change::{Change, GroupChange},
    cluster::{CustomImages, GroupRelease, NamedImage, Node, Nodegroup, Resource},
    images::{Ami, BootOption, Candidate, LAST_OF_AL2, Lineage, TemplateVersion},
    request::ImageChoice,
    rollout::canary,
};

pub(super) fn plan(inputs: Inputs<'_>, group: &Nodegroup, images: &CustomImages, draft: &mut Draft) {
    match Prepared::of(inputs, group, images) {
        Ok(prepared) => Planner { inputs, group, images, prepared }.walk(draft),
        Err(mistake) => draft.reject(*mistake),
    }
}

struct Planner<'a> {
    inputs: Inputs<'a>,
    group: &'a Nodegroup,
    images: &'a CustomImages,
    prepared: Option<Prepared<'a>>,
}

impl<'a> Planner<'a> {
    /// The prepared version, from the hop on at which the group gets it.
    fn prepared_at(&self, version: Minor) -> Option<Prepared<'a>> {
        self.prepared.filter(|prepared| version >= prepared.from)
    }

    /// Where the images for `version` come from.
    fn line_at(&self, version: Minor) -> &'a CustomImages {
        self.prepared_at(version).map_or(self.images, |prepared| prepared.line)
    }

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

    fn walk(&self, draft: &mut Draft) {
        let Inputs { request, route, .. } = self.inputs;
        let mut current = GroupRelease { version: self.version_in_use(), ..self.group.runs() };
        let (mut switch, mut has_changed_system) = (self.prepared.and_then(|it| it.switch), false);
        for version in route.versions().filter(|version| *version >= self.version_in_use()) {
            let is_switching = switch.is_some() && self.prepared_at(version).is_some();
            let must_move = current.version < version || is_switching;
            if (!must_move && route.is_departure(version)) || self.inputs.nodes_may_wait(current.version, version) {
                continue;
            }
            // A launch template can be ahead of its instances, as when a roll was cut short or another tool changed it.
            let has_stragglers = version == route.from && self.group.has_stragglers() && !is_switching;
            let images = match (self.candidates(version, must_move, draft), &self.images.current) {
                (Ok(images), _) if !images.is_empty() => images,
                (_, Some(ami)) if has_stragglers && self.may_be_of(ami, version) => vec![ami],
                (Ok(none), _) => none,
                // Naming an image would not help a group that cannot be rolled.
                (Err(finding), _) => return draft.note(self.group.obstacle().unwrap_or(*finding)),
            };
            let Some(first) = images.first() else { continue };
            let change = GroupChange {
                eviction: request.eviction(&self.group.name),
                prepared: switch.take_if(|_| is_switching),
                ..self.change(&current, &images, version)
            };
            let is_other_system = self.images.current.as_ref().is_some_and(|it| it.is_other_system_than(first));
            if change.prepared.is_some() || (is_other_system && !has_changed_system) {
                has_changed_system |= is_other_system;
                self.prepare_for(&change, first, draft);
            }
            current = change.to.clone();
            draft.add(version, Change::Nodegroup(change));
        }
    }

    fn change(&self, from: &GroupRelease, images: &[&Ami], version: Minor) -> GroupChange {
        let ami = images.first().map(|ami| ami.id.clone());
        let to = GroupRelease { version, release: ami.as_ref().map(|id| id.as_str().into()), ami };
        let candidates = images.iter().map(|ami| self.candidate(ami, version)).collect();
        GroupChange { from: from.clone(), candidates, ..GroupChange::new(self.group, to) }
    }

    /// Finds out before the first hop what can be known of a `change` of the operating system or of the user data.
    fn prepare_for(&self, change: &GroupChange, image: &Ami, draft: &mut Draft) {
        let present = self.inputs.route.from;
        let in_use = self
            .images
            .templates
            .iter()
            .find(|it| Some(it.number) == self.group.launch_template.as_ref().map(|it| it.version));
        let template = self.prepared_at(change.to.version).map(|prepared| prepared.version).or(in_use);
        if let Some(TemplateVersion { number, boot_options, .. }) = template
            && image.is_al2023()
            && boot_options.contains(&BootOption::BootstrapScript)
            && !boot_options.contains(&BootOption::NodeConfig)
        {
            let message = format!(
                "{} is Amazon Linux 2023, on which /etc/eks/bootstrap.sh fails, and version {number} of the launch template \
                 of {} calls that in its user data. No node would join.",
                image.id,
                self.resource()
            );
            let remedy = "Make a version whose user data is a NodeConfig, and name it with `launchTemplateVersion`. Or move \
                          the workloads to a new group with `drainInto`.";
            draft.note(Code::UserDataIncompatible.blocker(self.resource(), message, remedy));
        }
        let filter = ImageFilter::new(self.inputs, &self.group.ami_type);
        let is_alike = |ami: &&Ami| ami.is_available && !ami.is_other_system_than(image) && filter.allows(ami);
        let is_named = self.inputs.request.image_choice(&self.group.name, present, self.inputs.route.target).is_some();
        let named = self.images.named.get(&present).and_then(|it| it.ami.as_ref()).filter(|_| is_named);
        let mut images: Vec<_> = self.images.forerunners.iter().filter(is_alike).collect();
        images.sort_by_key(|ami| Reverse(ami.created));
        let images = named.filter(is_alike).map_or_else(|| canary::shortlist(&images), |named| vec![named]);
        if change.to.version > present && !images.is_empty() {
            let prepared = self.prepared_at(change.to.version).and_then(|it| it.switch);
            let from = GroupRelease { version: self.version_in_use(), ..self.group.runs() };
            draft.add(present, Change::Canary(GroupChange { prepared, ..self.change(&from, &images, present) }));
        }
    }

    /// In the order in which they are tried. Empty if the group can stay as it is.
    fn candidates(&self, version: Minor, must_move: bool, draft: &mut Draft) -> Result<Vec<&'a Ami>, Box<Finding>> {
        let Inputs { request, route, .. } = self.inputs;
        let choice = request.image_choice(&self.group.name, version, route.target);
        let (line, own) = (self.line_at(version), self.prepared_at(version).filter(|it| it.made_for == version));
        let offered = match (&choice, own) {
            (Some(_), _) => vec![self.confirm(line.named.get(&version), version)?],
            (None, Some(prepared)) => vec![prepared.image],
            (None, None) => line.line(version),
        };
        let is_chosen = choice.is_some() || own.is_some();
        let current = self.images.current.as_ref();
        let is_news = |ami: &&Ami| {
            must_move || current.is_none_or(|it| it.id != ami.id && (is_chosen || it.created < ami.created))
        };
        let offered: Vec<_> = offered.into_iter().filter(is_news).collect();

        let filter = ImageFilter::new(self.inputs, &self.group.ami_type);
        let is_pinned = matches!((&choice, own), (Some(ImageChoice::Image(_)), _) | (None, Some(_)));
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
            return Err(self.unavailable(version, &offered).into());
        }
        if !is_chosen && line.lineage().is_none() {
            draft.note(Finding { severity: Severity::Warning, ..self.unavailable(version, &[]) });
        }
        Ok(canary::shortlist(&usable))
    }

    fn may_be_of(&self, ami: &Ami, version: Minor) -> bool {
        ImageFilter::new(self.inputs, &self.group.ami_type).allows(ami)
            && Lineage::of(&ami.name).is_none_or(|it| it.version == version)
    }

    /// The image that the request names, if EC2 confirms that it will do.
    fn confirm<'n>(&self, named: Option<&'n NamedImage>, version: Minor) -> Result<&'n Ami, Box<Finding>> {
        let (account, current) =
            (&self.inputs.request.cluster.location.account, self.line_at(version).current.as_ref());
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

    fn unavailable(&self, version: Minor, offered: &[&Ami]) -> Finding {
        let line = self.line_at(version);
        if offered.is_empty() && version > LAST_OF_AL2 && line.current.as_ref().is_some_and(Ami::is_al2) {
            let message = format!(
                "No {version} image is known for {}: Amazon Linux 2 ends at {LAST_OF_AL2}, and the operating system never changes unasked. To change it in place, name a version with a new image and user data as `launchTemplateVersion`.",
                self.resource()
            );
            let remedy = sibling::remedy(&self.inputs.request.cluster.name, self.inputs.snapshot, self.group);
            return Code::ImageUnavailable.blocker(self.resource(), message, remedy);
        }
        let why = match (line.lineage(), &line.current) {
            _ if !offered.is_empty() => all_ruled_out(offered.iter().all(|ami| line.is_proven(ami, version))),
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
