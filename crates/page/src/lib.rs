//! A run's or a rollout's report as one HTML page that needs no script and loads nothing.

mod chart;
mod rollout;

use askama::Template;
use jiff::Timestamp;
use stepup_core::{
    base::{Class, Code, Finding, NOTHING_TO_DO, Result, text::spoken},
    report::result::{ChangeRecord, ChangeStatus, RunResult},
};

use self::chart::Chart;
pub use self::rollout::{Links, page_name, render_rollout};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    Live,
    Rehearsal,
}

pub fn render(result: &RunResult, origin: Origin) -> Result<String> {
    let shown = result.findings.iter().filter(|finding| finding.code != Code::Resume);
    let (workloads, findings) = shown.partition(|finding| finding.is_workload_advice());
    let page = Page {
        result,
        origin,
        summary: result.account(),
        resume: result.resume_commands(),
        took: result.started_at.zip(result.ended_at).map(|(start, end)| spoken(end.duration_since(start))),
        chart: Chart::of(&result.changes),
        versions: versions(&result.changes),
        findings,
        workloads,
    };
    page.render().map_err(|error| Class::Unexpected.caused_by("the report's page could not be made", &error))
}

#[derive(Template)]
#[template(path = "report.html")]
struct Page<'a> {
    result: &'a RunResult,
    origin: Origin,
    summary: &'a str,
    resume: Vec<&'a str>,
    took: Option<String>,
    chart: Option<Chart<'a>>,
    versions: Vec<Versions<'a>>,
    findings: Vec<&'a Finding>,
    workloads: Vec<&'a Finding>,
}

/// One resource over all of its changes.
struct Versions<'a> {
    resource: &'a str,
    before: &'a str,
    after: &'a str,
    /// Of its last change.
    status: ChangeStatus,
}

fn versions(changes: &[ChangeRecord]) -> Vec<Versions<'_>> {
    let mut all: Vec<Versions<'_>> = Vec::new();
    for ChangeRecord { resource, from, to, status, .. } in changes {
        let after = if matches!(status, ChangeStatus::Failed | ChangeStatus::Undone) { from } else { to };
        match all.iter_mut().find(|it| it.resource == resource) {
            Some(known) => (known.after, known.status) = (after, *status),
            None => all.push(Versions { resource, before: from, after, status: *status }),
        }
    }
    all
}

fn moment(time: &Timestamp) -> String {
    time.strftime("%Y-%m-%d %H:%M UTC").to_string()
}

fn remedy(finding: &Finding) -> &str {
    if finding.remedy == NOTHING_TO_DO { "" } else { &finding.remedy }
}

#[cfg(test)]
mod tests {
    use stepup_core::{base::Outcome, report::result::Preview};

    use super::*;

    #[test]
    fn whatever_a_cluster_says_stays_text() {
        let hostile = r#""><script>alert(1)</script>"#;
        let findings =
            [Code::CanaryFailed, Code::BarePod, Code::Resume].map(|code| code.blocker(hostile, hostile, hostile));
        let mut result = Preview::ended(Some(hostile), Outcome::Failed, findings.into()).result;
        let (resource, from, to, time) = (hostile.into(), hostile.into(), hostile.into(), Some(Timestamp::UNIX_EPOCH));
        result.changes.push(ChangeRecord {
            expected_start: None,
            resource,
            from,
            to,
            status: ChangeStatus::Failed,
            started_at: time,
            ended_at: time,
        });
        let html = render(&result, Origin::Live).unwrap();
        assert!(!html.contains("<script") && html.matches("alert(1)").count() >= 10, "{html}");
        assert!(!html.contains("://") && !html.contains("NaN"));
    }
}
