//! A run's result as people read it.

use std::fmt::{self, Display, Formatter};

use stepup_core::{
    base::text::spoken,
    planner::SourceUpdate,
    report::result::{Availability, ChangeRecord, HookRecord, RunResult},
};

use crate::layout::{DIM, findings, heading, of_outcome, printable, row};

pub struct Account<'a>(pub &'a RunResult);

impl Display for Account<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        changes(f, &self.0.changes)?;
        hooks(f, &self.0.hooks)?;
        availability(f, self.0.availability.as_ref())?;
        findings(f, &self.0.findings)?;
        source_updates(f, &self.0.source_updates)?;
        verdict(f, self.0)
    }
}

pub(crate) fn changes<'a>(f: &mut Formatter<'_>, changes: impl IntoIterator<Item = &'a ChangeRecord>) -> fmt::Result {
    for (index, ChangeRecord { resource, from, to, status, started_at, ended_at, .. }) in
        changes.into_iter().enumerate()
    {
        if index == 0 {
            heading(f, "Changes")?;
        }
        let took = started_at.zip(*ended_at).map(|(start, end)| format!(", in {}", spoken(end.duration_since(start))));
        row(f, &format!("{status:<8}"), DIM, format!("{resource} {from} → {to}{}", took.unwrap_or_default()))?;
    }
    Ok(())
}

pub(crate) fn hooks(f: &mut Formatter<'_>, hooks: &[HookRecord]) -> fmt::Result {
    if !hooks.is_empty() {
        heading(f, "Hooks")?;
    }
    for HookRecord { function, at, version, status, message, .. } in hooks {
        let message = message.as_ref().map(|text| format!(": {text}")).unwrap_or_default();
        row(f, &format!("{status:<8}"), DIM, format!("{function} at {at} for {version}{message}"))?;
    }
    Ok(())
}

pub(crate) fn availability(f: &mut Formatter<'_>, availability: Option<&Availability>) -> fmt::Result {
    const ROWS_MAX: usize = 10;
    let Some(Availability { count, before, after, workloads }) = availability else { return Ok(()) };
    heading(f, "Ready pods, before and after")?;
    for it in workloads.iter().take(ROWS_MAX) {
        let before = it.before.map_or("new".to_owned(), |before| before.to_string());
        row(
            f,
            "",
            DIM,
            format!("{} {before} → {}{}", it.resource, it.after, if it.ignored { " (ignored)" } else { "" }),
        )?;
    }
    if *count > ROWS_MAX {
        row(f, "", DIM, format!("All {count} workloads: {before} → {after}"))?;
    }
    Ok(())
}

/// A table whose rows are never wrapped, so that each value can be copied.
pub(crate) fn source_updates(f: &mut Formatter<'_>, updates: &[SourceUpdate]) -> fmt::Result {
    if updates.is_empty() {
        return Ok(());
    }
    heading(f, "Source updates")?;
    let mut rows = vec![["Resource", "Source", "Key", "Value"].map(str::to_owned)];
    rows.extend(updates.iter().map(|it| [&it.resource, &it.source, &it.key, &it.value].map(|cell| printable(cell))));
    let widest = |widths: [usize; 3], [resource, source, key, _]: &[String; 4]| {
        [widths[0].max(resource.len()), widths[1].max(source.len()), widths[2].max(key.len())]
    };
    let [first, second, third] = rows.iter().fold([0; 3], widest);
    for [resource, source, key, value] in rows {
        writeln!(f, "  {resource:first$}  {source:second$}  {key:third$}  {value}")?;
    }
    Ok(())
}

/// The command to resume with stays on one line, so that it can be copied.
pub(crate) fn verdict(f: &mut Formatter<'_>, result: &RunResult) -> fmt::Result {
    let style = of_outcome(result.outcome);
    writeln!(f, "\n{style}{}{style:#}", result.outcome)?;
    row(f, "", DIM, result.account())?;
    for approval in &result.approvals {
        row(f, "", DIM, format!("Approved as far as {} by {} at {}.", approval.through, approval.by, approval.at))?;
    }
    for (label, command) in ["To resume", "Or with the AWS CLI"].into_iter().zip(result.resume_commands()) {
        writeln!(f, "  {label}: {}", printable(command))?;
    }
    Ok(())
}
