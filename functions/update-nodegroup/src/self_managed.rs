//! A self-managed Auto Scaling group: prove the image, have the group launch it, then replace its instances.

use std::collections::BTreeSet;

use stepup_core::{
    base::{InstanceId, Result},
    change::{Change, GroupChange},
    cluster::ScalingGroup,
    execute::{
        diagnosis,
        self_managed::{self, SelfManagedStep},
        tracking,
    },
    rollout::rolling_update::{RollStatus, RollingUpdate},
    state::{Activity, Entry, Progress},
};
use stepup_ec2::Ec2;
use stepup_step::{GroupRoller, Operator, Work};

use crate::{canary::Canary, custom::Roll};

pub(crate) async fn advance(
    work: &mut Work,
    operator: &Operator,
    entry: &mut Entry,
    change: &GroupChange,
) -> Result<()> {
    let (ec2, now) = (&Ec2::new(&operator.account), work.now);
    match entry.activity() {
        Some(Activity::Canary) => return Canary { work, operator, ec2, change }.look(entry).await,
        Some(Activity::StackUpdate { .. }) => return work.look(operator, entry).await.map(drop),
        Some(Activity::RollingUpdate) if work.run.ending.is_some() => {
            work.run.say(self_managed::halt(entry, now));
            return Ok(());
        }
        _ => Canary { work, operator, ec2, change }.retire(entry).await?,
    }
    let Some(group) = operator.account.auto_scaling().group(&change.name).await? else {
        entry.set(Progress::Unneeded, work.now);
        return Ok(());
    };
    let versions =
        if let Some(launch) = &group.template { ec2.template_versions(&launch.id).await? } else { Vec::new() };
    match self_managed::next(entry, &group, &versions, &work.ledger.journal.cleanups) {
        SelfManagedStep::Unexpected(what) => {
            if let Some(note) = self_managed::look_again_or_fail(entry, &what, now) {
                work.run.say(note);
            }
        }
        SelfManagedStep::LaunchCanary { current } => {
            entry.set(Progress::Intended, now);
            Canary { work, operator, ec2, change }.launch(entry, group.name.as_str(), &current).await?;
        }
        SelfManagedStep::WindDown => {
            work.run.say(tracking::defer(entry, "it is giving back the nodes that an earlier roll added", now));
            roll(work, operator, entry, change, &group, &BTreeSet::new()).await?;
        }
        SelfManagedStep::SwitchImage { candidate, in_use, selector } => {
            if let Change::Nodegroup(change) = &mut entry.change {
                change.nodes = group.desired;
            }
            Roll { work, operator, ec2, change, in_use, selector }.advance(entry, &candidate).await?;
        }
        SelfManagedStep::Replace { outdated } => {
            self_managed::begin_replacing(entry, &group.name, &mut work.ledger.journal, now);
            if !outdated.is_empty() && !may_take_next_batch(work, operator, change).await? {
                return Ok(());
            }
            if roll(work, operator, entry, change, &group, &outdated).await? {
                work.run.say(format!("Replaced the nodes of {}.", entry.change));
                entry.set(Progress::Applied, now);
            }
        }
    }
    Ok(())
}

/// Between two batches, the workloads must have recovered from the first.
async fn may_take_next_batch(work: &mut Work, operator: &Operator, change: &GroupChange) -> Result<bool> {
    if !work.ledger.journal.cleanups.roll(&change.name).is_some_and(RollingUpdate::is_between_batches) {
        return Ok(true);
    }
    let kube = operator.kube().await?;
    work.are_workloads_well(&kube, &kube.nodes().await?).await
}

/// Says whether the group has its own sizes again, with nothing `outdated` left.
async fn roll(
    work: &mut Work,
    operator: &Operator,
    entry: &mut Entry,
    change: &GroupChange,
    group: &ScalingGroup,
    outdated: &BTreeSet<InstanceId>,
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
            work.run.say(self_managed::fail(entry, diagnosis::short_of_nodes(change, boot), now));
        }
        RollStatus::Undrained(pods) => {
            let budgets = operator.kube().await?.budgets().await?;
            work.run.say(self_managed::fail(entry, diagnosis::blocked_evictions(change, &pods, &budgets), now));
        }
    }
    Ok(false)
}
