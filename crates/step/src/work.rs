//! A step's view of a planned run, and the one way in which it asks EKS for an update.

use jiff::Timestamp;
use stepup_core::{
    change::Change,
    error::{Class, Result},
    follow,
    journal::{Entry, Progress},
    live::Answer,
    plan::{Plan, Slot},
    run::Run,
    schedule::{self, Board},
    version::Minor,
};

use crate::{Deployment, Event, Found, Ledger, Operator, Records};

pub struct Work {
    pub run: Run,
    pub now: Timestamp,
    pub plan: Plan,
    pub ledger: Ledger,
    pub records: Records,
}

impl Work {
    pub async fn open(deployment: &Deployment, Event { now, run, .. }: Event) -> Result<Self> {
        let records = deployment.records(&run)?;
        let (plan, ledger) = futures_util::try_join!(records.required_plan(), records.ledger())?;
        Ok(Self { run, now, plan, ledger, records })
    }

    /// The Kubernetes version of the leg that is under way.
    pub fn version(&self) -> Result<Minor> {
        self.plan.version_of(self.run.leg)
    }

    pub fn board(&self) -> Board<'_> {
        Board::new(&self.plan, &self.ledger.journal, &self.run, self.now)
    }

    /// The slot's entry in the journal, or a new one for `change`.
    pub fn entry(&self, slot: Slot, change: &Change) -> Entry {
        let execution = &self.run.root.execution;
        let known = self.ledger.journal.at(execution, slot).cloned();
        known.unwrap_or_else(|| Entry::intend(execution, Some(slot), change.clone(), self.now))
    }

    /// Writes `entry` down and confirms the lock. Nothing in the cluster may change before this returns.
    pub async fn declare(&mut self, entry: &Entry) -> Result<()> {
        self.ledger.journal.record(entry.clone());
        self.records.save_before_change(&mut self.ledger).await
    }

    /// Looks at the resource, adopts an update that already makes the change, and only otherwise calls `ask`.
    pub async fn start_update(
        &mut self,
        operator: &Operator,
        mut entry: Entry,
        ask: impl AsyncFnOnce(&Entry, &Found) -> Option<Result<Answer>>,
    ) -> Result<()> {
        let resource = entry.change.resource();
        // Updates first: one that ends between the two reads then shows in at least one of them.
        let running = operator.running_updates(&resource).await?;
        let found = operator.find(&resource).await?;
        if let Some(note) = follow::prepare(&mut entry, found.subject(), &running, self.now) {
            self.run.say(note);
        }
        if entry.progress == Progress::Intended {
            self.declare(&entry).await?;
            let misrouted = || Class::Unexpected.error(format!("this step cannot make the change {}", entry.change));
            let answer = ask(&entry, &found).await.ok_or_else(misrouted)??;
            self.run.say(follow::answered(&mut entry, answer, self.now));
        }
        self.ledger.journal.record(entry);
        Ok(())
    }

    /// Saves the journal and points the run at its next step.
    pub async fn finish(mut self) -> Result<Run> {
        self.records.save(&mut self.ledger).await?;
        Ok(schedule::steer(self.run, &self.plan, &self.ledger.journal, self.now))
    }
}
