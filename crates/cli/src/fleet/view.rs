//! Rollouts as people read them.

use std::fmt::{self, Display, Formatter};

use jiff::Timestamp;
use serde::Serialize;
use stepup_core::{
    base::{ExecutionArn, Outcome},
    fleet::{ClusterRecord, RolloutProgress, RolloutResult, StageApprovalRequest, StageRecord},
};

use crate::layout::{DIM, findings, heading, of_outcome, printable, row};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct RolloutView {
    pub(super) execution: ExecutionArn,
    pub(super) started_at: Timestamp,
    #[serde(flatten)]
    pub(super) state: State,
}

#[derive(Serialize)]
#[serde(tag = "state", rename_all = "camelCase")]
pub(super) enum State {
    Running(RolloutProgress),
    Ended {
        result: Box<RolloutResult>,
    },
    /// Aborted or timed out, with its report still to come.
    CutShort {
        status: String,
    },
}

impl RolloutView {
    /// `None` while it runs.
    pub fn outcome(&self) -> Option<Outcome> {
        match &self.state {
            State::Running(_) => None,
            State::Ended { result } => Some(result.outcome),
            State::CutShort { .. } => Some(Outcome::Failed),
        }
    }

    pub fn result(&self) -> Option<&RolloutResult> {
        if let State::Ended { result } = &self.state { Some(result) } else { None }
    }
}

impl Display for RolloutView {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        writeln!(f, "{DIM}Rollout {}, started {:.0}{DIM:#}", printable(self.execution.name()), self.started_at)?;
        match &self.state {
            State::Ended { result } => RolloutAccount(result).fmt(f),
            State::Running(progress) => {
                stages(f, &progress.stages, &progress.clusters)?;
                findings(f, &progress.findings)?;
                heading(f, "Running")?;
                row(f, "", DIM, &progress.summary)?;
                progress.approval.iter().try_for_each(|ask| writeln!(f, "  {}", how_to_approve(ask)))
            }
            State::CutShort { status } => {
                heading(f, "Cut short")?;
                row(f, "", DIM, format!("The execution ended as {status}. Its report follows in a minute."))
            }
        }
    }
}

pub(super) fn how_to_approve(ask: &StageApprovalRequest) -> String {
    format!("To approve: stepup fleet approve --plan {}", printable(ask.plan.as_str()))
}

pub struct RolloutAccount<'a>(pub &'a RolloutResult);

impl Display for RolloutAccount<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let (result, style) = (self.0, of_outcome(self.0.outcome));
        stages(f, &result.stages, &result.clusters)?;
        findings(f, &result.findings)?;
        writeln!(f, "\n{style}{}{style:#}", result.outcome)?;
        row(f, "", DIM, &result.summary)?;
        result.resume_command.iter().try_for_each(|command| writeln!(f, "  To resume: {}", printable(command)))
    }
}

fn stages(f: &mut Formatter<'_>, stages: &[StageRecord], clusters: &[ClusterRecord]) -> fmt::Result {
    for StageRecord { name, status, approved_by, .. } in stages {
        let approval = approved_by.as_ref().map(|by| format!(", approved by {by}")).unwrap_or_default();
        heading(f, &printable(&format!("Stage {name}: {status}{approval}")))?;
        for ClusterRecord { arn, outcome, summary, .. } in clusters.iter().filter(|cluster| cluster.stage == *name) {
            let (word, style) = outcome.map_or((String::new(), DIM), |it| (it.to_string(), of_outcome(it)));
            let (location, summary) = (&arn.location, summary.as_deref().unwrap_or(""));
            row(
                f,
                &format!("{word:<11}"),
                style,
                format!("{} ({}, {}) {summary}", arn.name, location.account, location.region),
            )?;
        }
    }
    Ok(())
}
