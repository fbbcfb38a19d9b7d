//! `stepup plan`: what a run would do, find and take.

use std::{
    fmt::{self, Display, Formatter},
    ops::ControlFlow,
};

use stepup_core::{
    base::Code,
    execute::trial_change_sets,
    report::result::{ChangeRecord, Preview},
    state::Ending,
};

use crate::{
    Failure, Session,
    account::{hooks, source_updates},
    layout::{DIM, findings, heading, of_outcome, row},
    session::Reading,
};

const DATE: &str = "%a %Y-%m-%d %H:%M";

pub async fn preview(session: &Session) -> Result<Preview, Failure> {
    let Reading { survey, mut draft, .. } = match Box::pin(session.read()).await? {
        ControlFlow::Continue(reading) => reading,
        ControlFlow::Break(Ending { outcome, findings }) => {
            return Ok(Preview::ended(Some(&session.request.cluster.name), outcome, findings));
        }
    };
    if draft.plan.ahead(0).moves_control_plane() {
        let message = "EKS's insights were read as they are, and may be a day old.";
        draft.plan.findings.push(Code::InsightsNotRefreshed.info("insights", message, "A run refreshes them first."));
    }
    draft.plan.findings.extend(trial_change_sets::not_tried(&draft.plan));
    Ok(Preview::of(&draft.plan, &session.request, &survey.snapshot))
}

/// A preview as people read it.
pub struct PlanOutput<'a>(pub &'a Preview);

impl Display for PlanOutput<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let result = &self.0.result;
        if !result.changes.is_empty() {
            heading(f, "Plan")?;
        }
        for (number, ChangeRecord { resource, from, to, expected_start, .. }) in (1..).zip(&result.changes) {
            let date = expected_start.map(|start| format!("{}  ", start.strftime(DATE))).unwrap_or_default();
            row(f, &format!("{number:>2}. {date}"), DIM, format!("{resource} {from} → {to}"))?;
        }
        if let Some(end) = result.expected_end {
            row(f, &format!("    {}  ", end.strftime(DATE)), DIM, "The end, if it starts now. Times are in UTC.")?;
        }
        hooks(f, &result.hooks)?;
        findings(f, &result.findings)?;
        source_updates(f, &result.source_updates)?;
        let style = of_outcome(result.outcome);
        writeln!(f, "\n{style}{}{style:#}", result.outcome)?;
        row(f, "", DIM, &result.summary)
    }
}
