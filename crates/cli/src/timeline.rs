//! A rehearsal as people read it: the plan, what happened when, what changed and what was found.

use std::fmt::{self, Display, Formatter};

use anstyle::{AnsiColor, Style};
use jiff::SignedDuration;
use serde::Deserialize;
use serde_json::Value;
use stepup_core::{
    base::text::{counted, spoken},
    report::result::RunResult,
    state::Plan,
};
use stepup_sim::Step;

use crate::{
    FLEET_FUNCTION, Rehearsal, RolloutAccount,
    account::{availability, changes, hooks, source_updates, verdict},
    layout::{DIM, findings, heading, row},
};

/// Displays with colours, which `anstream` removes where they are not wanted.
pub struct Timeline<'a>(pub &'a Rehearsal);

impl Display for Timeline<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Rehearsal { about, record, steps, plan, .. } = self.0;
        if !about.trim().is_empty() {
            heading(f, "Scenario")?;
            row(f, "", Style::new(), about)?;
        }
        if let Some(plan) =
            plan.as_ref().and_then(|plan| Plan::deserialize(plan).ok()).filter(|plan| !plan.legs.is_empty())
        {
            heading(f, "Plan")?;
            (1..)
                .zip(plan.changes())
                .try_for_each(|(number, change)| row(f, &format!("{number:>2}. "), DIM, change))?;
        }
        heading(f, "Timeline (simulated)")?;
        let rollout = self.0.rollout();
        let is_a_rollout = steps.iter().any(|step| step.function == FLEET_FUNCTION.0);
        for (second, note, repeats) in
            notes(steps.iter().filter(|step| !is_a_rollout || step.function == FLEET_FUNCTION.0))
        {
            let clock = format!("{:>2}:{:02}:{:02}  ", second / 3_600, second / 60 % 60, second % 60);
            row(f, &clock, DIM, if repeats > 1 { format!("{note} (×{repeats})") } else { note })?;
        }
        let result = RunResult::deserialize(&record.result).ok();
        if let Some(result) = &result {
            changes(f, result.changes.iter().filter(|change| change.started_at.is_some()))?;
            hooks(f, &result.hooks)?;
            availability(f, result.availability.as_ref())?;
            findings(f, &result.findings)?;
            source_updates(f, &result.source_updates)?;
        }

        if !record.violations.is_empty() {
            heading(f, "Safety rules broken")?;
            let red = AnsiColor::Red.on_default();
            record.violations.iter().try_for_each(|it| row(f, &format!("rule {}  ", it.rule), red, &it.message))?;
        }
        match (&result, &rollout) {
            (Some(result), _) => verdict(f, result)?,
            (_, Some(rollout)) => RolloutAccount(rollout).fmt(f)?,
            _ => heading(f, "The execution ended without a result")?,
        }
        let took = spoken(SignedDuration::from_secs(record.seconds.try_into().unwrap_or(i64::MAX)));
        let writes = counted(record.writes.iter().filter(|write| write.accepted).count(), "write");
        let broken = counted(record.violations.len(), "safety rule");
        writeln!(
            f,
            "  {DIM}Simulated: {took}, {} state transitions, {writes}, {broken} broken.{DIM:#}",
            record.transitions
        )
    }
}

/// What each step said, with the second of its first telling and how often it was said in a row.
fn notes<'a>(steps: impl Iterator<Item = &'a Step>) -> Vec<(u64, String, usize)> {
    let mut notes: Vec<(u64, String, usize)> = Vec::new();
    for step in steps {
        let note = match &step.outcome {
            Ok(_) if matches!(step.function.as_str(), "report" | "notify") => continue,
            Ok(output) => output["note"].as_str().unwrap_or("").to_owned(),
            Err(failure) => format!("{}: {}", step.state, failure.error),
        };
        // Two notes that alternate, as while API servers disagree, are told once each.
        match notes.iter_mut().rev().take(2).find(|(_, earlier, _)| *earlier == note) {
            Some((.., repeats)) if !is_a_milestone(step) => *repeats += 1,
            _ if note.is_empty() => {}
            _ => notes.push((step.second, note, 1)),
        }
    }
    notes
}

/// A health check that has passed ends a step, so it is told each time, except through a soak or a bake.
fn is_a_milestone(step: &Step) -> bool {
    let has_passed = |run: &Value| run["phase"] == "working" && run["status"] != "settle" && run["ending"].is_null();
    step.function == "check-health" && step.outcome.as_ref().is_ok_and(has_passed)
}
