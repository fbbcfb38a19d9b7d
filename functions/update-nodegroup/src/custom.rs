//! A group with a custom AMI: prove the image, put it in a launch template version, point the group at that.
//!
//! The launch template and the group may each belong to a stack, to the same one, or to none.

use stepup_core::{
    base::{Class, Result},
    change::{Change, GroupChange, Manager},
    cloudformation::{Obstacle, Task},
    cluster::VersionSelector,
    execute::tracking,
    images::{Candidate, TemplateRef, version_with},
    state::{Entry, Part, Progress},
};
use stepup_ec2::Ec2;
use stepup_step::{Found, Operator, Work};

use crate::canary::Canary;

pub(crate) async fn advance(
    work: &mut Work,
    operator: &Operator,
    entry: &mut Entry,
    change: &GroupChange,
) -> Result<()> {
    let ec2 = &Ec2::new(&operator.account);
    if entry.progress == Progress::Trying {
        return Canary { work, operator, ec2, change }.look(entry).await;
    }
    Canary { work, operator, ec2, change }.retire(entry).await?;
    let Some(Found::Nodegroup(live, _)) = work.look(operator, entry).await? else { return Ok(()) };
    let Some(candidate) = entry.canary_test.as_ref().and_then(|canary_test| canary_test.passed.clone()) else {
        let missing =
            || Class::Unexpected.error(format!("EKS gives no image or no Auto Scaling group for {}", change.name));
        let (current, scaling_group) = live.release.zip(live.auto_scaling_group).ok_or_else(missing)?;
        return Canary { work, operator, ec2, change }.launch(entry, &scaling_group, &current.as_str().into()).await;
    };
    let in_use = live
        .launch_template
        .ok_or_else(|| Class::Unexpected.error("a group with a custom AMI has no launch template"))?;
    Roll { work, operator, ec2, change, selector: VersionSelector::Number(in_use.version), in_use }
        .advance(entry, &candidate)
        .await
}

/// From a proven image to a group that launches it.
pub(crate) struct Roll<'a> {
    pub(crate) work: &'a mut Work,
    pub(crate) operator: &'a Operator,
    pub(crate) ec2: &'a Ec2,
    pub(crate) change: &'a GroupChange,
    pub(crate) in_use: TemplateRef,
    pub(crate) selector: VersionSelector,
}

impl Roll<'_> {
    pub(crate) async fn advance(self, entry: &mut Entry, candidate: &Candidate) -> Result<()> {
        let Self { work, operator, ec2, change, in_use, selector } = self;
        let resource = entry.change.resource();
        let [own, template] =
            [Part::Itself, Part::LaunchTemplate].map(|part| work.plan.stack_of(&resource, part).cloned());
        let neighbour =
            own.as_ref().filter(|own| template.as_ref().is_some_and(|it| it.id == own.id)).map(|it| &it.logical_id);
        let switched = own.as_ref().filter(|_| change.manager == Manager::Eks);
        let image = ec2.required_image(&candidate.image).await?;
        let versions = ec2.template_versions(&in_use.id).await?;
        // An earlier version is of no use to a group that launches the latest.
        let made = version_with(&versions, in_use.version, &image)
            .filter(|it| selector != VersionSelector::Latest || it.number >= in_use.version);
        let candidate = &if template.is_some() { as_named_now(operator, candidate).await? } else { candidate.clone() };
        let set_image = Task::SetImage { candidate, group: neighbour, is_made: made.is_some() };
        for (owner, task) in [(switched, Task::Evict(change.eviction)), (template.as_ref(), set_image)] {
            if let Some(owner) = owner
                && work.through_stack(operator, entry, owner, task).await?.is_break()
            {
                return Ok(());
            }
        }

        let number = match (made, &template) {
            (Some(version), _) => version.number,
            (None, Some(owner)) => {
                let why = format!(
                    "the version that it made differs from version {}, in use, in more than the image",
                    in_use.version
                );
                work.abandon(entry, Obstacle::Entangled(why).finding(resource, &owner.stack));
                return Ok(());
            }
            (None, None) => {
                work.declare(entry).await?;
                let number = ec2.add_template_version(&in_use, &image, &entry.token()).await?;
                work.run.say(format!("Made version {number} of {}, with {}.", in_use.id, candidate.image));
                entry.next_attempt(Progress::Planned, work.now);
                return Ok(());
            }
        };

        if let Change::Nodegroup(change) = &mut entry.change {
            change.template_version = Some(number);
        }
        if let Some(owner) = &own {
            if work.through_stack(operator, entry, owner, Task::UseTemplate(number)).await?.is_continue() {
                work.abandon(entry, Obstacle::AlreadySet.finding(resource, &owner.stack));
            }
            return Ok(());
        }
        work.declare(entry).await?;
        let wanted = TemplateRef { version: number, ..in_use };
        if change.manager == Manager::Run {
            operator.account.auto_scaling().use_template(&change.name, &wanted).await?;
            entry.next_attempt(Progress::Planned, work.now);
            return Ok(());
        }
        let answer = operator.updates.update_custom_group(change, &wanted, &entry.token()).await?;
        work.run.say(tracking::answered(entry, answer, work.now));
        Ok(())
    }
}

/// A parameter such as `recommended` may have moved on since the canary, and must not bring in an image that was not proven.
async fn as_named_now(operator: &Operator, candidate: &Candidate) -> Result<Candidate> {
    let Some(name) = &candidate.parameter else { return Ok(candidate.clone()) };
    let names_it =
        operator.account.parameter(name).await?.is_some_and(|value| value.trim() == candidate.image.as_str());
    Ok(Candidate { image: candidate.image.clone(), parameter: names_it.then(|| name.clone()) })
}
