//! A roll's width: measuring the group once more, setting the width, and giving the group its own back.

use std::{collections::BTreeSet, ops::ControlFlow};

use stepup_core::{
    base::{Class, GroupName, Result, UpdateId},
    change::{Change, GroupChange},
    checks::{self, PodSummary},
    cluster::Nodegroup,
    execute::{schedule, width},
    state::{Entry, WidthOverride, WidthState},
};

use super::Work;
use crate::{Access, Operator};

impl Work {
    /// Reads the size and the pods of each group that is about to start. If one no longer fits the window, the next may.
    pub(super) async fn measure_groups(&mut self, access: &Access) -> Result<()> {
        let mut measured = BTreeSet::new();
        while let Some((slot, Change::Nodegroup(planned))) = self.scheduler().startable()
            && measured.insert(planned.name.clone())
        {
            let begun = self.ledger.journal.at(&self.run.root.execution, slot).and_then(|entry| entry.change.width());
            let mut change = GroupChange { width: begun.or(planned.width), ..planned.clone() };
            if begun.is_none() {
                self.narrow(access, &mut change).await?;
            }
            if !self.plan.controls.has_calendar() {
                break;
            }
            let live = if change.strategy.is_managed() {
                access.eks.nodegroup(&change.name).await?.map(|live| (live.desired_size, live.width()))
            } else {
                access.account.auto_scaling().group(&change.name).await?.map(|live| (live.desired, live.batch()))
            };
            if let Some((size, own)) = live {
                schedule::note_size(&mut self.run, &self.plan, &change.name, change.batches_in(size, own));
            }
        }
        Ok(())
    }

    async fn narrow(&mut self, access: &Access, change: &mut GroupChange) -> Result<()> {
        let Some(width) = change.width.as_mut().filter(|width| width.is_auto && width.nodes > 1) else { return Ok(()) };
        let live = access.snapshot(access.cluster().await?).await?;
        let kube = access.kube_of(&live.cluster).await?;
        let mut summary = PodSummary::new(&live, kube.budgets().await?, &[]);
        kube.each_pod(|pod| summary.count(&pod)).await?;
        let scheduler = self.scheduler();
        if let Some((nodes, note)) =
            checks::narrowed(&summary, &change.name, width.nodes, |it| scheduler.has_yet_to_drain(it))
        {
            width.nodes = nodes;
            self.run.say(note);
            self.narrowed.insert(change.name.clone(), *width);
        }
        Ok(())
    }

    /// Continues once the managed group has the width that the entry's roll asks for.
    pub async fn set_width(
        &mut self,
        operator: &Operator,
        entry: &mut Entry,
        live: &Nodegroup,
    ) -> Result<ControlFlow<()>> {
        let Some(config) = width::prepare(entry, live, &mut self.ledger.journal.cleanups, self.now) else {
            return Ok(ControlFlow::Continue(()));
        };
        self.declare(entry).await?;
        let answer = operator.updates.set_width(&live.name, config, &entry.token_for("width")).await?;
        self.run.say(width::answered(entry, config, answer, self.now));
        Ok(ControlFlow::Break(()))
    }

    pub(super) async fn follow_width(&mut self, access: &Access, entry: &mut Entry, id: &UpdateId) -> Result<()> {
        let update = access.eks.update(&entry.change.resource(), id).await?;
        if let Some(note) = width::observe(entry, update.as_ref(), &mut self.ledger.journal.cleanups, self.now) {
            self.run.say(note);
        }
        Ok(())
    }

    /// It asks once, and waits for nothing. The run's cleanup confirms each, and asks again if it must.
    pub(super) async fn return_widths(&mut self, operator: &Operator) -> Result<()> {
        for (group, width) in width::due_back(&self.run, &self.ledger.journal) {
            self.ledger.journal.cleanups.set_width_state(&group, WidthState::Returning, self.now);
            match self.return_width(operator, &group, &width).await {
                Err(error) if error.class == Class::LockLost => return Err(error),
                Err(error) => {
                    self.run.say(format!("nodegroup/{group} keeps its roll's maxUnavailable for now: {error}"))
                }
                Ok(()) => {}
            }
        }
        Ok(())
    }

    async fn return_width(&mut self, operator: &Operator, group: &GroupName, width: &WidthOverride) -> Result<()> {
        let Some(config) = operator.eks.nodegroup(group).await?.and_then(|live| width.undo(&live)) else {
            return Ok(());
        };
        self.records.save_before_change(&mut self.ledger).await?;
        operator.return_width(&self.run, group, config, self.now).await?;
        self.run.say(format!("Putting the maxUnavailable of nodegroup/{group} back to {}.", width.own));
        Ok(())
    }
}
