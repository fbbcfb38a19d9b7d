//! The last look at a run's records and its cluster, from which its result is made.

use jiff::Timestamp;
use serde_json::Value;
use stepup_core::{
    base::{Error, Minor, Result, StackName},
    cluster::Snapshot,
    report::{
        result,
        result::{Evidence, RunResult},
    },
    request,
    request::Request,
    state::{Journal, Plan, Run},
};

use crate::{Deployment, Records};

/// Whatever could be read. A run that failed for lack of access must still get its report.
#[derive(Default)]
pub struct Seen {
    /// `None` if the request names no cluster that could have any.
    pub records: Option<Records>,
    pub unreadable: Vec<Error>,
    request: Option<Request>,
    plan: Option<Plan>,
    journal: Journal,
    is_journal_read: bool,
    control_plane: Option<Minor>,
    live: Option<Snapshot>,
}

impl Seen {
    pub async fn read(deployment: &Deployment, run: &mut Run, input: &Value) -> Result<Self> {
        // Parsed again, because a `plan` that failed has left nothing in the payload.
        let mut seen = Self { request: request::parse(input, &run.home()?).ok(), ..Self::default() };
        run.cluster = seen.request.as_ref().map(|request| request.cluster.clone());
        if run.cluster.is_some() {
            let records = deployment.records(run)?;
            let stored = seen.read_records(&records).await;
            let live = seen.read_cluster(deployment, run).await;
            (seen.records, seen.unreadable) =
                (Some(records), [stored, live].into_iter().filter_map(Result::err).collect());
        }
        Ok(seen)
    }

    async fn read_records(&mut self, records: &Records) -> Result<()> {
        (self.journal, self.is_journal_read) = (records.ledger().await?.journal, true);
        self.plan = records.plan().await?;
        Ok(())
    }

    async fn read_cluster(&mut self, deployment: &Deployment, run: &mut Run) -> Result<()> {
        let reader = deployment.reader(run).await?;
        let Some(plan) = &self.plan else {
            self.control_plane = reader.eks.cluster().await?.map(|cluster| cluster.version);
            return Ok(());
        };
        // Someone may have sent the control plane elsewhere since the last change began.
        let may_succeed = run.ending.is_none() && !plan.legs.is_empty();
        let cluster = if may_succeed {
            reader.stop_if_control_plane_moved(run, plan.target, &self.journal).await?
        } else {
            reader.cluster().await?
        };
        self.control_plane = Some(cluster.version);
        self.live = Some(reader.snapshot(cluster).await?);
        Ok(())
    }

    /// Where the run found the control plane, for one that did not live to say.
    pub fn planned_from(&self) -> Option<Minor> {
        self.plan.as_ref().map(|plan| plan.from)
    }

    pub fn conclude(&self, stack: &StackName, run: &Run, input: &Value, now: Timestamp) -> RunResult {
        result::conclude(&Evidence {
            run,
            input,
            stack,
            request: self.request.as_ref(),
            plan: self.plan.as_ref(),
            journal: &self.journal,
            is_journal_read: self.is_journal_read,
            control_plane: self.control_plane,
            live: self.live.as_ref(),
            unreadable: &self.unreadable,
            now,
        })
    }
}
