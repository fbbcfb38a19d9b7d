//! One step of a rollout: seeing how its runs and its bake stand, and starting the runs that are due.

use futures_util::{StreamExt, TryStreamExt, stream};
use jiff::Timestamp;
use stepup_aws::{AccessMode, Condition, ETag, Execution};
use stepup_core::{
    base::{Class, ClusterArn, Error, Outcome, Result},
    fleet::{AccessGap, Member, Pause, Rollout, RunKind},
    request::fleet::FleetRequest,
    state::{ExecutionState, Signal},
};
use stepup_step::{Deployment, RolloutRecords, Settings};

use crate::{FAN_OUT, Next, Part, bake, begin, proven_by};

/// Each takes 9 of an execution's 25,000 history events, and the rest is room for retries.
const STEPS_MAX: u32 = 1_500;

pub(crate) async fn advance(deployment: &Deployment, Part { root, steps, .. }: Part, now: Timestamp) -> Result<Part> {
    // A child can outlive its stopped parent.
    if let ExecutionState::Ended(at) = deployment.executions().state(&root.execution).await? {
        return Err(Class::LockLost.error(format!("this rollout was stopped at {at}")));
    }
    let records = deployment.rollout_records(&root);
    let (rollout, etag) =
        records.rollout().await?.ok_or_else(|| Class::Unexpected.error("the rollout is not in the bucket"))?;
    let mut work =
        Work { deployment, request: rollout.request()?, stored: (rollout.clone(), etag), rollout, records, now };
    if steps == 0 {
        // Another may have taken its clusters between an abort and a redrive.
        begin::claim(deployment, &mut work.rollout, &work.request, now).await?;
    }
    let (pause, note) = (work.step().await?, work.rollout.take_note());
    let (status, wait) = match pause {
        None => return Ok(Part::then(Next::Report, root, note)),
        Some(_) if steps >= STEPS_MAX => return Ok(Part::then(Next::Continue, root, note)),
        Some(Pause::ForClusters(wait)) => (Next::Wait, wait),
        Some(Pause::ForApproval(wait)) => (Next::Approval, wait),
    };
    Ok(Part { steps: steps + 1, wait_seconds: wait.as_secs(), ..Part::then(status, root, note) })
}

struct Work<'a> {
    deployment: &'a Deployment,
    records: RolloutRecords,
    request: FleetRequest,
    rollout: Rollout,
    stored: (Rollout, ETag),
    now: Timestamp,
}

impl Work<'_> {
    async fn step(&mut self) -> Result<Option<Pause>> {
        let under_way = self.follow_runs().await?;
        for member in self.rollout.looks_due(&self.request, self.now) {
            let look = bake::look(self.deployment, &self.rollout, &self.request, &member, self.now).await?;
            self.rollout.note_look(&member.arn, look);
        }
        let pause = self.rollout.advance(&self.request, &self.records.signals().await?, self.now);
        if let Some(stage) = self.rollout.stage_lacking_versions() {
            let proven = proven_by(&self.deployment.store(), self.rollout.reports_before(stage)).await?;
            self.rollout.give_versions(stage, self.records.put_versions(stage, &proven).await?);
        }
        self.save().await?;
        if self.rollout.is_ending() {
            self.call_off_sleeping_runs(&under_way).await?;
        } else {
            self.start_runs(&under_way).await?;
        }
        self.send_news().await;
        self.save().await.map(|()| pause)
    }

    async fn save(&mut self) -> Result<()> {
        if self.rollout != self.stored.0 {
            let etag = self.records.save(&self.rollout, Condition::IfUnchanged(self.stored.1.clone())).await?;
            self.stored = (self.rollout.clone(), etag);
        }
        Ok(())
    }

    fn running(&self) -> impl Iterator<Item = (&Member, &str, RunKind)> {
        self.rollout.members().iter().filter_map(|member| member.running().map(|(name, kind)| (member, name, kind)))
    }

    /// Notes the runs that have ended, and gives those that are under way.
    async fn follow_runs(&mut self) -> Result<Vec<(ClusterArn, Execution)>> {
        let (executions, machine) = (self.deployment.executions(), &self.deployment.settings.state_machine);
        let describe = async |(member, name, kind): (&Member, &str, RunKind)| {
            Ok((member.arn.clone(), kind, executions.describe(&machine.execution(name)).await?))
        };
        let described: Result<Vec<_>> =
            stream::iter(self.running()).map(describe).buffered(FAN_OUT).try_collect().await;
        let mut under_way = Vec::new();
        for (cluster, kind, execution) in described? {
            match execution {
                Some(Execution { end: Some(end), .. }) => {
                    self.rollout.note_end(&cluster, end.result.as_ref(), &end.status, end.at);
                    if let Some(result) = end.result.filter(|_| kind == RunKind::DryRun) {
                        self.look_past_dry_run(&cluster, result.outcome).await?;
                    }
                }
                Some(execution) => under_way.push((cluster, execution)),
                None => self.rollout.note_unstarted(&cluster, self.now),
            }
        }
        Ok(under_way)
    }

    /// A dry run takes no lock, and does not use the operator.
    async fn look_past_dry_run(&mut self, cluster: &ClusterArn, outcome: Outcome) -> Result<()> {
        match outcome {
            Outcome::UpToDate if self.deployment.records_of(cluster, &self.rollout.root).is_locked().await? => {
                self.rollout.note_locked(cluster)
            }
            Outcome::Planned if let Some(gap) = self.access_gap(cluster).await? => {
                self.rollout.note_missing_access(&self.request, cluster, &gap, self.now)?
            }
            _ => {}
        }
        Ok(())
    }

    /// A cluster that maps both roles in `aws-auth` shows none.
    async fn access_gap(&self, cluster: &ClusterArn) -> Result<Option<AccessGap>> {
        let eks = self
            .deployment
            .reader_in(&cluster.location, &self.rollout.root.execution)
            .await?
            .cluster(&cluster.name)
            .eks();
        let has_entry =
            async |role: &str| Ok::<_, Error>(eks.access_entry(&cluster.location.role_arn(role)).await?.is_some());
        let Settings { reader_role, operator_role, .. } = &self.deployment.settings;
        if eks.access_mode().await? == AccessMode::ConfigMap {
            return Ok(None);
        }
        match has_entry(operator_role).await {
            Ok(true) => Ok(None),
            Ok(false) => Ok(has_entry(reader_role).await?.then_some(AccessGap::OperatorNotEnrolled)),
            Err(error) if error.class == Class::AccessDenied => Ok(Some(AccessGap::OldRoles(error))),
            Err(error) => Err(error),
        }
    }

    /// Starting one that has been started already does nothing, since it has the same name.
    async fn start_runs(&self, under_way: &[(ClusterArn, Execution)]) -> Result<()> {
        let executions = self.deployment.executions();
        for (member, name, _) in
            self.running().filter(|(member, ..)| under_way.iter().all(|(arn, _)| *arn != member.arn))
        {
            executions
                .start(&self.deployment.settings.state_machine, name, &self.rollout.input_for(&self.request, member))
                .await?;
        }
        Ok(())
    }

    /// A run that is waiting for its first window or approval has not begun, and must not begin days after a stop.
    async fn call_off_sleeping_runs(&mut self, under_way: &[(ClusterArn, Execution)]) -> Result<()> {
        for (cluster, Execution { root, .. }) in under_way {
            let records = self.deployment.records_of(cluster, root);
            if records.parked().await?.is_some()
                && records.ledger().await?.journal.of(&root.execution).all(|entry| entry.slot.is_none())
            {
                self.rollout.call_off(cluster);
                self.save().await?;
                let (by, reason) =
                    (self.rollout.root.execution.to_string(), Some("its rollout is stopping".to_owned()));
                records.send_stop(&Signal { run: root.execution.clone(), by, at: self.now, reason }).await?;
            }
        }
        Ok(())
    }

    /// A notice that cannot be sent holds nothing up.
    async fn send_news(&mut self) {
        for (news, failures) in self.rollout.take_news() {
            if let Some(notice) = self.rollout.notice(news, &self.deployment.settings.stack)
                && let Err(error) = self.deployment.broadcast(&notice).await
            {
                self.rollout.send_later(news, failures + 1, &error.message);
            }
        }
    }
}
