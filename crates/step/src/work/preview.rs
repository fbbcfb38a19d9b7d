//! Making, reading and deleting a change set for each stack that will change after the control plane.

use std::ops::ControlFlow;

use stepup_core::{
    base::{Code, Outcome, Result},
    cloudformation::Purpose,
    execute::{trial_change_sets, trial_change_sets::Preview},
};

use super::Work;
use crate::{Intent, Operator, Turn};

impl Work {
    /// Breaks while CloudFormation is still making some. One that it objects to ends the run.
    pub async fn preview_stacks(&mut self, operator: &Operator) -> Result<ControlFlow<()>> {
        let plan = self.plan.clone();
        let wanted = trial_change_sets::wanted(&plan, self.run.leg);
        if wanted.is_empty()
            || self.run.previews.is_over()
            || self.run.ending.is_some()
            || !plan.controls.is_open(self.now)
        {
            return Ok(ControlFlow::Continue(()));
        }
        for (stack, (resource, mut ticket)) in self.run.previews.open() {
            match self.stacker(operator).advance(&mut ticket, &resource.to_string(), Intent::Withdraw).await? {
                Turn::Pending => {}
                Turn::StartOver => self.run.previews.repeat(&stack),
                Turn::Withdrawn | Turn::Succeeded => {
                    self.run.say(format!("A trial change set in the stack {} was as planned.", stack.name()));
                    self.run.previews.finish(&stack);
                }
                Turn::Refused(finding) | Turn::Failed(finding, _) => {
                    self.run.stop(Outcome::Blocked, [finding]);
                    self.run.previews.finish(&stack);
                }
            }
        }
        for (stack, preview) in &wanted {
            if self.run.ending.is_none() && self.run.previews.is_due(stack) {
                self.begin_preview(operator, preview).await?;
            }
        }
        if let Some(warning) = self.run.previews.settle(self.now) {
            self.run.warn(warning);
        }
        self.records.save(&mut self.ledger).await?;
        let is_waiting = !self.run.previews.is_over() && self.run.ending.is_none();
        Ok(if is_waiting { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
    }

    async fn begin_preview(&mut self, operator: &Operator, preview: &Preview<'_>) -> Result<()> {
        let Preview { resource, owner, task } = preview;
        let nest = operator.account.nest(&owner.root, &owner.id).await?.filter(|nest| nest.busy().is_none());
        // The plan has tried it on paper in its proper order. Out of turn it may not be possible.
        let Some(Ok(Some(update))) =
            nest.map(|it| it.update(&owner.logical_id, *task, &self.ledger.journal.debts.loans))
        else {
            self.run.warn(preview.skipped());
            self.run.previews.finish(&owner.id);
            return Ok(());
        };
        let token = self.run.previews.token(&self.run.root.execution, &owner.id);
        match self.stacker(operator).submit(&owner.root, &update, token, Purpose::Preview).await {
            Ok(ticket) => {
                self.run.say(format!("Made a trial change set in the stack {}.", owner.stack));
                self.run.previews.begin(&owner.id, resource, ticket, self.now);
            }
            Err(error) if error.is_refusal() => {
                let message =
                    format!("A trial change set for {resource} in the stack {} was refused: {error}", owner.stack);
                let remedy = "Mend what it names, then run again. The deployment's TemplateBuckets and StackPolicyArn grant reads.";
                self.run.stop(Outcome::Blocked, [Code::ChangeSetRefused.blocker(resource, message, remedy)]);
            }
            Err(error) => return Err(error),
        }
        Ok(())
    }
}
