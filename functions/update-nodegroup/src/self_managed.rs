//! A self-managed Auto Scaling group: prove the image, have the group launch it, then replace its instances.

use std::collections::BTreeSet;

use stepup_core::{
    base::{AmiId, Code, Finding, InstanceId, Result},
    change::{Change, GroupChange},
    cluster::ScalingGroup,
    execute::{diagnosis, tracking},
    images::{TemplateRef, TemplateVersion},
    rollout::rolling_update::{LAG, LOOK_INTERVAL},
    state::{Entry, Progress},
};
use stepup_ec2::Ec2;
use stepup_step::{GroupRoller, Operator, RollStatus, Work};

use crate::{canary::Canary, custom::Roll};

pub(crate) async fn advance(
    work: &mut Work,
    operator: &Operator,
    entry: &mut Entry,
    change: &GroupChange,
) -> Result<()> {
    let (ec2, resource) = (&Ec2::new(&operator.account), entry.change.resource());
    match entry.progress {
        Progress::Trying => return Canary { work, operator, ec2, change }.look(entry).await,
        Progress::InStack { .. } => return work.look(operator, entry).await.map(drop),
        Progress::Replacing if work.run.ending.is_some() => {
            let message = format!("The roll of {resource} was halted, so it has old and new nodes.");
            return fail(work, entry, Code::RollHalted.warning(resource, message, "Run again, to finish it."));
        }
        _ => Canary { work, operator, ec2, change }.retire(entry).await?,
    }
    let Some(group) = operator.account.auto_scaling().group(&change.name).await? else {
        entry.set(Progress::Unneeded, work.now);
        return Ok(());
    };
    let versions =
        if let Some(launch) = &group.template { ec2.template_versions(&launch.id).await? } else { Vec::new() };
    let in_use = group.template.as_ref().and_then(|launch| Some((launch, launch.resolve(&versions)?)));
    let Some((launch, &TemplateVersion { number, image: Some(ref current), .. })) = in_use else {
        return look_again_or_fail(work, entry, "has no launch template version with an image");
    };
    let Some(candidate) = entry.canary_test.as_ref().and_then(|canary_test| canary_test.passed.clone()) else {
        entry.set(Progress::Intended, work.now);
        return Canary { work, operator, ec2, change }.launch(entry, group.name.as_str(), current).await;
    };
    match (*current == candidate.image, &entry.progress) {
        (true, _) => replace(work, operator, entry, change, (&group, &versions, current)).await,
        (false, Progress::Replacing) => {
            look_again_or_fail(work, entry, &format!("was pointed at {current} during its roll"))
        }
        // A stack update would put the template's size back, and with it terminate what an earlier roll has added.
        (false, _) if work.ledger.journal.debts.surges.contains_key(&group.name) => {
            work.run.say(tracking::defer(entry, "it is giving back the nodes that an earlier roll added", work.now));
            roll(work, operator, entry, change, (&group, &BTreeSet::new())).await.map(drop)
        }
        (false, _) => {
            if let Change::Nodegroup(change) = &mut entry.change {
                change.nodes = group.desired;
            }
            let in_use = TemplateRef { id: launch.id.clone(), version: number };
            Roll { work, operator, ec2, change, in_use, selector: launch.version }.advance(entry, &candidate).await
        }
    }
}

fn fail(work: &mut Work, entry: &mut Entry, finding: Finding) -> Result<()> {
    work.run.say(&finding.message);
    entry.close(Progress::Failed, finding, work.now);
    Ok(())
}

/// Auto Scaling and EC2 show a change only eventually, so what they say soon after one of the run's own may be old.
fn look_again_or_fail(work: &mut Work, entry: &mut Entry, what: &str) -> Result<()> {
    let resource = entry.change.resource();
    if !entry.is_pending() && work.now.duration_since(entry.updated_at) >= LAG {
        return fail(
            work,
            entry,
            Code::ChangedMeanwhile.blocker(&resource, format!("{resource} {what}."), "Run again."),
        );
    }
    if entry.is_pending() {
        work.run.say(tracking::defer(entry, &format!("it {what}"), work.now))
    } else {
        entry.look_again(LOOK_INTERVAL, work.now)
    }
    Ok(())
}

async fn replace(
    work: &mut Work,
    operator: &Operator,
    entry: &mut Entry,
    change: &GroupChange,
    (group, versions, image): (&ScalingGroup, &[TemplateVersion], &AmiId),
) -> Result<()> {
    let (outdated, now) = (group.outdated(versions, image), work.now);
    if entry.progress != Progress::Replacing {
        if let Some(surge) = work.ledger.journal.debts.surges.get_mut(&group.name) {
            surge.restart(now);
        }
        entry.launch(Progress::Replacing, now);
        work.ledger.journal.record(entry.clone());
    }
    entry.look_again(LOOK_INTERVAL, now);
    if roll(work, operator, entry, change, (group, &outdated)).await? {
        work.run.say(format!("Replaced the nodes of {}.", entry.change));
        entry.set(Progress::Applied, now);
    }
    Ok(())
}

/// Says whether the group has its own sizes again, with nothing `outdated` left.
async fn roll(
    work: &mut Work,
    operator: &Operator,
    entry: &mut Entry,
    change: &GroupChange,
    (group, outdated): (&ScalingGroup, &BTreeSet<InstanceId>),
) -> Result<bool> {
    let (records, ledger, now) = (&work.records, &mut work.ledger, work.now);
    match (GroupRoller { operator, records, ledger, group, eviction: change.eviction, now }).advance(outdated).await? {
        RollStatus::Pending(note) => {
            if let Some(note) = note {
                work.run.say(note);
            }
        }
        RollStatus::Done => return Ok(true),
        RollStatus::NotJoining(mut instances) => {
            let boot = match instances.pop() {
                Some(id) => Some((id.clone(), Ec2::new(&operator.account).boot_output(&id).await?)),
                None => None,
            };
            fail(work, entry, diagnosis::short_of_nodes(change, boot))?;
        }
        RollStatus::Undrained(pods) => {
            let budgets = operator.kube().await?.budgets().await?;
            fail(work, entry, diagnosis::blocked_evictions(change, &pods, &budgets))?;
        }
    }
    Ok(false)
}
