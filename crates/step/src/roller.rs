//! One step of a self-managed group's roll, or of winding it down.

use std::collections::BTreeSet;

use jiff::Timestamp;
use stepup_core::{
    base::{InstanceId, NodeName, Result, text::counted},
    change::Eviction,
    cluster::{Node, ScalingGroup},
    rollout::{
        DrainStep,
        rolling_update::{GroupState, RollStatus, RollStep, RollingUpdate},
    },
    state::{CleanupId, Undo},
};
use stepup_kube::Kube;

use crate::{Ledger, Operator, Records};

pub struct GroupRoller<'a> {
    pub operator: &'a Operator,
    pub records: &'a Records,
    pub ledger: &'a mut Ledger,
    pub group: &'a ScalingGroup,
    pub eviction: Eviction,
    /// `None` is the group's usual batch.
    pub width: Option<usize>,
    pub now: Timestamp,
}

impl GroupRoller<'_> {
    /// With nothing `outdated`, puts back what the journal says that a roll has changed.
    pub async fn advance(&mut self, outdated: &BTreeSet<InstanceId>) -> Result<RollStatus> {
        let name = &self.group.name;
        let known = self.ledger.journal.cleanups.roll(name).cloned();
        if outdated.is_empty() && known.is_none() {
            return Ok(RollStatus::Done);
        }
        let (kube, scaling) = (self.operator.kube().await?, self.operator.account.auto_scaling());
        let state = GroupState { group: self.group, nodes: &kube.nodes().await?, outdated, now: self.now };
        let mut roll = known.unwrap_or_else(|| RollingUpdate::of(state));
        if !outdated.is_empty() {
            roll.width = self.width;
        }
        let step = roll.next(state);
        self.record(&roll);
        if step != RollStep::Wait {
            self.records.save_before_change(self.ledger).await?;
        }
        let note = match step {
            RollStep::Wait => None,
            RollStep::NotJoining(instances) => return Ok(RollStatus::NotJoining(instances)),
            RollStep::Drain(batch) => return self.drain(&kube, &mut roll, batch, state).await,
            RollStep::Suspend(processes) => scaling.suspend(name, processes).await.map(|()| None)?,
            RollStep::Raise { desired, max } => {
                scaling.resize(name, Some(desired), Some(max)).await?;
                Some(format!("Grew nodegroup/{name} to {}.", counted(desired, "node")))
            }
            RollStep::Lower { desired } => scaling.resize(name, Some(desired), None).await.map(|()| None)?,
            RollStep::Claim(claim, nodes) => kube.claim(&nodes, claim).await.map(|()| None)?,
            RollStep::Unclaim(claim, nodes) => kube.unclaim(&nodes, claim).await.map(|()| None)?,
            RollStep::Restore { max, resume } => {
                if max.is_some() {
                    scaling.resize(name, None, max).await?;
                }
                scaling.resume(name, resume).await?;
                self.ledger.journal.cleanups.forget(&CleanupId::Group(name.clone()));
                return Ok(RollStatus::Done);
            }
        };
        Ok(RollStatus::Pending(note))
    }

    fn record(&mut self, roll: &RollingUpdate) {
        let undo = Undo::RestoreGroup { group: self.group.name.clone(), roll: roll.clone() };
        self.ledger.journal.cleanups.record(self.records.execution(), undo);
    }

    async fn drain(
        &mut self,
        kube: &Kube,
        roll: &mut RollingUpdate,
        batch: Vec<(InstanceId, Option<NodeName>)>,
        state: GroupState<'_>,
    ) -> Result<RollStatus> {
        let (clock, mut left, mut gone) = (roll.clock(state.now), Vec::new(), Vec::new());
        for (instance, name) in batch {
            let node = state.nodes.iter().find(|node| Some(&node.name) == name.as_ref());
            let step = match node {
                Some(node) => kube.evictable_pods(&node.name).await?.next(node, self.eviction, clock),
                None => DrainStep::Terminate,
            };
            match step {
                DrainStep::Terminate if node.is_some_and(Node::answers) && !roll.is_deregistered(state.now) => {}
                DrainStep::Terminate => {
                    self.terminate(roll, &instance, state).await?;
                    gone.push(name.map_or_else(|| instance.to_string(), |name| name.to_string()));
                }
                DrainStep::Evict(pods) => {
                    for pod in &pods {
                        kube.evict(pod).await?;
                    }
                }
                DrainStep::GiveUp(pods) => left.extend(pods),
            }
        }
        let note = (!gone.is_empty()).then(|| format!("Drained and terminated {}.", gone.join(", ")));
        Ok(if left.is_empty() { RollStatus::Pending(note) } else { RollStatus::Undrained(left) })
    }

    async fn terminate(
        &mut self,
        roll: &mut RollingUpdate,
        instance: &InstanceId,
        state: GroupState<'_>,
    ) -> Result<()> {
        let capacity = roll.release(instance, state);
        self.record(roll);
        self.records.save_before_change(self.ledger).await?;
        self.operator.account.auto_scaling().terminate(instance, capacity).await?;
        roll.note_terminated(instance, state);
        self.record(roll);
        Ok(())
    }
}
