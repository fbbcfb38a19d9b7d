//! One stack update, from its change set to its end.

use stepup_aws::TemplateSource;
use stepup_core::{
    base::{Class, Finding, IdempotencyToken, Result, StackId},
    cloudformation::{Event, Purpose, StackUpdate, Step, Ticket, root_cause},
};

use crate::{Ledger, Operator, Records};

/// CloudFormation's limit for a template in the request itself.
const INLINE_BYTES_MAX: usize = 51_200;

pub struct Stacker<'a> {
    pub operator: &'a Operator,
    pub records: &'a Records,
    pub ledger: &'a mut Ledger,
}

pub enum Turn {
    Pending,
    Succeeded,
    StartOver,
    /// It was as planned, and was deleted unexecuted.
    Withdrawn,
    /// Nothing was executed.
    Refused(Finding),
    /// With the failure that caused the others.
    Failed(Finding, Option<Event>),
}

/// What to do with a change set that is ready and has not been executed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Intent {
    Execute,
    Withdraw,
}

impl Stacker<'_> {
    /// Makes the change set. Nothing is executed until [`Self::advance`] has read it.
    pub async fn submit(
        &mut self,
        root: &StackId,
        update: &StackUpdate,
        token: IdempotencyToken,
        purpose: Purpose,
    ) -> Result<Ticket> {
        let (expectation, edits) = (update.expectation.clone(), update.edits.clone());
        let mut ticket = Ticket { stack: root.clone(), token, expectation, purpose, is_executed: false, edits };
        if self.ledger.journal.root_only.contains(root) {
            self.check_nested_templates(update).await?;
            ticket.expectation.is_root_only = true;
        }
        let debts = &mut self.ledger.journal.debts;
        debts.change_sets.insert((root.clone(), ticket.change_set()));
        if purpose != Purpose::Preview {
            // The earlier loans stay on record too, since this update may never happen.
            debts.loans.retain(|loan| !update.loans.contains(loan));
            debts.loans.extend(update.loans.clone());
        }
        self.records.save_before_change(self.ledger).await?;

        let source = match &update.body {
            None => TemplateSource::Previous,
            Some(body) if body.len() <= INLINE_BYTES_MAX => TemplateSource::Inline(body),
            Some(body) => TemplateSource::Url(self.records.store.put_template(body).await?),
        };
        self.operator.account.change_sets().create(&ticket, update, source).await?;
        Ok(ticket)
    }

    /// Stands in for the nested stacks' change sets: an update fetches each one's template anew.
    async fn check_nested_templates(&self, update: &StackUpdate) -> Result<()> {
        let refusal =
            |why: String| Class::Refused.error(format!("no change set can be made for its nested stacks, and {why}"));
        for (object, stack) in update.nest().unreviewed_templates().map_err(|it| refusal(it.to_string()))? {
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
    pub async fn advance(&mut self, ticket: &mut Ticket, resource: &str, intent: Intent) -> Result<Turn> {
        let (sets, name) = (self.operator.account.change_sets(), ticket.change_set());
        // In this order, a change set that has ended is never paired with the status from before it began.
        let set = sets.describe(&ticket.stack, &name).await?;
        let status = sets.stack_status(&ticket.stack).await?;
        let turn = match ticket.next(set.as_ref(), &status) {
            Step::Wait => return Ok(Turn::Pending),
            Step::Execute if intent == Intent::Withdraw => Turn::Withdrawn,
            step @ (Step::Execute | Step::Follow) => {
                if step == Step::Execute {
                    self.records.save_before_change(self.ledger).await?;
                    sets.execute(ticket).await?;
                }
                ticket.is_executed = true;
                return Ok(Turn::Pending);
            }
            Step::Succeeded => Turn::Succeeded,
            Step::Failed => {
                let cause = root_cause(&sets.failures(&ticket.stack).await?).cloned();
                Turn::Failed(ticket.failure(resource, &status, cause.as_ref()), cause)
            }
            Step::StartOver => Turn::StartOver,
            Step::LeaveNestedOut => {
                self.ledger.journal.root_only.insert(ticket.stack.clone());
                Turn::StartOver
            }
            Step::Refuse(why) => Turn::Refused(ticket.refusal(resource, &why)),
        };
        if set.is_some() && matches!(turn, Turn::StartOver | Turn::Withdrawn | Turn::Refused(_)) {
            self.records.save_before_change(self.ledger).await?;
            sets.delete(&ticket.stack, &name).await?;
        }
        let stack = self.operator.account.stack(&ticket.stack).await?;
        let stack =
            stack.ok_or_else(|| Class::Refused.error(format!("the stack {} has been deleted", ticket.stack.name())))?;
        self.ledger.journal.debts.change_sets.remove(&(ticket.stack.clone(), name));
        self.ledger.journal.debts.reconcile(&stack);
        Ok(turn)
    }
}
