//! Making, reading and deleting a change set for each stack that will change after the control plane.

use std::ops::ControlFlow;

use stepup_core::{
    base::{Code, Outcome, Result},
    cloudformation::{Purpose, StackUpdateStatus},
    execute::{trial_change_sets, trial_change_sets::TrialChangeSet},
};

use super::Work;
use crate::{Intent, Operator};

impl Work {
    /// Breaks while CloudFormation is still making some. One that it objects to ends the run.
    pub async fn try_change_sets(&mut self, operator: &Operator) -> Result<ControlFlow<()>> {
        let plan = self.plan.clone();
        let wanted = trial_change_sets::wanted(&plan, self.run.leg);
        if wanted.is_empty()
            || self.run.trial_change_sets.is_over()
            || self.run.ending.is_some()
            || !plan.controls.is_open(self.now)
        {
            return Ok(ControlFlow::Continue(()));
        }
        for (stack, (resource, mut pending)) in self.run.trial_change_sets.open() {
            match self.updater(operator).advance(&mut pending, &resource.to_string(), Intent::Withdraw).await? {
                StackUpdateStatus::Pending => {}
                StackUpdateStatus::StartOver => self.run.trial_change_sets.repeat(&stack),
                StackUpdateStatus::Withdrawn | StackUpdateStatus::Succeeded => {
                    self.run.say(format!("A trial change set in the stack {} was as planned.", stack.name()));
                    self.run.trial_change_sets.finish(&stack);
                }
                StackUpdateStatus::Refused(finding) | StackUpdateStatus::Failed(finding, _) => {
                    self.run.stop(Outcome::Blocked, [finding]);
                    self.run.trial_change_sets.finish(&stack);
                }
            }
        }
        for (stack, preview) in &wanted {
            if self.run.ending.is_none() && self.run.trial_change_sets.is_due(stack) {
                self.begin_trial(operator, preview).await?;
            }
        }
        if let Some(warning) = self.run.trial_change_sets.settle(self.now) {
            self.run.warn(warning);
        }
        self.records.save(&mut self.ledger).await?;
        let is_waiting = !self.run.trial_change_sets.is_over() && self.run.ending.is_none();
        Ok(if is_waiting { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
    }

    async fn begin_trial(&mut self, operator: &Operator, preview: &TrialChangeSet<'_>) -> Result<()> {
        let TrialChangeSet { resource, owner, task } = preview;
        let chain = operator.account.chain(&owner.root, &owner.id).await?.filter(|chain| chain.busy().is_none());
        // The plan has tried it on paper in its proper order. Out of turn it may not be possible.
        let Some(Ok(Some(update))) =
            chain.map(|it| it.update(&owner.logical_id, *task, &self.ledger.journal.cleanups.overrides()))
        else {
            self.run.warn(preview.skipped());
            self.run.trial_change_sets.finish(&owner.id);
            return Ok(());
        };
        let token = self.run.trial_change_sets.token(&self.run.root.execution, &owner.id);
        match self.updater(operator).submit(&owner.root, &update, token, Purpose::Preview).await {
            Ok(pending) => {
                self.run.say(format!("Made a trial change set in the stack {}.", owner.stack));
                self.run.trial_change_sets.begin(&owner.id, resource, pending, self.now);
            }
            Err(error) if error.is_refusal() => {
                let message =
                    format!("A trial change set for {resource} in the stack {} was refused: {error}", owner.stack);
                let remedy = "Fix what it names, then run again. The deployment's TemplateBuckets and StackPolicyArn grant reads.";
                self.run.stop(Outcome::Blocked, [Code::ChangeSetRefused.blocker(resource, message, remedy)]);
            }
            Err(error) => return Err(error),
        }
        Ok(())
    }
}
