//! Word between people and a run. Each side writes first and reads second, so one of them always sees the other.

use stepup_aws::Condition;
use stepup_core::{
    base::{Direction, Result},
    state::{ApprovalDecision, Run, Signal, Signals, SleepingRun},
};

use crate::Records;

impl Records {
    pub async fn stop_signal(&self) -> Result<Option<Signal>> {
        Ok(self.store.get(&self.key("stop")).await?.map(|(signal, _)| signal))
    }

    /// An approver's word that this rollback need not wait for a window or the end of a freeze.
    pub async fn calendar_override(&self, direction: Direction) -> Result<Option<Signal>> {
        if direction == Direction::Up {
            return Ok(None);
        }
        let found = self.store.get::<Signal>(&self.key("override")).await?;
        Ok(found.map(|(signal, _)| signal).filter(|signal| signal.is_for(&self.root)))
    }

    /// It is written before the run that it names is started.
    pub async fn send_calendar_override(&self, signal: &Signal) -> Result<()> {
        self.store.put(&self.key("override"), signal, Condition::Always).await.map(drop)
    }

    pub async fn signals(&self) -> Result<Signals> {
        let ruling = self.store.get(&self.key("approval")).await?.map(|(ruling, _)| ruling);
        Ok(Signals { stop: self.stop_signal().await?, ruling })
    }

    /// What this run is waiting for, if it is asleep.
    pub async fn parked(&self) -> Result<Option<SleepingRun>> {
        let parked = self.store.get::<SleepingRun>(&self.key("hold")).await?;
        Ok(parked.map(|(parked, _)| parked).filter(|parked| parked.run == self.root.execution))
    }

    pub async fn park(&self, run: &Run, parked: &SleepingRun) -> Result<()> {
        self.confirm_lock().await?;
        self.store.put(&self.key("hold"), parked, Condition::Always).await?;
        if self.signals().await?.would_wake(run) { self.executions.wake(&parked.token).await } else { Ok(()) }
    }

    pub async fn unpark(&self) -> Result<()> {
        match self.store.get::<SleepingRun>(&self.key("hold")).await? {
            Some((parked, etag)) if parked.run == self.root.execution => {
                self.store.delete(&self.key("hold"), etag).await
            }
            _ => Ok(()),
        }
    }

    /// Returns whether the run was asleep.
    pub async fn send_stop(&self, signal: &Signal) -> Result<bool> {
        self.store.put(&self.key("stop"), signal, Condition::Always).await?;
        self.wake().await
    }

    pub async fn send_decision(&self, ruling: &ApprovalDecision) -> Result<()> {
        self.store.put(&self.key("approval"), ruling, Condition::Always).await?;
        self.wake().await.map(drop)
    }

    async fn wake(&self) -> Result<bool> {
        let Some(parked) = self.parked().await? else { return Ok(false) };
        self.executions.wake(&parked.token).await.map(|()| true)
    }
}
