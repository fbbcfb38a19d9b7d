//! One step of moving a group's workloads to another group.

use stepup_core::{
    base::{Finding, NodeName, Result, text::counted},
    change::{Eviction, GroupMove, MoveEnd},
    cluster::{Node, UpdateResponse},
    execute::{diagnosis, group_move},
    rollout::{
        Clock, DrainStep,
        group_move::{LiveGroup, MoveProgress, MoveStep},
        rolling_update::{Capacity, LOOK_INTERVAL},
    },
    state::{Activity, Entry},
};
use stepup_kube::Kube;
use stepup_step::{Operator, Work};

pub(crate) async fn advance(work: &mut Work, operator: &Operator, entry: &mut Entry, change: &GroupMove) -> Result<()> {
    let progress = group_move::progress(entry, change, &mut work.ledger.journal.cleanups, work.now);
    let kube = operator.kube().await?;
    let nodes = kube.nodes().await?;
    let mut mover = Mover { work, operator, kube, nodes, entry, change, progress };
    let end = mover.step().await?;

    let Mover { work, entry, progress, .. } = mover;
    match end {
        None => entry.go_on(Activity::Move { progress }, LOOK_INTERVAL, work.now),
        Some(End::Done) => work.run.say(group_move::finish(entry, change, &mut work.ledger.journal.cleanups, work.now)),
        Some(End::Halted(cause)) => work.run.say(group_move::halt(entry, change, cause, work.now)),
    }
    Ok(())
}

enum End {
    Done,
    /// Without a cause, the run is stopping for one of its own.
    Halted(Option<Finding>),
}

struct Mover<'a> {
    work: &'a mut Work,
    operator: &'a Operator,
    kube: Kube,
    nodes: Vec<Node>,
    entry: &'a mut Entry,
    change: &'a GroupMove,
    progress: MoveProgress,
}

impl Mover<'_> {
    async fn step(&mut self) -> Result<Option<End>> {
        let (change, now, halt) = (self.change, self.work.now, |cause| Ok(Some(End::Halted(Some(cause)))));
        if self.work.run.ending.is_some() && !self.progress.is_emptying() {
            return Ok(Some(End::Halted(None)));
        }
        let Some(from) = self.operator.live_group(&change.from, &self.nodes).await? else {
            return halt(group_move::group_is_gone(&change.from.name));
        };
        let Some(into) = self.operator.live_group(&change.into, &self.nodes).await? else {
            return halt(group_move::group_is_gone(&change.into.name));
        };
        let mut step = self.progress.next(change, &from, &into, now);
        if step == MoveStep::CheckWorkloads && self.work.are_workloads_well(&self.kube, &self.nodes).await? {
            let refilled = self.refilled(&from).await?;
            if !refilled.is_empty() && !self.progress.drain_again(&refilled) {
                return halt(group_move::pods_keep_returning(change, &refilled));
            }
            self.progress.note_well(now);
            step = self.progress.next(change, &from, &into, now);
        }
        match step {
            MoveStep::Wait | MoveStep::CheckWorkloads => {}
            MoveStep::Done => {
                let paused = Vec::from_iter(self.work.ledger.journal.cleanups.paused_by_move(&change.from.name));
                if !paused.is_empty() {
                    self.declare().await?;
                    self.operator.account.auto_scaling().resume(&change.from.name, paused).await?;
                }
                return Ok(Some(End::Done));
            }
            MoveStep::Suspend(processes) => {
                self.work.ledger.journal.cleanups.record_move(&self.entry.run, change, &processes);
                self.declare().await?;
                self.operator.account.auto_scaling().suspend(&change.from.name, processes).await?;
            }
            MoveStep::NotJoining(ready) => return halt(group_move::not_joining(change, ready)),
            MoveStep::NotEmpty => return halt(group_move::not_empty(change)),
            MoveStep::Grow => return self.resize(&change.into, change.grows_to, change.restores_min).await,
            MoveStep::Empty => return self.resize(&change.from, 0, Some(0)).await,
            MoveStep::Drain(batch) => return self.drain(&batch).await,
            MoveStep::Claim(mark, nodes) => {
                self.declare().await?;
                self.kube.claim(&nodes, mark).await?;
            }
            MoveStep::Unclaim(mark, nodes) => {
                self.declare().await?;
                self.kube.unclaim(&nodes, mark).await?;
            }
            MoveStep::Terminate(instances) => {
                self.declare().await?;
                for instance in &instances {
                    self.operator.account.auto_scaling().terminate(instance, Capacity::Replace).await?;
                }
            }
        }
        Ok(None)
    }

    /// Once all have been drained, the old nodes that have pods again.
    async fn refilled(&self, from: &LiveGroup) -> Result<Vec<NodeName>> {
        let (eviction, mut refilled) = (self.change.eviction, Vec::new());
        if eviction == Eviction::Forced || !self.progress.has_drained_all(from) {
            return Ok(refilled);
        }
        for node in &from.nodes {
            if let DrainStep::Evict(_) = self.kube.evictable_pods(&node.name).await?.next(node, eviction, Clock::InTime)
            {
                refilled.push(node.name.clone());
            }
        }
        Ok(refilled)
    }

    async fn declare(&mut self) -> Result<()> {
        self.entry.go_on(Activity::Move { progress: self.progress.clone() }, LOOK_INTERVAL, self.work.now);
        self.work.declare(self.entry).await
    }

    async fn resize(&mut self, group: &MoveEnd, desired: usize, min: Option<usize>) -> Result<Option<End>> {
        self.declare().await?;
        let name = &group.name;
        let refusal = if group.is_managed {
            match self.operator.updates.resize(name, desired, min, &self.entry.token_for(name.as_str())).await? {
                UpdateResponse::Accepted(_) => None,
                UpdateResponse::Busy(_) => return Ok(None),
                UpdateResponse::BadParameter(why) | UpdateResponse::Refused(why) => Some(why),
            }
        } else {
            match self.operator.account.auto_scaling().resize_with_min(name, desired, min).await {
                Err(error) if error.is_refusal() => Some(error.message),
                resized => resized.map(|()| None)?,
            }
        };
        if refusal.is_none() {
            self.progress.note_resized(self.work.now);
            self.work.run.say(format!("Scaling nodegroup/{name} to {}.", counted(desired, "node")));
        }
        Ok(refusal.map(|why| End::Halted(Some(group_move::refused(name, &why)))))
    }

    async fn drain(&mut self, batch: &[NodeName]) -> Result<Option<End>> {
        self.declare().await?;
        let (now, mut left) = (self.work.now, Vec::new());
        let clock = self.progress.clock(now);
        for node in self.nodes.iter().filter(|node| batch.contains(&node.name)) {
            match self.kube.evictable_pods(&node.name).await?.next(node, self.change.eviction, clock) {
                DrainStep::Terminate => {
                    self.progress.note_drained(&node.name, now);
                    self.work.run.say(format!("Drained {}.", node.name));
                }
                DrainStep::Evict(pods) => {
                    for pod in &pods {
                        self.kube.evict(pod).await?;
                    }
                }
                DrainStep::GiveUp(pods) => left.extend(pods),
            }
        }
        if left.is_empty() {
            return Ok(None);
        }
        let cause = diagnosis::blocked_evictions(&self.change.from.name, &left, &self.kube.budgets().await?);
        Ok(Some(End::Halted(Some(cause))))
    }
}
