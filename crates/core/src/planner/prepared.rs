//! The launch template version that a request names as `launchTemplateVersion`, and the hop at which a group gets it.

use super::Inputs;
use crate::{
    base::{Code, Finding, Minor, text::listed},
    change::PreparedVersion,
    cluster::{CustomImages, Nodegroup, Resource},
    images::{Ami, Lineage, TemplateVersion},
};

#[derive(Clone, Copy)]
pub(super) struct Prepared<'a> {
    pub(super) version: &'a TemplateVersion,
    pub(super) image: &'a Ami,
    /// Its image's line, which later hops follow.
    pub(super) line: &'a CustomImages,
    /// The Kubernetes version that its own image is for.
    pub(super) made_for: Minor,
    /// The first at which the group may get it.
    pub(super) from: Minor,
    /// `None` if the group has its settings already.
    pub(super) switch: Option<PreparedVersion>,
}

impl<'a> Prepared<'a> {
    /// `None` if the request names none.
    pub(super) fn of(
        Inputs { request, route, .. }: Inputs<'_>,
        group: &Nodegroup,
        images: &'a CustomImages,
    ) -> Result<Option<Self>, Box<Finding>> {
        let Some(number) = request.template_version(&group.name) else { return Ok(None) };
        let (resource, key) = (
            Resource::Nodegroup(group.name.clone()),
            format!("request.nodegroups.{}.launchTemplateVersion", group.name),
        );
        let mistake = |message: String, remedy: String| Box::new(Code::InvalidRequest.blocker(&key, message, remedy));
        let Some(version) = images.templates.iter().find(|it| it.number == number) else {
            let mut numbers: Vec<_> = images.templates.iter().map(|it| it.number).collect();
            numbers.sort_unstable_by(|one, other| other.cmp(one));
            return Err(mistake(
                format!("The launch template of {resource} has no version {number}."),
                format!("Make it first. It has: {}.", listed(numbers)),
            ));
        };
        let found = images.prepared.as_deref().and_then(|line| Some((line, line.current.as_ref()?)));
        let Some((line, image)) = found.filter(|(_, image)| image.is_available) else {
            let message = format!(
                "Version {number} of the launch template of {resource} has no image that EC2 shows as available."
            );
            return Err(mistake(message, "Make a version whose ImageId is an AMI's id.".to_owned()));
        };
        // As with `image`, one whose name does not say is taken to be for the last hop.
        let made_for = Lineage::of(&image.name).map_or(route.target, |lineage| lineage.version);
        if made_for > route.target {
            let message = format!("Version {number} of the launch template of {resource} has an image for {made_for}.");
            return Err(mistake(
                message,
                format!("Make one with an image for {} or an earlier version.", route.target),
            ));
        }
        let is_named_for = |version: &Minor| request.image_choice(&group.name, *version, route.target).is_some();
        // Images that the request names are the ones for the new settings. Nodes that are up to date stay until the first hop.
        let first_named = route.versions().filter(|it| !route.is_departure(*it)).find(is_named_for);
        let from = first_named.map_or(made_for, |named| named.min(made_for)).max(route.from);
        let switch = replaced(group, &images.templates, version).map(|replaces| PreparedVersion { number, replaces });
        Ok(Some(Self { version, image, line, made_for, from, switch }))
    }
}

/// The version with other settings than `wanted` that the group, or one of its instances, still has.
pub(super) fn replaced(group: &Nodegroup, versions: &[TemplateVersion], wanted: &TemplateVersion) -> Option<u64> {
    let members = group.self_managed.iter().flat_map(|it| &it.group.members).filter(|member| !member.is_leaving());
    let mut used = group.launch_template.iter().chain(members.filter_map(|member| member.template.as_ref()));
    used.find(|used| versions.iter().all(|it| it.number != used.version || it.settings != wanted.settings))
        .map(|it| it.version)
}
