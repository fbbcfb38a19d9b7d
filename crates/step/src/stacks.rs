//! One stack update, from its change set to its end.

use stepup_aws::TemplateSource;
use stepup_core::{
    base::{Class, IdempotencyToken, Result, StackId},
    cloudformation::{ChangeSetStep, PendingChangeSet, Purpose, StackUpdate, StackUpdateStatus, root_cause},
    state::{CleanupId, Undo},
};

use crate::{Ledger, Operator, Records};

/// CloudFormation's limit for a template in the request itself.
const INLINE_BYTES_MAX: usize = 51_200;

pub struct StackUpdater<'a> {
    pub operator: &'a Operator,
    pub records: &'a Records,
    pub ledger: &'a mut Ledger,
}

/// What to do with a change set that is ready and has not been executed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Intent {
    Execute,
    Withdraw,
}

impl StackUpdater<'_> {
    /// Makes the change set. Nothing is executed until [`Self::advance`] has read it.
    pub async fn submit(
        &mut self,
        root: &StackId,
        update: &StackUpdate,
        token: IdempotencyToken,
        purpose: Purpose,
    ) -> Result<PendingChangeSet> {
        let (expectation, edits) = (update.expectation.clone(), update.edits.clone());
        let mut pending =
            PendingChangeSet { stack: root.clone(), token, expectation, purpose, is_executed: false, edits };
        if self.ledger.journal.root_only.contains(root) {
            self.check_nested_templates(update).await?;
            pending.expectation.is_root_only = true;
        }
        let (cleanups, owner) = (&mut self.ledger.journal.cleanups, self.records.execution());
        cleanups.record(owner, Undo::DeleteChangeSet { stack: root.clone(), name: pending.change_set() });
        if purpose != Purpose::Preview {
            cleanups.record_overrides(owner, root, &update.overrides);
        }
        self.records.save_before_change(self.ledger).await?;

        let source = match &update.body {
            None => TemplateSource::Previous,
            Some(body) if body.len() <= INLINE_BYTES_MAX => TemplateSource::Inline(body),
            Some(body) => TemplateSource::Url(self.records.store.put_template(body).await?),
        };
        self.operator.account.change_sets().create(&pending, update, source).await?;
        Ok(pending)
    }

    /// Stands in for the nested stacks' change sets: an update fetches each one's template anew.
    async fn check_nested_templates(&self, update: &StackUpdate) -> Result<()> {
        let refusal =
            |why: String| Class::Refused.error(format!("no change set can be made for its nested stacks, and {why}"));
        for (object, stack) in update.chain().unreviewed_templates().map_err(|it| refusal(it.to_string()))? {
            if !self.operator.account.nested_template(&object).await?.is_some_and(|text| stack.has_template(&text)) {
                return Err(refusal(format!(
                    "s3://{}/{} is not the template that {} has",
                    object.bucket, object.key, stack.name
                )));
            }
        }
        Ok(())
    }

    /// `resource` is what the update is for, in findings.
    pub async fn advance(
        &mut self,
        pending: &mut PendingChangeSet,
        resource: &str,
        intent: Intent,
    ) -> Result<StackUpdateStatus> {
        let (sets, name) = (self.operator.account.change_sets(), pending.change_set());
        // In this order, a change set that has ended is never paired with the status from before it began.
        let set = sets.describe(&pending.stack, &name).await?;
        let status = sets.stack_status(&pending.stack).await?;
        let turn = match pending.next(set.as_ref(), &status) {
            ChangeSetStep::Wait => return Ok(StackUpdateStatus::Pending),
            ChangeSetStep::Execute if intent == Intent::Withdraw => StackUpdateStatus::Withdrawn,
            step @ (ChangeSetStep::Execute | ChangeSetStep::Follow) => {
                if step == ChangeSetStep::Execute {
                    self.records.save_before_change(self.ledger).await?;
                    sets.execute(pending).await?;
                }
                pending.is_executed = true;
                return Ok(StackUpdateStatus::Pending);
            }
            ChangeSetStep::Succeeded => StackUpdateStatus::Succeeded,
            ChangeSetStep::Failed => {
                let cause = root_cause(&sets.failures(&pending.stack).await?).cloned();
                StackUpdateStatus::Failed(pending.failure(resource, &status, cause.as_ref()), cause)
            }
            ChangeSetStep::StartOver => StackUpdateStatus::StartOver,
            ChangeSetStep::LeaveNestedOut => {
                self.ledger.journal.root_only.insert(pending.stack.clone());
                StackUpdateStatus::StartOver
            }
            ChangeSetStep::Refuse(why) => StackUpdateStatus::Refused(pending.refusal(resource, &why)),
        };
        if set.is_some()
            && matches!(
                turn,
                StackUpdateStatus::StartOver | StackUpdateStatus::Withdrawn | StackUpdateStatus::Refused(_)
            )
        {
            self.records.save_before_change(self.ledger).await?;
            sets.delete(&pending.stack, &name).await?;
        }
        let stack = self.operator.account.stack(&pending.stack).await?;
        let stack = stack
            .ok_or_else(|| Class::Refused.error(format!("the stack {} has been deleted", pending.stack.name())))?;
        self.ledger.journal.cleanups.forget(&CleanupId::ChangeSet(name));
        self.ledger.journal.cleanups.reconcile(&stack);
        Ok(turn)
    }
}
