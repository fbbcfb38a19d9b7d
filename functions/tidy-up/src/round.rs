//! The reads and calls of one round. What to make of them is decided in `stepup_core`.

use std::collections::BTreeSet;

use jiff::Timestamp;
use stepup_core::{
    base::{GroupName, Result, StackId},
    change::{Eviction, MoveEnd},
    cloudformation::Purpose,
    cluster::{Resource, SystemWorkload},
    execute::{
        cleanup::{
            self,
            groups::{self, WidenedGroup},
            pools::{self, LivePools},
            steps::{self, Call, Canary, CleanupStep, ControlPlane, Rollout},
        },
        stack_update,
    },
    state::{Cleanup, CleanupPass, Run, Undo},
};
use stepup_ec2::Ec2;
use stepup_step::{GroupRoller, Intent, Ledger, Operator, Records, StackUpdater};

pub(crate) struct Round<'a> {
    pub(crate) operator: &'a Operator,
    pub(crate) records: &'a Records,
    pub(crate) ledger: &'a mut Ledger,
    pub(crate) run: &'a mut Run,
    pub(crate) pass: &'a mut CleanupPass,
    pub(crate) now: Timestamp,
}

impl Round<'_> {
    pub(crate) async fn take(mut self) -> Result<()> {
        let mut has_asked_servers = false;
        for cleanup in cleanup::due(self.run, self.pass, &self.ledger.journal) {
            match self.step(&cleanup, &mut has_asked_servers).await {
                Ok(step) => cleanup::note_step(self.run, self.pass, &mut self.ledger.journal, &cleanup, &step),
                Err(error) => cleanup::note_error(self.pass, &mut self.ledger.journal, &cleanup, error)?,
            }
        }
        Ok(())
    }

    async fn step(&mut self, cleanup: &Cleanup, has_asked_servers: &mut bool) -> Result<CleanupStep> {
        let step = match &cleanup.undo {
            Undo::TerminateCanaries { .. } => self.canaries().await?,
            Undo::DeleteChangeSet { stack, name } => {
                let exists = self.operator.account.stack(stack).await?.is_some();
                let set = if exists { self.operator.account.change_sets().describe(stack, name).await? } else { None };
                steps::change_set(stack, name, set.map(|set| set.state))
            }
            Undo::RevertTemplate { stack, .. } => self.template(stack).await?,
            Undo::RestoreGroup { group, .. } => self.group(group).await?,
            Undo::RestoreWidth { group, .. } => self.width(group).await?,
            Undo::UnmarkNodes { from, into, .. } => self.marks(from, into).await?,
            Undo::RestoreImage { workload } => self.image(*workload).await?,
            Undo::RestorePin { pin } => match self.live_pools().await? {
                Some(live) => pools::pin(pin, &live, self.run, &mut self.ledger.journal, self.now),
                None => CleanupStep::Finish(Vec::new()),
            },
            Undo::ReleaseNodes { pool } => match self.live_pools().await? {
                Some(live) => pools::hold(pool, &live, self.run, &self.ledger.journal, self.now),
                None => CleanupStep::Finish(Vec::new()),
            },
        };
        for call in step.calls() {
            // Agreement is counted in rounds, so there is one however many cleanups wait for it.
            if call.is_a_write() || !std::mem::replace(has_asked_servers, true) {
                self.make(call).await?;
            }
        }
        Ok(step)
    }

    async fn control_plane(&self) -> Result<Option<ControlPlane>> {
        if self.operator.eks.cluster().await?.is_none() {
            return Ok(None);
        }
        // Updates first: one that ends between the two reads then shows in at least one of them.
        let updates = self.operator.eks.updates(&Resource::ControlPlane, &self.ledger.journal.past_updates).await?;
        Ok(Some(ControlPlane { version: self.operator.cluster().await?.version, updates }))
    }

    async fn canaries(&self) -> Result<CleanupStep> {
        let instances = Ec2::new(&self.operator.account).canaries(&self.run.cluster()?.name).await?;
        let mut found: Vec<_> =
            instances.into_iter().map(|(instance, state)| Canary { instance, state, node: None }).collect();
        let control_plane = if found.is_empty() { None } else { self.control_plane().await? };
        if control_plane.is_some() {
            let kube = self.operator.kube().await?;
            for node in kube.nodes().await? {
                if let Some(canary) = found.iter_mut().find(|it| node.instance.as_ref() == Some(&it.instance)) {
                    let pods = kube.evictable_pods(&node.name).await?;
                    canary.node = Some((node, pods));
                }
            }
        }
        Ok(steps::canaries(found, control_plane.as_ref(), self.run, self.pass, &self.ledger.journal, self.now))
    }

    async fn template(&mut self, stack: &StackId) -> Result<CleanupStep> {
        match self.pass.reverting.clone() {
            Some(mut pending) if pending.stack == *stack => {
                let status = self.updater().advance(&mut pending, "the run's overrides", Intent::Execute).await?;
                Ok(steps::reverting(pending, status, self.run, self.pass, &mut self.ledger.journal))
            }
            Some(_) => Ok(CleanupStep::Continue(Vec::new())),
            None => {
                let (chain, control_plane) =
                    (self.operator.account.chain(stack, stack).await?, self.control_plane().await?);
                Ok(steps::template(
                    chain.as_ref(),
                    control_plane.as_ref(),
                    self.run,
                    &mut self.ledger.journal,
                    self.now,
                ))
            }
        }
    }

    async fn group(&mut self, name: &GroupName) -> Result<CleanupStep> {
        let Some(group) = &self.operator.account.auto_scaling().group(name).await? else {
            return Ok(CleanupStep::Finish(Vec::new()));
        };
        let (operator, records, now) = (self.operator, self.records, self.now);
        let mut roller = GroupRoller {
            operator,
            records,
            ledger: self.ledger,
            group,
            eviction: Eviction::WithinBudgets,
            width: None,
            now,
        };
        let status = roller.advance(&BTreeSet::new()).await?;
        Ok(steps::group(name, status, self.run, &mut self.ledger.journal, now))
    }

    async fn width(&mut self, name: &GroupName) -> Result<CleanupStep> {
        // Updates first: one that ends between the two reads then shows in at least one of them.
        let running = self.operator.running_updates(&Resource::Nodegroup(name.clone()), &self.ledger.journal).await?;
        let Some(live) = self.operator.eks.nodegroup(name).await? else { return Ok(CleanupStep::Finish(Vec::new())) };
        Ok(groups::width(&WidenedGroup { live, running }, self.run, self.pass, &mut self.ledger.journal, self.now))
    }

    async fn marks(&self, from: &MoveEnd, into: &MoveEnd) -> Result<CleanupStep> {
        if self.operator.eks.cluster().await?.is_none() {
            return Ok(CleanupStep::Finish(Vec::new()));
        }
        let nodes = self.operator.kube().await?.nodes().await?;
        let (old, new) = (self.operator.live_group(from, &nodes).await?, self.operator.live_group(into, &nodes).await?);
        Ok(groups::marks(&from.name, old.as_ref(), new.as_ref(), &self.ledger.journal))
    }

    async fn image(&mut self, id: SystemWorkload) -> Result<CleanupStep> {
        let Some(control_plane) = &self.control_plane().await? else { return Ok(CleanupStep::Finish(Vec::new())) };
        let kube = self.operator.kube().await?;
        let seen = Rollout { live: kube.workload(id).await?, nodes: &kube.nodes().await?, control_plane };
        Ok(steps::image(id, seen, self.run, &mut self.ledger.journal, self.now))
    }

    /// `None` if the cluster has been deleted.
    async fn live_pools(&self) -> Result<Option<LivePools>> {
        let Some(control_plane) = self.control_plane().await? else { return Ok(None) };
        let kube = self.operator.kube().await?;
        Ok(Some(LivePools { nodes: kube.nodes().await?, pools: self.operator.node_pools(&kube).await?, control_plane }))
    }

    async fn make(&mut self, call: &Call) -> Result<()> {
        let operator = self.operator;
        if !matches!(call, Call::AskApiServers | Call::UpdateStack(..) | Call::Made(_)) {
            self.records.save_before_change(self.ledger).await?;
        }
        match call {
            Call::Cordon(node) => operator.kube().await?.cordon(node).await?,
            Call::Drain(_, pods) => {
                let kube = operator.kube().await?;
                for pod in pods {
                    kube.evict(pod).await?;
                }
            }
            Call::Terminate(instance) => Ec2::new(&operator.account).terminate(instance).await?,
            Call::DeleteChangeSet(stack, name) => operator.account.change_sets().delete(stack, name).await?,
            Call::UpdateStack(stack, update) => {
                let token = stack_update::tidy_token(&self.run.root.execution, stack, self.now);
                self.pass.reverting = Some(self.updater().submit(stack, update, token, Purpose::Switch).await?);
            }
            Call::SetImages(live, images) => operator.kube().await?.set_images(live, images).await?,
            Call::Release(_, nodes) => operator.kube().await?.release(nodes).await?,
            Call::SetPin(class, pin) => operator.set_pin(&operator.kube().await?, class, pin).await?,
            Call::SetWidth(group, config) => operator.return_width(self.run, group, *config, self.now).await?,
            Call::Unmark(mark, nodes) => operator.kube().await?.unclaim(nodes, *mark).await?,
            Call::Resume(group, processes) => operator.account.auto_scaling().resume(group, processes.clone()).await?,
            Call::AskApiServers => match self.control_plane().await? {
                Some(control_plane) if !control_plane.is_moving() => {
                    let round = operator.sample_version(control_plane.version).await?;
                    cleanup::note_round(self.run, self.pass, control_plane.version, &round, self.now);
                }
                _ => cleanup::note_moving(self.run, self.pass),
            },
            Call::Made(_) => {}
        }
        Ok(())
    }

    fn updater(&mut self) -> StackUpdater<'_> {
        StackUpdater { operator: self.operator, records: self.records, ledger: self.ledger }
    }
}
