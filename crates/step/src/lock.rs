//! Taking, confirming and releasing the cluster's lock.

use jiff::Timestamp;
use stepup_aws::{Condition, ETag};
use stepup_core::{
    base::{Class, Result},
    request::Mode,
    state::{Acquisition, ExecutionState, Lock, LockStatus},
};

use crate::Records;

impl Records {
    async fn lock(&self) -> Result<Option<(Lock, ETag)>> {
        self.store.get(&self.key("lock")).await
    }

    pub async fn acquire_lock(&self, mode: Mode, now: Timestamp) -> Result<Acquisition> {
        if mode == Mode::DryRun {
            return Ok(Acquisition::Unneeded);
        }
        let condition = match self.lock().await? {
            None => Condition::IfAbsent,
            Some((lock, _)) if lock.holder == self.root.execution => return Ok(Acquisition::Held),
            Some((lock, etag)) => match lock.claim(self.executions.state(&lock.holder).await?, mode, now) {
                LockStatus::TakeOver => Condition::IfUnchanged(etag),
                LockStatus::After(wait) => return Ok(Acquisition::After(wait, lock.holder)),
                LockStatus::AfterCleanup(wait) => return Ok(Acquisition::AfterCleanup(wait, lock.holder)),
                LockStatus::Busy => return Ok(Acquisition::Busy(lock.holder)),
            },
        };
        let only_cleans_up = mode == Mode::Cleanup;
        // An aborted run that keeps its lock can still be redriven.
        if only_cleans_up && self.ledger().await?.journal.cleanups.is_empty() {
            return Ok(Acquisition::Unneeded);
        }
        let ours = Lock { holder: self.root.execution.clone(), taken_at: now, only_cleans_up };
        match self.store.put(&self.key("lock"), &ours, condition).await? {
            Some(_) => Ok(Acquisition::Held),
            None => Err(Class::Transient.error("another run reached for the cluster's lock at the same moment")),
        }
    }

    /// Redrive can revive a run whose lock was taken over, and a child can outlive its stopped parent.
    pub(crate) async fn confirm_lock(&self) -> Result<()> {
        let ours = &self.root.execution;
        let (lock, state) = futures_util::try_join!(self.lock(), self.executions.state(ours))?;
        match (lock, state) {
            (None, _) => Err(Class::LockLost.error("the cluster's lock is gone")),
            (Some((lock, _)), _) if lock.holder != *ours => {
                Err(Class::LockLost.error(format!("the cluster's lock has passed to {}", lock.holder)))
            }
            (_, ExecutionState::Ended(at)) => Err(Class::LockLost.error(format!("this run was stopped at {at}"))),
            _ => Ok(()),
        }
    }

    /// By any run, even one that has ended.
    pub async fn is_locked(&self) -> Result<bool> {
        Ok(self.lock().await?.is_some())
    }

    pub async fn holds_lock(&self) -> Result<bool> {
        Ok(self.lock().await?.is_some_and(|(lock, _)| lock.holder == self.root.execution))
    }

    pub async fn release_lock(&self) -> Result<()> {
        match self.lock().await? {
            Some((lock, etag)) if lock.holder == self.root.execution => {
                self.store.delete(&self.key("lock"), etag).await
            }
            _ => Ok(()),
        }
    }
}
