//! EKS's upgrade insights. EKS does not enforce them, so the run does.

use std::cmp::Reverse;

use jiff::Timestamp;

use super::Facts;
use crate::{
    base::{
        Code, Finding, Minor, Severity,
        text::{counted, listed},
    },
    change::Change,
    cluster::{Node, Snapshot},
    state::Ahead,
};

/// One that is not PASSING.
#[derive(Clone, Debug)]
pub struct Insight {
    pub id: String,
    pub name: String,
    /// The version that it is about. Without one it is about the next.
    pub version: Option<Minor>,
    pub status: InsightStatus,
    pub reason: Option<String>,
    pub recommendation: Option<String>,
    pub deprecations: Vec<Deprecation>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "UPPERCASE")]
pub enum InsightStatus {
    Warning,
    Error,
    Unknown,
}

#[derive(Clone, Debug)]
pub struct Deprecation {
    /// The API's path.
    pub usage: String,
    pub replacement: Option<String>,
    pub removed_in: Option<Minor>,
    pub callers: Vec<Caller>,
}

#[derive(Clone, Debug)]
pub struct Caller {
    pub user_agent: String,
    pub last_seen: Option<Timestamp>,
}

pub(super) fn check(facts: Facts<'_>, ahead: Ahead<'_>) -> Vec<Finding> {
    facts.inspection.insights.iter().filter_map(|insight| insight.finding(facts, ahead)).collect()
}

impl Insight {
    fn finding(&self, Facts { snapshot, now, .. }: Facts<'_>, ahead: Ahead<'_>) -> Option<Finding> {
        let version = self.version.unwrap_or(ahead.from.next());
        let is_on_the_way = |version: Minor| ahead.from < version && version <= ahead.target;
        let is_about_apis = !self.deprecations.is_empty() || self.name.to_lowercase().contains("deprecated");
        let is_cured = self.is_cured_before(version, snapshot, ahead);
        let would_break = match self.status {
            InsightStatus::Error => is_on_the_way(version) && !is_cured,
            // EKS only warns of a removal that is two or more versions off, and a long run gets there.
            InsightStatus::Warning => {
                is_about_apis
                    && (is_on_the_way(version) || self.in_use().filter_map(|it| it.removed_in).any(is_on_the_way))
            }
            // No other check would see a call to a removed API.
            InsightStatus::Unknown => is_about_apis && is_on_the_way(version),
        };

        let Self { id, name, status, .. } = self;
        let reason = self.reason.iter().map(|reason| format!(" {}.", reason.trim_end_matches('.')));
        let details: String = reason.chain(self.in_use().map(|it| it.describe(now))).collect();
        let message = format!("EKS's insight {id}, \"{name}\", is {status} for {version}.{details}");
        let advice = self.recommendation.as_deref().unwrap_or("Fix what it names.");
        let remedy = match (is_cured, is_about_apis) {
            (true, _) => "The run updates that first, then asks EKS again.".to_owned(),
            (_, true) => format!(
                "{advice} EKS counts a call for 30 days, so once its caller is fixed, waive it: \
                 {{\"code\": \"upgrade-insight\", \"resource\": \"{id}\"}}."
            ),
            _ => advice.to_owned(),
        };
        let severity = Severity::blocker_if(would_break);
        (version > ahead.from).then(|| Code::UpgradeInsight.finding(severity, format!("insight/{id}"), message, remedy))
    }

    fn in_use(&self) -> impl Iterator<Item = &Deprecation> {
        self.deprecations.iter().filter(|deprecation| !deprecation.callers.is_empty())
    }

    /// Whether the plan changes what it complains of before that hop. The checks before the hop then have the last word.
    fn is_cured_before(&self, version: Minor, snapshot: &Snapshot, ahead: Ahead<'_>) -> bool {
        let name = self.name.to_lowercase();
        let oldest = snapshot.staying_nodes().map(|node| node.kubelet).min();
        let is_rolled = |node: &Node| {
            ahead.before(version).filter_map(Change::group).any(|it| Some(&it.name) == node.group.as_ref())
        };
        let oldest_go = snapshot.staying_nodes().filter(|node| Some(node.kubelet) == oldest).all(is_rolled);
        ahead.before(version).any(|change| match change {
            Change::Nodegroup(_) => oldest_go && name.contains("kubelet version skew"),
            _ if change.is_kube_proxy() && name.contains("kube-proxy version skew") => true,
            Change::Addon(_) => name.contains("add-on version compatibility"),
            _ => false,
        })
    }
}

impl Deprecation {
    fn describe(&self, now: Timestamp) -> String {
        let mut callers: Vec<_> = self.callers.iter().collect();
        callers.sort_by_key(|caller| Reverse(caller.last_seen));
        let describe = |Caller { user_agent, last_seen }: &Caller| match last_seen {
            Some(time) => {
                let days = usize::try_from(now.duration_since(*time).as_hours() / 24).unwrap_or(0);
                format!("{user_agent} at {} ({} ago)", time.strftime("%Y-%m-%dT%H:%M:%SZ"), counted(days, "day"))
            }
            None => user_agent.clone(),
        };
        let replacement = self.replacement.as_ref().map(|it| format!(" (now {it})")).unwrap_or_default();
        format!(" {}{replacement} was last called by {}.", self.usage, listed(callers.into_iter().map(describe)))
    }
}
