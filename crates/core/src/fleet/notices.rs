//! What people and other programs are told of a rollout. It speaks for its clusters' runs, a stage at a time.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Rollout, RolloutResult, StageApprovalRequest, member::MemberState};
use crate::{
    base::{
        Code, Finding, Outcome, Severity, StackName,
        text::{counted, is_control, listed, shell_word},
    },
    report::notice::{Announced, Audience, Gist, Kind, Notice, bulleted},
    state::Root,
};

/// A notice reaches the topic and the bus, so one that keeps failing at one would flood the other.
const ATTEMPTS_MAX: u8 = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum News {
    Started,
    ApprovalNeeded,
    StagePassed(usize),
    FailureTolerated(usize),
    Stopping,
}

/// The rollout that a notice is about, as the command line would be pointed at it.
pub struct RolloutRef<'a> {
    pub root: &'a Root,
    pub stack: &'a StackName,
}

impl RolloutRef<'_> {
    pub(super) fn command(&self, verb: &str, flags: &str) -> String {
        let region =
            self.root.execution.location().map(|home| format!(" --region {}", home.region)).unwrap_or_default();
        format!(
            "stepup fleet {verb} --run {}{flags} --stack {}{region}",
            shell_word(self.root.execution.name()),
            self.stack
        )
    }

    fn notice(
        &self,
        kind: Kind,
        headline: String,
        body: &str,
        actions: Vec<(&'static str, String)>,
        mut detail: Value,
    ) -> Notice {
        if let Some(members) = detail.as_object_mut() {
            members.insert("execution".to_owned(), json!(self.root.execution));
        }
        Notice { kind, headline, body: format!("{body}\n\nExecution: {}", self.root.execution), actions, detail }
    }

    pub fn ended(&self, result: &RolloutResult) -> Notice {
        let headline = match result.outcome {
            Outcome::UpToDate if result.findings.iter().any(|it| it.code == Code::SupportEnding) => {
                "Support is ending for clusters of the fleet".to_owned()
            }
            Outcome::UpToDate => "The fleet is up to date".to_owned(),
            Outcome::Upgraded => "Upgraded the fleet".to_owned(),
            Outcome::Planned => "Planned the fleet's rollout".to_owned(),
            outcome => format!("The rollout ended: {outcome}"),
        };
        let stages = result
            .stages
            .iter()
            .map(|it| format!("{}: {}, with {} of {} on target", it.name, it.status, it.succeeded, it.clusters));
        let body = format!("{}{}{}", result.summary.replace(is_control, " "), bulleted(stages), told(&result.findings));
        let mut actions = vec![("Read the report", self.command("status", ""))];
        actions.extend(result.resume_command.clone().map(|command| ("Resume it", command)));
        self.notice(Kind::RolloutEnded, headline, &body, actions, json!({"outcome": result.outcome, "result": result}))
    }
}

impl RolloutResult {
    /// Whether to tell of a tick's result, and what to remember from now on if that has changed.
    pub fn is_news(
        &self,
        audience: Audience,
        earlier: Option<&Announced>,
        now: Timestamp,
    ) -> (bool, Option<Announced>) {
        Gist::of(self.outcome, &self.findings, json!(self.target_version)).is_news(audience, earlier, now)
    }
}

fn told(findings: &[Finding]) -> String {
    let worth_telling = findings.iter().filter(|it| it.severity != Severity::Info);
    bulleted(worth_telling.map(|it| format!("{} [{}] {} {}", it.severity, it.code, it.message, it.remedy)))
}

impl Rollout {
    pub fn audience(&self) -> Audience {
        if self.is_announced { Audience::Waiting } else { Audience::Unaware }
    }

    /// Empties the outbox. Each comes with how often it has failed to be sent.
    pub fn take_news(&mut self) -> Vec<(News, u8)> {
        std::mem::take(&mut self.outbox)
    }

    pub fn send_later(&mut self, news: News, failures: u8, why: &str) {
        self.notes.push(format!("A notice could not be sent: {why}"));
        if failures < ATTEMPTS_MAX {
            self.outbox.push((news, failures));
        }
    }

    /// `None` if it has been overtaken.
    pub fn notice(&self, news: News, stack: &StackName) -> Option<Notice> {
        let this = RolloutRef { root: &self.root, stack };
        let follow = vec![("Follow it", this.command("watch", "")), ("Stop it", this.command("stop", ""))];
        let names = |stage| listed(self.members_of(stage).map(|member| self.name_of(&member.arn)));
        Some(match news {
            News::Started => {
                let headline = format!(
                    "Rolling {} out to {}",
                    self.target.map_or("patches".to_owned(), |it| it.to_string()),
                    counted(self.members.len(), "cluster")
                );
                let stages =
                    self.stages.iter().enumerate().map(|(index, stage)| format!("{}: {}", stage.name, names(index)));
                let body = format!(
                    "Every cluster has been planned. The stages are:{}{}",
                    bulleted(stages),
                    told(&self.progress().findings)
                );
                let stages: Vec<_> = self.stages.iter().map(|stage| &stage.name).collect();
                this.notice(
                    Kind::RolloutStarted,
                    headline,
                    &body,
                    follow,
                    json!({"targetVersion": self.target, "stages": stages}),
                )
            }
            News::ApprovalNeeded => {
                let StageApprovalRequest { stage, plan, expires } = self.approval_request()?;
                let plans = self
                    .members_of(self.current)
                    .filter_map(|it| Some(format!("{}: {}", self.name_of(&it.arn), it.last_run.as_ref()?.summary)));
                let body = format!(
                    "It goes to {}. The request expires at {expires:.0}.{}{}",
                    self.goal(),
                    bulleted(plans),
                    told(&self.findings_of(self.current))
                );
                let actions = vec![
                    ("Approve it", this.command("approve", &format!(" --plan {plan}"))),
                    ("Reject it", this.command("stop", "")),
                ];
                let detail = json!({"targetVersion": self.target, "stage": stage, "plan": plan, "expires": expires});
                this.notice(
                    Kind::StageApprovalNeeded,
                    format!("Approve stage {stage} of the rollout?"),
                    &body,
                    actions,
                    detail,
                )
            }
            News::StagePassed(index) => {
                let (stage, next) = (&self.stages.get(index)?.name, &self.stages.get(index + 1)?.name);
                let (succeeded, failed) =
                    (self.count(index, &MemberState::AtTarget), self.count(index, &MemberState::Failed));
                let body = format!(
                    "{succeeded} of {} on target. Next is {next}: {}.{}",
                    counted(succeeded + failed, "cluster"),
                    names(index + 1),
                    told(&self.findings_of(index))
                );
                let detail =
                    json!({"targetVersion": self.target, "stage": stage, "succeeded": succeeded, "failed": failed});
                this.notice(
                    Kind::StagePassed,
                    format!("Stage {stage} of the rollout has passed"),
                    &body,
                    follow,
                    detail,
                )
            }
            News::FailureTolerated(index) => {
                let stage = &self.stages.get(index)?.name;
                let body = format!(
                    "Its `maxFailures` allows that, so the rollout goes on. Later ones are told of when the stage ends.{}",
                    told(&self.findings_of(index))
                );
                let detail = json!({"targetVersion": self.target, "stage": stage});
                this.notice(
                    Kind::FailureTolerated,
                    format!("A cluster of stage {stage} has failed"),
                    &body,
                    follow,
                    detail,
                )
            }
            News::Stopping => {
                let progress = self.progress();
                let body = format!("{}{}", progress.summary, told(&progress.findings));
                let actions = vec![("Follow it", this.command("watch", ""))];
                this.notice(
                    Kind::RolloutStopping,
                    "The rollout is stopping".to_owned(),
                    &body,
                    actions,
                    json!({"targetVersion": self.target}),
                )
            }
        })
    }
}
