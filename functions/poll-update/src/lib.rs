//! Follows each of the run's EKS updates by its id. A resource's status says ACTIVE after a failure too.

use jiff::Timestamp;
use stepup_core::{
    base::{Class, Finding, Result},
    change::{Change, GroupChange},
    cluster::{Update, UpdateStatus},
    execute::{addon_undo, diagnosis, postponement::postpone, schedule, tracking},
    state::{Activity, Journal, Next, Plan, Progress, Run, Stage},
};
use stepup_ec2::Ec2;
use stepup_step::{Access, Deployment, Event, Work};

/// EKS drains at most this many at once.
const NODES_DIAGNOSED_MAX: usize = 100;

pub async fn handle(deployment: &Deployment, event: Event) -> Result<Run> {
    let given = event.run.clone();
    follow_updates(deployment, event).await.or_else(|error| postpone(given, Next::Poll, error))
}

async fn follow_updates(deployment: &Deployment, event: Event) -> Result<Run> {
    if event.run.stage != Stage::Tracking {
        let mut work = Work::open(deployment, event).await?;
        let reader = deployment.reader(&work.run).await?;
        poll(&reader, &mut work.run, Some(&work.plan), &mut work.ledger.journal, work.now).await?;
        if work.run.stage != Stage::ControlPlane && work.run.ending.is_none() {
            reader.stop_if_rolled_back(&mut work.run, work.plan.direction, &work.ledger.journal).await?;
        }
        return work.finish(None).await;
    }
    // There is no plan yet: it is made once these updates have ended.
    let Event { now, mut run, .. } = event;
    let records = deployment.records(&run)?;
    let mut ledger = records.ledger().await?;
    poll(&deployment.reader(&run).await?, &mut run, None, &mut ledger.journal, now).await?;
    records.save(&mut ledger).await?;
    Ok(schedule::next_step_before_planning(run, &ledger.journal, now))
}

async fn poll(
    reader: &Access,
    run: &mut Run,
    plan: Option<&Plan>,
    journal: &mut Journal,
    now: Timestamp,
) -> Result<()> {
    let execution = run.root.execution.clone();
    let mut unjoined = Vec::new();
    for entry in journal.entries_mut().iter_mut().filter(|entry| entry.run == execution) {
        let Progress::Active(Activity::EksUpdate { update: id }) = &entry.progress else { continue };
        let resource = entry.change.resource();
        let update = reader.eks.update(&resource, id).await?;
        if update.as_ref().is_some_and(|it| it.status == UpdateStatus::InProgress) {
            continue;
        }
        let found = reader.find(&resource).await?;
        let note = match &update {
            Some(update) => tracking::observe(entry, update, found.subject(), now),
            None => tracking::observe_missing(entry, found.subject(), now),
        };
        if let Some(note) = note {
            run.say(note);
        }
        if let Some(plan) = plan
            && tracking::has_left_addon_unwell(entry, found.subject())
            && let Some(note) = addon_undo::begin(entry, plan, now)
        {
            run.say(note);
        }
        if let (Change::Nodegroup(change), Some(update), Progress::Failed) = (&entry.change, &update, &entry.progress) {
            match diagnose(reader, change, update).await {
                // The diagnosis leads, since the summary gives the first finding.
                Ok(Diagnosis { findings, blames_image }) => {
                    entry.findings.splice(..0, findings);
                    if blames_image {
                        unjoined.push((change.clone(), update.release.clone()));
                    }
                }
                Err(error) if error.class == Class::Transient => return Err(error),
                // The failure itself must be recorded all the same.
                Err(error) => entry.findings.push(diagnosis::unavailable(&resource, &error)),
            }
        }
    }
    for (change, chosen) in unjoined {
        let release = change.to.release.as_ref().or(chosen.as_ref());
        journal.mark_image_failed(change.to.ami.as_ref(), release.map(|release| (&change.ami_type, release)), now);
    }
    Ok(())
}

struct Diagnosis {
    findings: Vec<Finding>,
    blames_image: bool,
}

async fn diagnose(reader: &Access, change: &GroupChange, update: &Update) -> Result<Diagnosis> {
    let (mut findings, mut blames_image) = (Vec::new(), false);
    if let Some(mut nodes) = update.undrained_nodes() {
        let (kube, mut pods) = (reader.kube().await?, Vec::new());
        let live = kube.nodes().await?;
        nodes.retain(|name| live.iter().any(|node| node.name == *name));
        let nodes = if nodes.is_empty() { change.old_nodes(&live) } else { nodes };
        for node in nodes.iter().take(NODES_DIAGNOSED_MAX) {
            pods.extend(kube.pods_on(node).await?);
        }
        findings.push(diagnosis::blocked_evictions(&change.name, &pods, &kube.budgets().await?));
    }
    if let Some(mut instances) = update.unjoined_instances() {
        let ec2 = Ec2::new(&reader.account);
        if let (true, Some(image)) = (instances.is_empty(), &change.to.ami) {
            instances.extend(ec2.instance_of(image).await?);
        }
        let boot = match instances.pop() {
            Some(instance) => Some((instance.clone(), ec2.boot_output(&instance).await?)),
            None => None,
        };
        let live = reader.snapshot(reader.cluster().await?).await?;
        let webhooks = reader.kube_of(&live.cluster).await?.strict_webhooks().await?;
        let failure = diagnosis::JoinFailure { change, boot, live: &live, webhooks: &webhooks };
        blames_image = failure.doubt().is_none();
        findings.push(failure.finding());
    }
    Ok(Diagnosis { findings, blames_image })
}
