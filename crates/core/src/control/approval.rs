//! Approvals, each bound to one plan and to how far along it the run may go.

use jiff::{SignedDuration, Timestamp};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::Signal;
use crate::{
    change::Change,
    names::PlanHash,
    pace,
    plan::Plan,
    run::{Root, Run},
    text::fingerprint,
    version::Minor,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct ApprovalRule {
    pub(crate) when: Frequency,
    pub(crate) timeout: SignedDuration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Frequency {
    Once,
    EveryHop,
}

impl ApprovalRule {
    pub(super) fn and(self, other: Self) -> Self {
        Self { when: self.when.max(other.when), timeout: self.timeout.min(other.timeout) }
    }
}

/// What a run is waiting to have approved.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ask {
    pub plan: PlanHash,
    /// The last version that the approval would cover.
    pub through: Minor,
    pub expires: Timestamp,
}

/// A person's answer to an [`Ask`].
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Ruling {
    pub ask: Ask,
    pub decision: Decision,
    pub signal: Signal,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Decision {
    Approved,
    Rejected,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Approval {
    /// The approver's ARN.
    pub by: String,
    pub at: Timestamp,
    /// The hash of the plan that was approved.
    #[schemars(with = "String")]
    pub plan: PlanHash,
    /// The last version that it covers.
    pub through: Minor,
}

impl Ruling {
    pub(super) fn answers(&self, ask: &Ask, root: &Root) -> bool {
        self.ask == *ask && self.signal.is_for(root)
    }

    pub(super) fn approval(&self) -> Approval {
        let Self { ask, signal, .. } = self;
        Approval {
            by: crate::text::clipped(&signal.by, 300),
            at: signal.at,
            plan: ask.plan.clone(),
            through: ask.through,
        }
    }
}

/// The approval that the run lacks for its next leg, if it lacks one.
pub(super) fn lacking(run: &Run, plan: &Plan, now: Timestamp) -> Option<Ask> {
    let rule = plan.controls.approval?;
    let next_hop = plan.ahead(run.leg).changes().find_map(|change| match change {
        Change::ControlPlane { to, .. } => Some(*to),
        _ => None,
    });
    let through = next_hop.filter(|_| rule.when == Frequency::EveryHop).unwrap_or(plan.target);
    let hash = plan.hash();
    let is_granted = run.approvals.iter().any(|approval| approval.plan == hash && approval.through >= through);
    let expires = pace::later(now, rule.timeout);
    (!is_granted).then_some(Ask { plan: hash, through, expires })
}

impl Plan {
    /// Of what changes, to what, and how. Node counts and the order that follows from them move with every autoscaler.
    fn hash(&self) -> PlanHash {
        let material = |change: &Change| match change {
            Change::Nodegroup(group) => {
                let images: Vec<_> = group.candidates.iter().map(|candidate| &candidate.image).collect();
                json!([group.name, group.from, group.to, images, group.eviction])
            }
            Change::Pool(change) => json!([change.pool, change.to]),
            other => json!(other),
        };
        let ways = self.owners.iter().map(|it| json!([it.resource, it.part, it.way]));
        let changes = self.legs.iter().flat_map(|leg| leg.changes.iter().map(|it| json!([leg.version, material(it)])));
        let mut lines: Vec<_> = changes.chain(ways).map(|line| line.to_string()).collect();
        lines.sort_unstable();
        fingerprint(&lines.join("\n")).chars().take(16).collect::<String>().into()
    }
}
