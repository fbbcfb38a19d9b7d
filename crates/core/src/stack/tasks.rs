//! What each kind of change asks of a template.

use super::{
    Loan, Nest, Obstacle, StackUpdate,
    edit::Place,
    evaluate::{Origin, Template},
    loan::Wanted,
    revise::{self, Switches},
};
use crate::{
    change::{Change, Eviction, GroupChange, OnRefusal},
    custom::Candidate,
    names::LogicalId,
    text::listed,
};

/// Each is an update of its own, because EKS takes no other change together with a version.
#[derive(Clone, Copy, Debug)]
pub enum Task<'a> {
    /// Makes a group's `ForceUpdateEnabled` say what the request says, for the length of the run.
    Evict(Eviction),
    /// Moves a cluster, an add-on or a group with a stock image.
    Move(&'a Change),
    /// Puts an image in a launch template. The group, if it is in the same stack, may follow by itself.
    SetImage(&'a Candidate, Option<&'a LogicalId>),
    /// Points a group at a version of its launch template.
    UseTemplate(u64),
    /// Puts every `ForceUpdateEnabled` back.
    Tidy,
}

impl Nest {
    /// The update that does `task` for `resource`. `None` if the template already says so.
    pub fn update(
        &self,
        resource: &LogicalId,
        task: Task<'_>,
        loans: &[Loan],
    ) -> Result<Option<StackUpdate>, Obstacle> {
        let template = Template::of(&self.stack)?;
        let place = |path| Place::new(resource, path);
        let text = |value: &dyn ToString| Wanted::Text(value.to_string());
        let settings = match task {
            Task::Evict(eviction) => {
                vec![(place(&["ForceUpdateEnabled"]), Wanted::Switch(eviction == Eviction::Forced))]
            }
            Task::Move(Change::ControlPlane { to, .. }) => vec![(place(&["Version"]), text(to))],
            Task::Move(Change::Addon(change)) => vec![(place(&["AddonVersion"]), text(&change.to))],
            Task::Move(Change::Nodegroup(change)) => group_settings(&template, resource, change),
            Task::SetImage(Candidate { image, parameter }, _) => {
                vec![(place(&["LaunchTemplateData", "ImageId"]), Wanted::Image(image.to_string(), parameter.clone()))]
            }
            Task::UseTemplate(number) => vec![(template_version(&template, resource), text(&number))],
            Task::Move(Change::Workload(_) | Change::Pool(_)) | Task::Tidy => Vec::new(),
        };
        let switches = if matches!(task, Task::Tidy) { Switches::TakeBack } else { Switches::Keep };
        let mut update = revise::update(self, settings, loans, switches)?;
        if let (Task::SetImage(_, group), Some(update)) = (task, &mut update) {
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

    /// Where the resource's versions are written, as its owner would look for them.
    pub(crate) fn sources(&self, resource: &LogicalId, paths: &[&[&str]]) -> Result<Vec<Option<String>>, Obstacle> {
        let template = Template::of(&self.stack)?;
        let source = |place: Place| match template.origin(&place) {
            Origin::Unset => None,
            Origin::Parameter(name) if self.ancestors.is_empty() => Some(format!("the parameter {name}")),
            Origin::Parameter(name) => Some(format!("what {} passes down as {name}", self.root().name)),
            _ => Some(place.to_string()),
        };
        Ok(paths.iter().map(|path| source(Place::new(resource, path))).collect())
    }
}

/// Where a node group or an Auto Scaling group names its launch template's version.
pub(super) fn template_version(template: &Template<'_>, group: &LogicalId) -> Place {
    match template.node(&Place::new(group, &["MixedInstancesPolicy"])) {
        Some(_) => {
            Place::new(group, &["MixedInstancesPolicy", "LaunchTemplate", "LaunchTemplateSpecification", "Version"])
        }
        None => Place::new(group, &["LaunchTemplate", "Version"]),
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
    // A template that leaves the release to EKS goes on doing so, where EKS's choice is the one planned.
    let is_left_to_eks = template.at(&release).is_null()
        && change.on_refusal == OnRefusal::LetEksChoose
        && change.from.version != change.to.version
        && template.at(&version) != target;
    let wanted = change.to.release.as_ref().filter(|_| !is_left_to_eks).map(|it| Wanted::Text(it.to_string()));
    vec![(release, wanted.unwrap_or(Wanted::Nothing)), (version, Wanted::Text(target))]
}
