//! One step of a self-managed group's roll, or of winding it down.

use std::collections::BTreeSet;

use jiff::Timestamp;
use stepup_core::{
    base::{InstanceId, NodeName, Result, text::counted},
    change::Eviction,
    cluster::{Node, ScalingGroup, WorkloadPod},
    rollout::{
        Drain,
        rolling_update::{Move, Sight, Surge},
    },
};
use stepup_kube::Kube;

use crate::{Ledger, Operator, Records};

pub struct Replacer<'a> {
    pub operator: &'a Operator,
    pub records: &'a Records,
    pub ledger: &'a mut Ledger,
    pub group: &'a ScalingGroup,
    pub eviction: Eviction,
    pub now: Timestamp,
}

pub enum Stride {
    /// With what was done, if anything.
    Pending(Option<String>),
    /// The group has its own sizes and settings again.
    Done,
    NotJoining(Vec<InstanceId>),
    /// The drain has had its time, and these pods are still there.
    Undrained(Vec<WorkloadPod>),
}

impl Replacer<'_> {
    /// With nothing `outdated`, gives back what the journal says was borrowed.
    pub async fn advance(&mut self, outdated: &BTreeSet<InstanceId>) -> Result<Stride> {
        let name = &self.group.name;
        if outdated.is_empty() && !self.ledger.journal.debts.surges.contains_key(name) {
            return Ok(Stride::Done);
        }
        let (kube, scaling) = (self.operator.kube().await?, self.operator.account.auto_scaling());
        let sight = Sight { group: self.group, nodes: &kube.nodes().await?, outdated, now: self.now };
        let step = self.surge(sight).next(sight);
        if step != Move::Wait {
            self.records.save_before_change(self.ledger).await?;
        }
        let note = match step {
            Move::Wait => None,
            Move::NotJoining(instances) => return Ok(Stride::NotJoining(instances)),
            Move::Drain(victims) => return self.drain(&kube, victims, sight).await,
            Move::SuspendRebalancing => scaling.suspend_rebalancing(name).await.map(|()| None)?,
            Move::Raise { desired, max } => {
                scaling.resize(name, Some(desired), Some(max)).await?;
                Some(format!("Grew nodegroup/{name} to {}.", counted(desired, "node")))
            }
            Move::Lower { desired } => scaling.resize(name, Some(desired), None).await.map(|()| None)?,
            Move::Claim(claim, nodes) => patch_all(&nodes, async |node| kube.claim(node, claim).await).await?,
            Move::Unclaim(claim, nodes) => patch_all(&nodes, async |node| kube.unclaim(node, claim).await).await?,
            Move::Restore { max, resume_rebalancing } => {
                if max.is_some() {
                    scaling.resize(name, None, max).await?;
                }
                if resume_rebalancing {
                    scaling.resume_rebalancing(name).await?;
                }
                self.ledger.journal.debts.surges.remove(name);
                return Ok(Stride::Done);
            }
        };
        Ok(Stride::Pending(note))
    }

    fn surge(&mut self, sight: Sight<'_>) -> &mut Surge {
        self.ledger.journal.debts.surges.entry(self.group.name.clone()).or_insert_with(|| Surge::of(sight))
    }

    async fn drain(
        &mut self,
        kube: &Kube,
        victims: Vec<(InstanceId, Option<NodeName>)>,
        sight: Sight<'_>,
    ) -> Result<Stride> {
        let (clock, mut left, mut gone) = (self.surge(sight).clock(sight.now), Vec::new(), Vec::new());
        for (instance, name) in victims {
            let node = sight.nodes.iter().find(|node| Some(&node.name) == name.as_ref());
            let step = match node {
                Some(node) => kube.tenants(&node.name).await?.next(node, self.eviction, clock),
                None => Drain::Terminate,
            };
            match step {
                Drain::Terminate
                    if node.is_some_and(Node::answers) && !self.surge(sight).is_deregistered(sight.now) => {}
                Drain::Terminate => {
                    self.terminate(&instance, sight).await?;
                    gone.push(name.map_or_else(|| instance.to_string(), |name| name.to_string()));
                }
                Drain::Evict(pods) => {
                    for pod in &pods {
                        kube.evict(pod).await?;
                    }
                }
                Drain::GiveUp(pods) => left.extend(pods),
            }
        }
        let note = (!gone.is_empty()).then(|| format!("Drained and terminated {}.", gone.join(", ")));
        Ok(if left.is_empty() { Stride::Pending(note) } else { Stride::Undrained(left) })
    }

    async fn terminate(&mut self, instance: &InstanceId, sight: Sight<'_>) -> Result<()> {
        let capacity = self.surge(sight).release(instance, sight);
        self.records.save_before_change(self.ledger).await?;
        self.operator.account.auto_scaling().terminate(instance, capacity).await?;
        self.surge(sight).note_terminated(instance, sight);
        Ok(())
    }
}

async fn patch_all(nodes: &[NodeName], patch: impl AsyncFn(&NodeName) -> Result<()>) -> Result<Option<String>> {
    for node in nodes {
        patch(node).await?;
    }
    Ok(None)
}
