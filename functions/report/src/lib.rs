//! Ends every run: judges it by the live cluster, stores the report and releases the lock.

use serde::Serialize;
use stepup_core::{
    error::{Error, Result},
    finding::Code,
    journal::Journal,
    live::Snapshot,
    plan::Plan,
    request,
    result::{self, Evidence, RunResult},
    run::Run,
    version::Minor,
};
use stepup_step::{Deployment, Event, Records};

/// What the definition's last states need.
#[derive(Serialize)]
pub struct Verdict {
    status: Status,
    note: String,
    /// The name to fail the execution with.
    error: Option<String>,
    result: RunResult,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
enum Status {
    Succeed,
    Fail,
}

pub async fn handle(
    deployment: &Deployment,
    Event { now, mut run, request: input, attempt }: Event,
) -> Result<Verdict> {
    // Parsed again, because a `plan` that failed has left nothing in the payload.
    let request = request::parse(&input, &run.home()?).ok();
    run.cluster = request.as_ref().map(|request| request.cluster.clone());
    let records = run.cluster.is_some().then(|| deployment.records(&run)).transpose()?;

    let mut seen = Seen::default();
    if let Some(records) = &records {
        seen.read(deployment, records, &run).await;
    }
    if let Some(passing) = seen.unreadable.iter().find(|error| attempt.may_retry(error)) {
        return Err(passing.clone());
    }
    let mut result = result::conclude(&Evidence {
        run: &run,
        input: &input,
        request: request.as_ref(),
        plan: seen.plan.as_ref(),
        journal: &seen.journal,
        control_plane: seen.control_plane,
        live: seen.live.as_ref(),
        unreadable: &seen.unreadable,
        now,
    });
    if let Some(records) = &records {
        match file(records, &mut result).await {
            Err(error) if attempt.may_retry(&error) => return Err(error),
            Err(error) => {
                let remedy =
                    "Check the functions' access to the bucket. The next run takes over any lock that is left.";
                result.findings.push(Code::ReportNotStored.warning(
                    "run",
                    format!("The bucket could not be written: {error}"),
                    remedy,
                ));
            }
            Ok(()) => {}
        }
    }
    let error = result.outcome.error_name();
    let status = if error.is_some() { Status::Fail } else { Status::Succeed };
    Ok(Verdict { status, note: result.summary.clone(), error, result: result.bounded() })
}

async fn file(records: &Records, result: &mut RunResult) -> Result<()> {
    result.report_uri = Some(records.report_uri());
    let stored = records.put_report(result).await.inspect_err(|_| result.report_uri = None);
    records.release_lock().await.and(stored)
}

/// Whatever could be read. A run that failed for lack of access must still get its report.
#[derive(Default)]
struct Seen {
    plan: Option<Plan>,
    journal: Journal,
    control_plane: Option<Minor>,
    live: Option<Snapshot>,
    unreadable: Vec<Error>,
}

impl Seen {
    async fn read(&mut self, deployment: &Deployment, records: &Records, run: &Run) {
        let stored = self.read_records(records).await;
        let live = self.read_cluster(deployment, run).await;
        self.unreadable = [stored, live].into_iter().filter_map(Result::err).collect();
    }

    async fn read_records(&mut self, records: &Records) -> Result<()> {
        self.plan = records.plan().await?;
        self.journal = records.ledger().await?.journal;
        Ok(())
    }

    async fn read_cluster(&mut self, deployment: &Deployment, run: &Run) -> Result<()> {
        let reader = deployment.reader(run).await?;
        if self.plan.is_none() {
            self.control_plane = reader.eks.cluster().await?.map(|cluster| cluster.version);
            return Ok(());
        }
        let cluster = reader.cluster().await?;
        self.control_plane = Some(cluster.version);
        self.live = Some(reader.snapshot(cluster).await?);
        Ok(())
    }
}
