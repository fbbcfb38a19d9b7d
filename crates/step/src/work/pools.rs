//! Putting the hold on Karpenter's nodes.

use stepup_core::{
    base::{Minor, Result},
    execute::holds::{self, NewHolds, PoolLook},
    state::Undo,
};
use stepup_kube::Kube;

use super::Work;
use crate::Operator;

impl Work {
    /// Holds each node that would drift under a control plane at `version`, and adds any pool that the plan could not foresee.
    pub async fn look_at_pools(&mut self, operator: &Operator, version: Minor) -> Result<()> {
        if !self.plan.has_pools() {
            return Ok(());
        }
        let kube = operator.kube().await?;
        let (nodes, pools) = (&kube.nodes().await?, &operator.node_pools(&kube).await?);
        let look = PoolLook { nodes, pools, version, now: self.now };
        look.add_unforeseen(&mut self.run, &mut self.plan);
        let new = look.new_holds(&self.run, &self.plan, &self.ledger.journal);
        if let Some(note) = holds::describe(&new) {
            self.run.say(note);
        }
        self.hold(&kube, &new).await?;
        holds::note_look(&mut self.run, &self.ledger.journal, self.now);
        Ok(())
    }

    /// Writes the holds down, and then makes them.
    pub async fn hold(&mut self, kube: &Kube, holds: &NewHolds) -> Result<()> {
        for (pool, nodes) in holds {
            self.ledger.journal.cleanups.record(&self.run.root.execution, Undo::ReleaseNodes { pool: pool.clone() });
            self.records.save_before_change(&mut self.ledger).await?;
            kube.hold(nodes).await?;
        }
        Ok(())
    }
}
