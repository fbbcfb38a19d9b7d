//! The checks as a run makes them, on fresh insights.

use std::ops::ControlFlow;

use jiff::SignedDuration;
use stepup_core::{
    base::{Error, Finding, Result},
    checks,
    checks::{Freshness, Source},
    cluster::Applications,
    planner::Route,
    request::NodeRolls,
    state::{CheckWaits, Journal, Phase, Plan, Run},
};

use crate::Survey;

/// Proof that the wait for fresh insights is over, with the reason if there are none.
#[derive(Default)]
pub struct Refreshed(Option<Error>);

impl Survey<'_> {
    /// Has EKS refresh its insights, once for each hop. Breaks with how long to wait before asking again.
    pub async fn refresh_insights(&self, run: &mut Run) -> Result<ControlFlow<SignedDuration, Refreshed>> {
        let waits = run.check_waits();
        let or_give_up =
            |error: Error| if self.is_worth_retrying(Source::InsightsRefresh, &error) { Err(error) } else { Ok(error) };
        let started =
            if waits.refresh_asked.is_none() { self.reader.eks.start_insights_refresh().await } else { Ok(()) };
        let refusal = started.err().map(or_give_up).transpose()?;
        let asked = waits.refresh_asked.unwrap_or(self.now);
        let freshness = match self.reader.eks.insights_refresh().await {
            Ok(latest) => checks::await_refresh(asked, refusal.clone(), latest.as_ref(), self.now),
            Err(error) => Freshness::Unobtainable(or_give_up(error)?),
        };
        // A later look must not wait for a refresh that was refused.
        let is_void = refusal.is_some() && matches!(freshness, Freshness::Unobtainable(_));
        run.phase = Phase::Checking(CheckWaits { refresh_asked: (!is_void).then_some(asked), ..waits });
        Ok(match freshness {
            Freshness::Fresh => ControlFlow::Continue(Refreshed(None)),
            Freshness::Unobtainable(error) => ControlFlow::Continue(Refreshed(Some(error))),
            Freshness::After(wait) => {
                run.say("EKS is refreshing its upgrade insights.");
                ControlFlow::Break(wait)
            }
        })
    }

    /// Drops each blocker of the planner's whose waiver has run out, if planning no longer finds it.
    pub async fn forget_cured(&self, plan: &mut Plan, node_rolls: NodeRolls, journal: &Journal) -> Result<()> {
        let has_lapsed = |it: &Finding| it.code.is_the_planners() && self.request.has_outlived_its_waiver(it, self.now);
        if !plan.findings.iter().any(has_lapsed) {
            return Ok(());
        }
        let route = Route { from: self.snapshot.cluster.version, target: plan.target };
        if let ControlFlow::Continue(fresh) = Box::pin(self.draft(route, node_rolls, journal)).await? {
            let persists = |old: &Finding| {
                fresh
                    .plan
                    .findings
                    .iter()
                    .any(|new| new.is_blocker() && (new.code, &new.resource) == (old.code, &old.resource))
            };
            plan.findings.retain(|old| !has_lapsed(old) || persists(old));
        }
        Ok(())
    }

    /// Checks the plan from `leg` on, and gives the workloads as it found them.
    pub async fn preflight(
        &self,
        plan: &mut Plan,
        leg: usize,
        insights: Refreshed,
        operator_role: &str,
    ) -> Result<Applications> {
        let mut inspection = self.inspect(plan, leg, Some(operator_role)).await?;
        inspection.unread.extend(insights.0.map(|error| (Source::InsightsRefresh, error)));
        self.check(plan, leg, &inspection);
        Ok(inspection.applications)
    }
}
