//! What each kind of change asks of a template.

use super::{
    Author, Obstacle, StackChain, StackUpdate, TemplateOverride,
    edit::Place,
    evaluate::Template,
    overrides::{Wanted, ssm_path},
    revise,
    revise::Switches,
    trace::Origin,
};
use crate::{
    base::{LogicalId, text::listed},
    change::{Change, Eviction, GroupChange, OnRefusal, ResolveConflicts, VersionFallback},
    images::{Candidate, Family},
};

/// Each is an update of its own, because EKS takes no other change together with a version.
#[derive(Clone, Copy, Debug)]
pub enum Task<'a> {
    /// Makes a group's `ForceUpdateEnabled` say what the request says, for the length of the run.
    Evict(Eviction),
    /// Takes OVERWRITE out of an add-on's template before it moves, since a failed update would roll back with it.
    Protect(ResolveConflicts),
    /// Takes a self-managed group's `UpdatePolicy` out before its image changes, since a failed update would roll back with it.
    SetPolicyAside,
    /// Moves a cluster, an add-on or a group with a stock image.
    Move(&'a Change),
    /// Puts an image in a launch template.
    SetImage {
        candidate: &'a Candidate,
        /// The group, if it is in the same stack. It may follow by itself.
        group: Option<&'a LogicalId>,
        /// Whether the launch template has a version with the image already.
        is_made: bool,
    },
    /// Points a group at a version of its launch template.
    UseTemplate(u64),
    /// Puts every `ForceUpdateEnabled`, `ResolveConflicts` and `UpdatePolicy` back.
    Tidy,
}

impl StackChain {
    /// The update that does `task` for `resource`. `None` if the template already says so.
    pub fn update(
        &self,
        resource: &LogicalId,
        task: Task<'_>,
        overrides: &[TemplateOverride],
    ) -> Result<Option<StackUpdate>, Obstacle> {
        let template = Template::of(&self.stack)?;
        let place = |path| Place::new(resource, path);
        let text = |value: &dyn ToString| Wanted::Text(value.to_string());
        let settings = match task {
            Task::Evict(eviction) => {
                vec![(place(&["ForceUpdateEnabled"]), Wanted::Switch(eviction == Eviction::Forced))]
            }
            Task::Move(Change::ControlPlane { to, .. }) => vec![(place(&["Version"]), text(to))],
            Task::Protect(mode) => {
                let overwrites =
                    Wanted::Mode(ResolveConflicts::Overwrite).is(&template.at(&place(&["ResolveConflicts"])));
                if overwrites { Vec::from_iter(self.mode_setting(resource, mode)) } else { Vec::new() }
            }
            Task::Move(Change::Addon(change)) => {
                let version = (place(&["AddonVersion"]), text(&change.to));
                // The mode alone would be an update that moves nothing.
                if version.1.is(&template.at(&version.0)) {
                    return Ok(None);
                }
                std::iter::once(version).chain(self.mode_setting(resource, change.resolve_conflicts)).collect()
            }
            Task::Move(Change::Nodegroup(change)) => group_settings(&template, resource, change),
            Task::SetImage { candidate: Candidate { image, parameter }, is_made, .. } => {
                let place = place(&["LaunchTemplateData", "ImageId"]);
                // The same dynamic reference again would be no change to CloudFormation, whatever it names now.
                let is_stale = !is_made && ssm_path(&template.at(&place)) == parameter.as_deref();
                vec![(place, Wanted::Image(image.to_string(), if is_stale { None } else { parameter.clone() }))]
            }
            Task::UseTemplate(number) => vec![(template_version(&template, resource), text(&number))],
            Task::SetPolicyAside => self.policy_settings(&template, resource)?,
            Task::Move(Change::Workload(_) | Change::Pool(_) | Change::Move(_) | Change::Canary(_)) | Task::Tidy => {
                Vec::new()
            }
        };
        let switches = if matches!(task, Task::Tidy) { Switches::TakeBack } else { Switches::Keep };
        let mut update = revise::update(self, settings, overrides, switches)?;
        if let (Task::SetImage { group, .. }, Some(update)) = (task, &mut update) {
            let (ours, others): (Vec<_>, Vec<_>) =
                followers(&template, resource).into_iter().partition(|it| Some(it) == group);
            if !others.is_empty() {
                return Err(Obstacle::Entangled(format!(
                    "a new version of {resource} would also roll {}",
                    listed(others)
                )));
            }
            update.expectation.allow(&self.stack.id, &ours.iter().map(|it| template_version(&template, it)).collect());
        }
        Ok(update)
    }

    /// Whether `group` takes each new version of `launch_template` by itself.
    pub fn follows(&self, group: &LogicalId, launch_template: &LogicalId) -> Result<bool, Obstacle> {
        Ok(followers(&Template::of(&self.stack)?, launch_template).contains(group))
    }

    /// A nested stack's template cannot be edited, so its mode is checked while planning instead.
    fn mode_setting(&self, addon: &LogicalId, mode: ResolveConflicts) -> Option<(Place, Wanted)> {
        self.ancestors.is_empty().then(|| (Place::new(addon, &["ResolveConflicts"]), Wanted::Mode(mode)))
    }

    /// The `ResolveConflicts` that EKS will get for a nested stack's add-on, if that is not `wanted`.
    pub(crate) fn imposed_mode(&self, addon: &LogicalId, wanted: ResolveConflicts) -> Result<Option<String>, Obstacle> {
        let written = Template::of(&self.stack)?.at(&Place::new(addon, &["ResolveConflicts"]));
        let is_imposed = !self.ancestors.is_empty() && !Wanted::Mode(wanted).is(&written);
        Ok(is_imposed
            .then(|| if written.is_null() { "NONE" } else { written.as_str().unwrap_or("a computed mode") }.to_owned()))
    }

    /// Whether it is in a nested stack that gives it no version, nor takes a parameter for one.
    pub(crate) fn has_no_version(&self, resource: &LogicalId) -> bool {
        let is_unset =
            |template: &Template<'_>, key| matches!(template.origin(&Place::new(resource, &[key])), Origin::Unset);
        !self.ancestors.is_empty()
            && Template::of(&self.stack).is_ok_and(|template| {
                template.follow(&["Resources", resource.as_str()]).is_some()
                    && ["Version", "ReleaseVersion", "AddonVersion"].into_iter().all(|key| is_unset(&template, key))
            })
    }

    /// Whether it is a nested stack that leaves the group's release to EKS. Its template cannot be edited to name one.
    pub(crate) fn cannot_name_a_release(&self, group: &LogicalId) -> bool {
        let release = Place::new(group, &["ReleaseVersion"]);
        !self.ancestors.is_empty() && Template::of(&self.stack).is_ok_and(|template| template.at(&release).is_null())
    }
}

/// Where a node group or an Auto Scaling group names its launch template's version.
pub(super) fn template_version(template: &Template<'_>, group: &LogicalId) -> Place {
    if template.at(&Place::new(group, &["MixedInstancesPolicy"])).is_null() {
        Place::new(group, &["LaunchTemplate", "Version"])
    } else {
        Place::new(group, &["MixedInstancesPolicy", "LaunchTemplate", "LaunchTemplateSpecification", "Version"])
    }
}

pub(super) fn followers(template: &Template<'_>, launch_template: &LogicalId) -> Vec<LogicalId> {
    let uses = template.uses(&format!("{launch_template}.LatestVersionNumber"));
    uses.iter().filter_map(|keys| keys.get(1)).map(|&resource| resource.into()).collect()
}

/// Version and ReleaseVersion must end consistent: EKS refuses a release of another version.
fn group_settings(template: &Template<'_>, group: &LogicalId, change: &GroupChange) -> Vec<(Place, Wanted)> {
    let (version, release) = (Place::new(group, &["Version"]), Place::new(group, &["ReleaseVersion"]));
    let target = change.to.version.to_string();
    let names_release = !template.at(&release).is_null();
    if change.fallback == Some(VersionFallback::OneAtATime) {
        return vec![if names_release { (release, Wanted::Dropped) } else { (version, Wanted::Text(target)) }];
    }
    // An Amazon Linux release implies its version. eksctl later changes the release alone, which a Version would contradict.
    let family = change.ami_type.channel(change.to.version).map(|channel| channel.family);
    if let (Some(Family::AmazonLinux), Some(wanted), None) = (family, &change.to.release, change.fallback)
        && template.at(&version).is_null()
        && (names_release || template.stack.author == Author::Eksctl)
    {
        return vec![(release, Wanted::Text(wanted.to_string()))];
    }
    // A template that leaves the release to EKS goes on doing so, where EKS's choice is the one planned.
    let is_left_to_eks = !names_release
        && change.on_refusal == OnRefusal::LetEksChoose
        && change.from.version != change.to.version
        && template.at(&version) != target;
    let wanted = match &change.to.release {
        Some(release) if !is_left_to_eks => Wanted::Text(release.to_string()),
        _ => Wanted::Nothing,
    };
    vec![(release, wanted), (version, Wanted::Text(target))]
}
