//! Making a planned change through the stack that owns its resource.

use std::ops::ControlFlow;

use stepup_core::{
    base::{Class, Outcome, Result},
    change::Change,
    cloudformation::{Owner, PendingChangeSet, Task},
    execute::{
        stack_update,
        stack_update::{FollowUp, Preparation},
    },
    rollout::rolling_update::RollingUpdate,
    state::{Entry, Part, Progress, Undo},
};

use super::Work;
use crate::{Found, Intent, Operator, StackUpdater};

impl Work {
    pub(super) fn updater<'a>(&'a mut self, operator: &'a Operator) -> StackUpdater<'a> {
        StackUpdater { operator, records: &self.records, ledger: &mut self.ledger }
    }

    /// Starts the stack update that does `task`. Continues if the template already says so.
    pub async fn through_stack(
        &mut self,
        operator: &Operator,
        entry: &mut Entry,
        owner: &Owner,
        task: Task<'_>,
    ) -> Result<ControlFlow<()>> {
        let (chain, now) = (operator.account.chain(&owner.root, &owner.id).await?, self.now);
        let note = match stack_update::prepare(entry, owner, chain.as_ref(), task, &self.ledger.journal.cleanups, now) {
            Preparation::Unneeded => return Ok(ControlFlow::Continue(())),
            Preparation::NotNow(note) => note,
            Preparation::Submit(update) => {
                self.ledger.journal.record(entry.clone());
                match self
                    .updater(operator)
                    .submit(&owner.root, &update, entry.token(), stack_update::purpose_of(task))
                    .await
                {
                    Ok(pending) => stack_update::submitted(entry, owner, task, &update, pending, now),
                    Err(error) if error.is_refusal() => stack_update::refused(entry, &error, now),
                    Err(error) => return Err(error),
                }
            }
        };
        self.run.say(note);
        Ok(ControlFlow::Break(()))
    }

    pub(super) async fn follow_stack(
        &mut self,
        operator: &Operator,
        entry: &mut Entry,
        mut pending: PendingChangeSet,
    ) -> Result<()> {
        let (resource, now) = (entry.change.resource(), self.now);
        let intent = if self.run.ending.is_some() { Intent::Withdraw } else { Intent::Execute };
        let status = self.updater(operator).advance(&mut pending, &resource.to_string(), intent).await?;
        match stack_update::observe(entry, pending, status, &mut self.run, now) {
            FollowUp::Nothing => {}
            FollowUp::Failure(finding) => {
                let updates =
                    if entry.change.is_an_update() { self.updates(operator, &resource).await? } else { Vec::new() };
                stack_update::fail(entry, finding, &updates, now);
            }
            FollowUp::Resource if !entry.change.is_an_update() => self.keep_size(operator, entry).await?,
            FollowUp::Resource => {
                let size_before = if let Change::Nodegroup(group) = &entry.change { group.nodes } else { 0 };
                let found = self.observe(operator, entry).await?;
                if entry.progress == Progress::Intended {
                    entry.set(Progress::Planned, now);
                }
                self.check_size(operator, entry, size_before, &found).await?;
            }
        }
        Ok(())
    }

    /// The size that the resource's template gives it.
    async fn size_in_template(&self, operator: &Operator, entry: &Entry) -> Result<Option<usize>> {
        let Some(owner) = self.plan.stack_of(&entry.change.resource(), Part::Itself) else { return Ok(None) };
        let Some(chain) = operator.account.chain(&owner.root, &owner.id).await? else { return Ok(None) };
        chain.desired_size(&owner.logical_id).map_err(|obstacle| Class::Unexpected.error(obstacle))
    }

    async fn check_size(&mut self, operator: &Operator, entry: &Entry, before: usize, found: &Found) -> Result<()> {
        if let Found::Nodegroup(live, _) = found
            && live.desired_size != before
            && let Some(finding) = stack_update::size_reset(before, live, self.size_in_template(operator, entry).await?)
        {
            if finding.is_blocker() { self.run.stop(Outcome::Failed, [finding]) } else { self.run.warn(finding) }
        }
        Ok(())
    }

    /// A stack update gives a self-managed group its template's size. What that adds is given back like a roll's extra nodes.
    async fn keep_size(&mut self, operator: &Operator, entry: &Entry) -> Result<()> {
        if let Change::Nodegroup(change) = &entry.change
            && let Some(live) = operator.account.auto_scaling().group(&change.name).await?
            && live.desired > change.nodes
            && self.ledger.journal.cleanups.roll(&change.name).is_none()
            && self.size_in_template(operator, entry).await? == Some(live.desired)
        {
            let roll = RollingUpdate::after_reset(&live, change.nodes, self.now);
            self.ledger.journal.cleanups.record(&entry.run, Undo::RestoreGroup { group: change.name.clone(), roll });
        }
        Ok(())
    }
}
