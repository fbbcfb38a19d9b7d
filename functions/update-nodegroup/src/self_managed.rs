//! A self-managed Auto Scaling group: prove the image, have the group launch it, then replace its instances.

use std::collections::BTreeSet;

use stepup_core::{
    base::{Class, InstanceId, Result},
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
    let is_rolling = work.ledger.journal.cleanups.roll(&change.name).is_some();
    if entry.is_pending()
        && !is_rolling
        && let Some(refresh) = instance_refresh(operator, change).await?
    {
        work.run.say(tracking::defer(entry, &format!("the instance refresh {refresh} is running"), now));
        return Ok(());
    }
    match self_managed::next(entry, &group, &versions, &work.ledger.journal.cleanups) {
        SelfManagedStep::Unexpected(what) => {
            if let Some(note) = self_managed::look_again_or_fail(entry, &what, now) {
                work.run.say(note);
            }
        }
        SelfManagedStep::LaunchCanary { template, current } => {
            entry.set(Progress::Intended, now);
            Canary { work, operator, ec2, change }.launch(entry, group.name.as_str(), &template, &current).await?;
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
            self_managed::allow_for_hooks(entry, &group, now);
            if !outdated.is_empty() && !may_take_next_batch(work, operator, change).await? {
                return Ok(());
            }
            if roll(work, operator, entry, change, &group, &outdated).await? {
                if let Some(refresh) = instance_refresh(operator, change).await? {
                    work.run.warn(self_managed::refresh_goes_on(&change.name, &refresh));
                }
                work.run.say(format!("Replaced the nodes of {}.", entry.change));
                entry.set(Progress::Applied, now);
            }
        }
    }
    Ok(())
}

/// The first release's roles may not ask. The plan has warned of that, and the roll pauses any refresh all the same.
async fn instance_refresh(operator: &Operator, change: &GroupChange) -> Result<Option<String>> {
    match operator.account.auto_scaling().instance_refresh(&change.name).await {
        Err(error) if error.class == Class::AccessDenied => Ok(None),
        refresh => refresh,
    }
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
    let (eviction, width) = (change.eviction, change.width.map(|width| width.nodes));
    match (GroupRoller { operator, records, ledger, group, eviction, width, now }).advance(outdated).await? {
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
            work.run.say(self_managed::fail(entry, diagnosis::blocked_evictions(&change.name, &pods, &budgets), now));
        }
    }
    Ok(false)
}
