//! From a proven image to a group that launches it. The launch template and the group may each belong to a stack.

use crate::{
    base::Finding,
    change::GroupChange,
    cloudformation::{Obstacle, Owner, Task},
    cluster::{Resource, VersionSelector},
    images::{Ami, Candidate, TemplateVersion, version_with},
    state::{Part, Plan},
};

pub struct ImageSwitch<'a> {
    /// In order. Each is skipped if its template already says so, and the first that is not ends the step.
    pub stack_tasks: Vec<(&'a Owner, Task<'a>)>,
    pub then: SwitchStep<'a>,
}

#[derive(Debug, PartialEq, Eq)]
pub enum SwitchStep<'a> {
    /// Make a launch template version with the image.
    AddVersion,
    /// Point the group at this version, through its stack if it has one.
    UseVersion(u64, Option<&'a Owner>),
    Refuse(Finding),
}

/// The version that is `base` with `image` in it, if there is one that the group can be pointed at.
pub fn made_version(versions: &[TemplateVersion], base: u64, selector: VersionSelector, image: &Ami) -> Option<u64> {
    let number = version_with(versions, base, image)?.number;
    // An earlier version is of no use to a group that launches the latest.
    (selector != VersionSelector::Latest || versions.iter().all(|it| it.number <= number)).then_some(number)
}

pub fn next<'a>(
    plan: &'a Plan,
    change: &GroupChange,
    candidate: &'a Candidate,
    in_use: u64,
    made: Option<u64>,
) -> ImageSwitch<'a> {
    let resource = Resource::Nodegroup(change.name.clone());
    let [own, template] = [Part::Itself, Part::LaunchTemplate].map(|part| plan.stack_of(&resource, part));
    let mut stack_tasks = Vec::new();
    if let Some(own) = own {
        stack_tasks.push((
            own,
            if change.strategy.is_managed() { Task::Evict(change.eviction) } else { Task::SetPolicyAside },
        ));
    }
    if let Some(template) = template {
        let group = own.filter(|own| own.id == template.id).map(|own| &own.logical_id);
        stack_tasks.push((template, Task::SetImage { candidate, group, is_made: made.is_some() }));
    }
    let then = match (made, template) {
        (Some(number), _) => SwitchStep::UseVersion(number, own),
        (None, Some(template)) => {
            let why = format!("the version that it made differs from version {in_use}, in use, in more than the image");
            SwitchStep::Refuse(Obstacle::Entangled(why).finding(resource, &template.stack))
        }
        (None, None) => SwitchStep::AddVersion,
    };
    ImageSwitch { stack_tasks, then }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::{cloudformation::Author, fixtures, state::Ownership};

    /// The stack tasks and the step after them, for a group whose `owned` parts are in one stack.
    fn switch(owned: &[Part], made: Option<u64>) -> (Vec<&'static str>, String) {
        let (group, mut plan) = (fixtures::group("a", "CUSTOM", 34, 2), fixtures::empty_plan());
        for part in owned {
            let owner = Owner {
                stack: "s".into(),
                id: "s".into(),
                root: "s".into(),
                logical_id: "It".into(),
                author: Author::Other,
            };
            plan.owners.push(Ownership::new(
                Resource::Nodegroup("a".into()),
                *part,
                owner,
                &fixtures::request(json!({})),
            ));
        }
        let candidate = Candidate { image: "ami-1".into(), parameter: None };
        let ImageSwitch { stack_tasks, then } =
            next(&plan, &GroupChange::new(&group, group.runs()), &candidate, 1, made);
        let task = |(_, task): &(_, Task<'_>)| match task {
            Task::Evict(_) => "force",
            Task::SetImage { group: Some(_), .. } => "image and group",
            _ => "image",
        };
        let then = match then {
            SwitchStep::AddVersion => "add".to_owned(),
            SwitchStep::UseVersion(number, owner) => {
                format!("use {number}{}", if owner.is_some() { " in stack" } else { "" })
            }
            SwitchStep::Refuse(finding) => finding.code.to_string(),
        };
        (stack_tasks.iter().map(task).collect(), then)
    }

    #[test]
    fn each_part_changes_through_the_stack_that_owns_it() {
        assert_eq!(switch(&[], None), (vec![], "add".into()));
        assert_eq!(switch(&[], Some(2)), (vec![], "use 2".into()));
        assert_eq!(switch(&[Part::Itself], Some(2)), (vec!["force"], "use 2 in stack".into()));
        assert_eq!(switch(&[Part::Itself, Part::LaunchTemplate], Some(2)).0, ["force", "image and group"]);
    }

    #[test]
    fn a_stacks_launch_template_gets_no_version_behind_its_back() {
        assert_eq!(switch(&[Part::LaunchTemplate], None), (vec!["image"], "stack-unchangeable".into()));
    }
}
