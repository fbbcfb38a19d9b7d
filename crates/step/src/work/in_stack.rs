//! Making a planned change through the stack that owns its resource.

use std::ops::ControlFlow;

use stepup_core::{
    base::{Class, Code, Outcome, Result},
    change::Change,
    cloudformation::{Owner, PendingChangeSet, Purpose, Task},
    execute::{stack_update, stack_update::LOOK_INTERVAL, tracking},
    rollout::rolling_update::RollingUpdate,
    state::{Entry, Part, Progress},
};

use super::Work;
use crate::{Found, Intent, Operator, StackUpdateStatus, StackUpdater};

/// A change needs three stack updates at most. More means that someone else keeps updating the stack.
const ATTEMPTS_MAX: u32 = 20;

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
        let (resource, now) = (entry.change.resource(), self.now);
        let chain = operator.account.chain(&owner.root, &owner.id).await?.filter(|_| entry.attempt < ATTEMPTS_MAX);
        let Some(chain) = chain else {
            let message =
                format!("The stack {} has been deleted, or keeps being updated by someone else.", owner.stack);
            self.abandon(entry, Code::ChangedMeanwhile.blocker(resource, message, "Run again."));
            return Ok(ControlFlow::Break(()));
        };
        if let Some(busy) = chain.busy() {
            self.run.say(tracking::defer(entry, &format!("the stack {} is {}", busy.name, busy.status.0), now));
            return Ok(ControlFlow::Break(()));
        }
        let update = match chain.update(&owner.logical_id, task, &self.ledger.journal.debts.overrides) {
            Ok(Some(update)) => update,
            Ok(None) => return Ok(ControlFlow::Continue(())),
            Err(obstacle) => {
                self.abandon(entry, obstacle.finding(resource, &owner.stack));
                return Ok(ControlFlow::Break(()));
            }
        };

        self.ledger.journal.record(entry.clone());
        let purpose = if matches!(task, Task::Evict(_) | Task::Protect(_)) { Purpose::Switch } else { Purpose::Move };
        match self.updater(operator).submit(&owner.root, &update, entry.token(), purpose).await {
            Ok(pending) => {
                if let (Task::Move(_), Change::Nodegroup(group)) = (task, &mut entry.change) {
                    group.to.release.take_if(|_| update.leaves_release_open(&owner.logical_id));
                }
                let what = match task {
                    Task::Evict(_) => format!("the ForceUpdateEnabled of {resource}"),
                    Task::Protect(_) => format!("the ResolveConflicts of {resource}"),
                    _ => entry.change.to_string(),
                };
                self.run.say(format!("Made a change set in the stack {} for {what}.", owner.root.name()));
                entry.launch(Progress::InStack { pending }, now);
                entry.look_again(LOOK_INTERVAL, now);
            }
            Err(error) if error.is_refusal() => {
                let message = format!("CloudFormation refused a change set for {}: {error}", entry.change);
                self.abandon(
                    entry,
                    Code::UpdateRefused.blocker(resource, message, "Fix what it names, then run again."),
                );
            }
            Err(error) => return Err(error),
        }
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
        match self.updater(operator).advance(&mut pending, &resource.to_string(), intent).await? {
            StackUpdateStatus::Pending => {
                let is_long = pending.is_executed && pending.purpose == Purpose::Move;
                entry.look_again(if is_long { entry.usual_wait(now) } else { LOOK_INTERVAL }, now);
                entry.progress = Progress::InStack { pending };
            }
            StackUpdateStatus::StartOver | StackUpdateStatus::Withdrawn => entry.next_attempt(Progress::Planned, now),
            StackUpdateStatus::Refused(finding) => self.abandon(entry, finding),
            StackUpdateStatus::Failed(finding, cause) => {
                if let Some(note) = cause.and_then(|cause| stack_update::fall_back(entry, &cause, now)) {
                    self.run.say(note);
                    return Ok(());
                }
                self.run.say(&finding.message);
                let updates =
                    if entry.change.is_an_update() { self.updates(operator, &resource).await? } else { Vec::new() };
                stack_update::fail(entry, finding, &updates, now);
            }
            StackUpdateStatus::Succeeded => {
                // The stack's success is not the resource's: live state says whether more is needed.
                self.run.say(format!("The stack {} has been updated.", pending.stack.name()));
                entry.edits.extend(pending.edits);
                if !entry.change.is_an_update() {
                    entry.next_attempt(Progress::Planned, now);
                    return self.keep_size(operator, entry).await;
                }
                let size_before = if let Change::Nodegroup(group) = &entry.change { group.nodes } else { 0 };
                entry.next_attempt(Progress::Intended, now);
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
            && self.size_in_template(operator, entry).await? == Some(live.desired)
        {
            let surge = RollingUpdate::after_reset(&live, change.nodes, self.now);
            self.ledger.journal.debts.surges.entry(change.name.clone()).or_insert(surge);
        }
        Ok(())
    }
}
