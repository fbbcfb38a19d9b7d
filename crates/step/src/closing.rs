//! The last look at a run's records and its cluster, from which its result is made.

use std::ops::ControlFlow;

use futures_util::join;
use jiff::{SignedDuration, Timestamp};
use serde_json::Value;
use stepup_core::{
    base::{Error, Minor, Result, StackName},
    cluster::{Controllers, Snapshot, Update, Versions},
    execute::{
        control_plane,
        health::{self, LastLook},
    },
    report::{
        result,
        result::{Evidence, PlannedRollback, RunResult},
    },
    request,
    request::Request,
    rollout::settling::{Occasion, Suspect},
    state::{Journal, Plan, Run},
};

use crate::{Access, Deployment, Look, Records, Watcher};

/// Whatever could be read. A run that failed for lack of access must still get its report.
#[derive(Default)]
pub struct Seen {
    /// `None` if the request names no cluster that could have any.
    pub records: Option<Records>,
    /// `None` if its role could not be assumed.
    pub reader: Option<Access>,
    pub unreadable: Vec<Error>,
    pub planned_rollbacks: Vec<PlannedRollback>,
    pub versions: Versions,
    /// The control plane's, if the last look needed them.
    pub cluster_updates: Option<Vec<Update>>,
    request: Option<Request>,
    plan: Option<Plan>,
    journal: Journal,
    is_journal_read: bool,
    control_plane: Option<Minor>,
    live: Option<Snapshot>,
    watcher: Option<Watcher>,
    /// What the last look found unwell, if the run has changed or tested anything.
    suspects: Vec<Suspect>,
}

impl Seen {
    pub async fn read(deployment: &Deployment, run: &mut Run, input: &Value, now: Timestamp) -> Result<Self> {
        // Parsed again, because a `plan` that failed has left nothing in the payload.
        let mut seen = Self { request: request::parse(input, &run.home()?).ok(), ..Self::default() };
        run.cluster = seen.request.as_ref().map(|request| request.cluster.clone());
        if run.cluster.is_some() {
            let records = deployment.records(run)?;
            let (stored, reader) = join!(seen.read_records(&records), deployment.reader(run));
            if let Some(plan) = &mut seen.plan {
                plan.add_unforeseen(run);
            }
            let live = match reader {
                Ok(reader) => seen.read_cluster(reader, run, now).await,
                Err(error) => Err(error),
            };
            (seen.records, seen.unreadable) =
                (Some(records), [stored, live].into_iter().filter_map(Result::err).collect());
        }
        Ok(seen)
    }

    async fn read_records(&mut self, records: &Records) -> Result<()> {
        let (ledger, plan, watcher) = join!(records.ledger(), records.plan(), records.watcher());
        (self.journal, self.is_journal_read) = (ledger?.journal, true);
        self.plan = plan?;
        self.watcher = watcher?;
        Ok(())
    }

    async fn read_cluster(&mut self, reader: Access, run: &mut Run, now: Timestamp) -> Result<()> {
        let reader = &*self.reader.insert(reader);
        let Some(plan) = &self.plan else {
            self.control_plane = reader.eks.cluster().await?.map(|cluster| cluster.version);
            return Ok(());
        };
        // Someone may have sent the control plane elsewhere since the last change began.
        let may_succeed = run.ending.is_none() && !plan.legs.is_empty();
        let cluster = if may_succeed {
            let (cluster, updates) = reader.cluster_and_updates(&self.journal).await?;
            control_plane::stop_if_moved(run, plan.target, cluster.version, &updates);
            self.cluster_updates = Some(updates);
            cluster
        } else {
            reader.cluster().await?
        };
        self.control_plane = Some(cluster.version);
        let live = self.live.insert(reader.snapshot(cluster).await?);
        if let Some(watcher) = &mut self.watcher
            && (may_succeed || self.journal.of(&run.root.execution).any(|entry| entry.slot.is_some()))
        {
            let (kube, nodes, version) = (&reader.kube_of(&live.cluster).await?, &live.nodes, live.cluster.version);
            // A run that has stopped short gets a whole look, which may show why.
            let occasion = if run.ending.is_some() { Occasion::AfterChange } else { Occasion::End };
            self.suspects =
                watcher.look(Look { kube, nodes, version, controls: &plan.controls, occasion, now }).await?;
            self.suspects.extend(health::suspects(run, live, &plan.baseline, &self.journal, now));
            if occasion == Occasion::End {
                self.suspects.extend(health::still_updating(live));
            }
        }
        Ok(())
    }

    /// Judges the cluster's health a last time. Breaks with how long to wait if something may yet recover.
    pub fn judge_health(&mut self, run: &mut Run, look: LastLook, now: Timestamp) -> ControlFlow<SignedDuration> {
        let (Some(watcher), Some(plan), Some(live), []) =
            (&mut self.watcher, &self.plan, &self.live, &self.unreadable[..])
        else {
            return ControlFlow::Continue(());
        };
        health::explain_blocked_drain(run, &self.journal, &self.suspects);
        health::last_look(run, &mut watcher.watch, &self.suspects, look, now)?;
        health::warn_of_vanished_workloads(run, &watcher.watch, &plan.controls);
        health::warn_of_dead_nodes(run, &live.nodes, &plan.baseline, Occasion::End, now);
        ControlFlow::Continue(())
    }

    pub async fn save_watch(&self) -> Result<()> {
        match self.watcher.as_ref().zip(self.records.as_ref()) {
            Some((watcher, records)) => watcher.save(records).await,
            None => Ok(()),
        }
    }

    /// As the last look found them, if it read them.
    pub fn controllers(&self) -> Option<&Controllers> {
        self.watcher.as_ref()?.controllers.as_ref()
    }

    /// Where the run found the control plane, for one that did not live to say.
    pub fn planned_from(&self) -> Option<Minor> {
        self.plan.as_ref().map(|plan| plan.from)
    }

    pub fn conclude(&self, stack: &StackName, run: &Run, input: &Value, now: Timestamp) -> RunResult {
        result::conclude(&self.evidence(stack, run, input, now))
    }

    pub fn evidence<'a>(
        &'a self,
        stack: &'a StackName,
        run: &'a Run,
        input: &'a Value,
        now: Timestamp,
    ) -> Evidence<'a> {
        Evidence {
            run,
            input,
            stack,
            request: self.request.as_ref(),
            plan: self.plan.as_ref(),
            journal: &self.journal,
            is_journal_read: self.is_journal_read,
            control_plane: self.control_plane,
            live: self.live.as_ref(),
            watch: self.watcher.as_ref().map(|watcher| &watcher.watch),
            planned_rollbacks: &self.planned_rollbacks,
            versions: &self.versions,
            unreadable: &self.unreadable,
            now,
        }
    }
}
