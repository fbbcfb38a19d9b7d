//! Headings, wrapped rows and findings on a terminal. `anstream` removes the colours where they are not wanted.

use std::{
    collections::BTreeMap,
    fmt::{self, Display, Formatter},
};

use anstyle::{AnsiColor, Style};
use stepup_core::base::{Code, Finding, NOTHING_TO_DO, Outcome, Severity};

const WIDTH: usize = 100;
const BOLD: Style = Style::new().bold();
pub(crate) const DIM: Style = Style::new().dimmed();

pub(crate) fn of_outcome(outcome: Outcome) -> Style {
    if outcome.exit_code() == 0 { AnsiColor::Green } else { AnsiColor::Red }.on_default().bold()
}

/// Warnings about workloads come last, each workload's together.
pub(crate) fn findings(f: &mut Formatter<'_>, findings: &[Finding]) -> fmt::Result {
    let shown = findings.iter().filter(|finding| finding.code != Code::Resume);
    let (of_workloads, others): (Vec<_>, Vec<_>) = shown.partition(|finding| finding.is_workload_advice());
    if !others.is_empty() {
        heading(f, "Findings")?;
    }
    for finding @ Finding { code, severity, message, .. } in others {
        let colour = match severity {
            Severity::Blocker => AnsiColor::Red,
            Severity::Warning => AnsiColor::Yellow,
            Severity::Info => AnsiColor::Cyan,
        };
        let (remedy, source) = finding.remedy_and_source();
        let remedy = if remedy == NOTHING_TO_DO { "" } else { remedy };
        row(f, &format!("{severity:<8}"), colour.on_default(), format!("[{code}] {message} {remedy}"))?;
        for line in source.lines() {
            writeln!(f, "{:12}{}", "", printable(line))?;
        }
    }

    let mut workloads: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for finding in of_workloads {
        workloads.entry(&finding.resource).or_default().push(finding);
    }
    if !workloads.is_empty() {
        heading(f, "Workloads")?;
    }
    for (workload, findings) in workloads {
        row(f, "", DIM, workload)?;
        for Finding { code, message, remedy, .. } in findings {
            row(f, "  ", DIM, format!("[{code}] {} {remedy}", message.replacen(workload.as_str(), "It", 1)))?;
        }
    }
    Ok(())
}

pub(crate) fn heading(f: &mut Formatter<'_>, title: &str) -> fmt::Result {
    writeln!(f, "\n{BOLD}{title}{BOLD:#}")
}

/// `text`, wrapped beside `label`.
pub(crate) fn row(f: &mut Formatter<'_>, label: &str, style: Style, text: impl Display) -> fmt::Result {
    let indent = 2 + label.chars().count();
    write!(f, "  {style}{label}{style:#}")?;
    let mut column = indent;
    for word in text.to_string().split_whitespace().map(printable) {
        let length = word.chars().count();
        if column > indent && column + 1 + length > WIDTH {
            write!(f, "\n{:indent$}", "")?;
            column = indent;
        }
        write!(f, "{}{word}", if column > indent { " " } else { "" })?;
        column += length + usize::from(column > indent);
    }
    writeln!(f)
}

/// Text from a scenario or a cluster must not be able to drive the terminal.
pub fn printable(text: &str) -> String {
    text.chars().map(|c| if c.is_control() { c.escape_default().to_string() } else { c.to_string() }).collect()
}
