//! A notice as email and as chat, and an ending as metrics.

use jiff::Timestamp;
use serde_json::{Value, json};

use super::Notice;
use crate::{
    base::{
        Outcome, StackName,
        text::{clipped, is_control},
    },
    report::result::RunResult,
};

impl Notice {
    /// SNS takes under 100 characters, and none that is a control.
    pub fn subject(&self) -> String {
        format!("eks-stepup: {}", self.headline).chars().filter(|c| (' '..='~').contains(c)).take(99).collect()
    }

    pub fn text(&self) -> String {
        let actions: String = self.actions.iter().map(|(label, command)| format!("\n\n{label}:\n{command}")).collect();
        format!("{}\n\n{}{actions}\n", self.headline, self.body).replace(|c| c != '\n' && is_control(c), " ")
    }

    /// A custom notification of Amazon Q Developer in chat applications, which posts to Slack and Teams.
    pub fn chat(&self) -> Value {
        // A command that had to be altered would do something else.
        let exact = self.actions.iter().filter(|(_, command)| inert(command) == *command);
        let steps = exact.map(|(label, command)| format!("{label}: `{command}`"));
        json!({
            "version": "1.0",
            "source": "custom",
            "content": {
                "textType": "client-markdown",
                "title": clipped(&self.headline, 250),
                "description": format!("```\n{}\n```", clipped(&inert(&self.body), 7_900)),
                // One that is too long would be refused, and one that was cut short would be worse.
                "nextSteps": steps.filter(|step| step.chars().count() <= 350).collect::<Value>(),
            },
        })
    }
}

/// Text that cannot leave its code block, make a link or call a channel.
fn inert(text: &str) -> String {
    let text = text.replace(|c| c != '\n' && is_control(c), " ");
    text.replace('`', "'").replace('<', "‹").replace('>', "›").replace('@', "@\u{200b}")
}

/// One log line in CloudWatch's embedded metric format.
pub fn metrics(deployment: &StackName, result: &RunResult, now: Timestamp) -> Value {
    let count = |outcomes: &[Outcome]| u8::from(outcomes.contains(&result.outcome));
    let names = ["Runs", "FailedRuns", "BlockedRuns", "Changes"].map(|name| json!({"Name": name, "Unit": "Count"}));
    let dimensions = json!([["Deployment"], ["Deployment", "Cluster"], ["Deployment", "Account", "Region", "Cluster"]]);
    let definition = json!({"Namespace": "eks-stepup", "Dimensions": dimensions, "Metrics": names});
    json!({
        "_aws": {"Timestamp": now.as_millisecond(), "CloudWatchMetrics": [definition]},
        "Deployment": deployment,
        "Cluster": result.cluster.as_deref().unwrap_or("unknown"),
        "Account": result.account.as_deref().unwrap_or("unknown"),
        "Region": result.region.as_deref().unwrap_or("unknown"),
        "Outcome": result.outcome,
        "Runs": 1,
        "FailedRuns": count(&[Outcome::Failed, Outcome::Incomplete]),
        "BlockedRuns": count(&[Outcome::Blocked, Outcome::Invalid]),
        "Changes": result.changes.iter().filter(|change| change.started_at.is_some()).count(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::report::notice::Kind;

    #[test]
    fn text_from_a_cluster_stays_text() {
        let hostile = format!("``` <!channel> @here <https://example.com|click>\n{}", "é".repeat(9_000));
        let notice = Notice {
            kind: Kind::Ended,
            headline: "é\n".repeat(200),
            body: hostile,
            actions: Vec::new(),
            detail: json!({}),
        };
        let description = notice.chat()["content"]["description"].as_str().unwrap().to_owned();
        assert_eq!(description.matches("```").count(), 2);
        assert!(
            !description.contains(['<', '>']) && !description.contains("@here") && description.chars().count() <= 8_000
        );
        assert_eq!(notice.subject(), "eks-stepup: ");
    }
}
