//! A group with a custom AMI: prove the image, put it in a launch template version, point the group at that.
//!
//! The launch template and the group may each belong to a stack, to the same one, or to none.

use stepup_core::{
    base::{Class, Result},
    change::{Change, GroupChange},
    cloudformation::{Obstacle, Task},
    cluster::VersionSelector,
    execute::{
        image_switch::{self, ImageSwitch, SwitchStep},
        publishing, tracking,
    },
    images::{Candidate, TemplateRef},
    state::{Activity, Entry, Part, Progress},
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
    if entry.progress == Progress::Active(Activity::Canary) {
        return Canary { work, operator, ec2, change }.look(entry).await;
    }
    Canary { work, operator, ec2, change }.retire(entry).await?;
    let Some(Found::Nodegroup(live, _)) = work.look(operator, entry).await? else { return Ok(()) };
    let in_use = live
        .launch_template
        .clone()
        .ok_or_else(|| Class::Unexpected.error("a group with a custom AMI has no launch template"))?;
    let Some(candidate) = entry.canary_test.as_ref().and_then(|canary_test| canary_test.passed.clone()) else {
        let missing =
            || Class::Unexpected.error(format!("EKS gives no image or no Auto Scaling group for {}", change.name));
        let (current, scaling_group) = live.release.zip(live.auto_scaling_group).ok_or_else(missing)?;
        return Canary { work, operator, ec2, change }
            .launch(entry, &scaling_group, &in_use.id, &current.as_str().into())
            .await;
    };
    if work.set_width(operator, entry, &live).await?.is_break() {
        return Ok(());
    }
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
        let (plan, resource) = (work.plan.clone(), entry.change.resource());
        let image = ec2.required_image(&candidate.image).await?;
        let versions = ec2.template_versions(&in_use.id).await?;
        let base = TemplateRef { version: change.prepared.map_or(in_use.version, |it| it.number), ..in_use.clone() };
        let made = image_switch::made_version(&versions, base.version, selector, &image);
        let is_in_a_stack = plan.stack_of(&resource, Part::LaunchTemplate).is_some();
        let candidate = if is_in_a_stack { as_named_now(operator, candidate).await? } else { candidate.clone() };

        let ImageSwitch { stack_tasks, then } = image_switch::next(&plan, change, &candidate, in_use.version, made);
        for (owner, task) in stack_tasks {
            if work.through_stack(operator, entry, owner, task).await?.is_break() {
                return Ok(());
            }
        }
        let (number, owner) = match then {
            SwitchStep::UseVersion(number, owner) => (number, owner),
            SwitchStep::Refuse(finding) => {
                work.abandon(entry, finding);
                return Ok(());
            }
            SwitchStep::AddVersion => {
                work.declare(entry).await?;
                let number = ec2.add_template_version(&base, &image, &entry.token()).await?;
                work.run.say(format!("Made version {number} of {}, with {}.", in_use.id, candidate.image));
                entry.next_attempt(Progress::Planned, work.now);
                return Ok(());
            }
        };

        if let Change::Nodegroup(change) = &mut entry.change {
            change.template_version = Some(number);
        }
        if let Some(owner) = owner {
            if work.through_stack(operator, entry, owner, Task::UseTemplate(number)).await?.is_continue() {
                work.abandon(entry, Obstacle::AlreadySet.finding(resource, &owner.stack));
            }
            return Ok(());
        }
        let wanted = TemplateRef { version: number, ..in_use };
        if !is_in_a_stack && publishing::is_on_default(&work.run, selector, &versions) {
            entry.follows_default_of = Some(wanted.id.clone());
        }
        work.declare(entry).await?;
        if change.strategy.is_managed() {
            let answer = operator.updates.update_custom_group(change, &wanted, &entry.token()).await?;
            work.run.say(tracking::answered(entry, answer, work.now));
        } else {
            operator.account.auto_scaling().use_template(&change.name, &wanted).await?;
            entry.next_attempt(Progress::Planned, work.now);
        }
        let has_switched = entry.is_under_way() || !change.strategy.is_managed();
        if entry.follows_default_of.is_some() && has_switched {
            // The end of the run sets it again, and warns if that fails too.
            if let Err(error) = ec2.set_default_version(&wanted).await {
                work.run.say(format!("The default version of {} stays for now: {error}", wanted.id));
            }
        }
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
