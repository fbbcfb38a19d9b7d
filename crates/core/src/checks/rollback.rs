//! Whether EKS will take the control plane back when its turn comes, which is last.

use super::{Facts, Insight, InsightStatus};
use crate::{
    base::{Code, Direction, Finding, Severity, text::listed},
    change::{Change, pace},
    cluster::{LastHop, Node, Pool, Resource, Status, Support},
    state::{Ahead, Plan},
};

pub(super) fn check(facts: Facts<'_>, ahead: Ahead<'_>) -> Vec<Finding> {
    if !ahead.moves_control_plane() {
        return Vec::new();
    }
    let obstacle = obstacle(facts, ahead).map(|(why, remedy)| {
        let message = format!("EKS will not take the control plane back to {}: {why}.", ahead.target);
        Code::RollbackImpossible.blocker(Resource::ControlPlane, message, remedy)
    });
    obstacle.into_iter().chain(newer_nodes(facts, ahead)).chain(insights(facts, ahead)).collect()
}

/// The last look. Karpenter and Fargate may have made new nodes for the pods that the rollback itself has moved.
fn newer_nodes(Facts { snapshot, .. }: Facts<'_>, ahead: Ahead<'_>) -> Option<Finding> {
    let nodes =
        snapshot.lasting_nodes().filter(|it| it.kubelet > ahead.target && !matches!(it.pool, Some(Pool::AutoMode(_))));
    let proxy = (snapshot.kube_proxy_minor() > Some(ahead.target)).then(|| "kube-proxy".to_owned());
    let newer: Vec<_> = nodes.map(Node::name_and_kind).chain(proxy).collect();
    let message = format!("These would be newer than a control plane at {}: {}.", ahead.target, listed(&newer));
    (is_next(ahead) && !ahead.is_whole() && !newer.is_empty())
        .then(|| Code::VersionSkew.blocker("nodes", message, "Take them back, then run again."))
}

fn is_next(ahead: Ahead<'_>) -> bool {
    matches!(ahead.changes().next(), Some(Change::ControlPlane { .. }))
}

/// Whether the control plane's turn would come after its seven days, given the windows and what goes first.
pub(super) fn too_late(plan: &Plan, ahead: Ahead<'_>, Facts { last_hop, now, .. }: Facts<'_>) -> Option<Finding> {
    let hop = last_hop.filter(|hop| ahead.target < ahead.from && hop.is_open(now))?;
    let first = ahead.until_hop();
    let at_once = i32::try_from(plan.max_concurrent_groups).ok()?.max(1);
    let mut turn = now.checked_add(first.clone().map(pace::expected_in_all).max().unwrap_or_default()).ok()?;
    for change in first {
        let share = pace::expected_in_all(change) / if change.group().is_some() { at_once } else { 1 };
        turn = plan.controls.calendar.opening(turn, pace::room(change))?.checked_add(share).ok()?;
    }
    let turn = plan
        .controls
        .calendar
        .opening(turn, pace::room(&Change::ControlPlane { from: ahead.from, to: ahead.target }))?;
    let message = format!(
        "The control plane's turn would come at about {turn:.0}, and its seven days end at {:.0}.",
        hop.deadline()
    );
    let remedy = "Widen the window or raise `maxConcurrentGroups`, or fix the trouble at this version.";
    (turn >= hop.deadline()).then(|| Code::RollbackImpossible.blocker(Resource::ControlPlane, message, remedy))
}

fn obstacle(
    Facts { snapshot, versions, last_hop, now, .. }: Facts<'_>,
    ahead: Ahead<'_>,
) -> Option<(String, &'static str)> {
    const FORWARD: &str = "Fix the trouble at this version.";
    let Some(hop @ LastHop { direction: Direction::Up, .. }) = last_hop.filter(|hop| hop.to == ahead.from) else {
        return Some((format!("it did not reach {} by an upgrade", ahead.from), FORWARD));
    };
    let offer = versions.iter().find(|offer| offer.version == ahead.target);
    let is_extended = offer.and_then(|offer| offer.standard_support_ends).is_some_and(|end| end <= now);
    let cluster = &snapshot.cluster;
    Some(match cluster.support {
        _ if hop.deadline() <= now => (format!("its seven days ended at {:.0}", hop.deadline()), FORWARD),
        _ if offer.is_none() => ("that version is no longer supported".to_owned(), FORWARD),
        Support::Standard if is_extended => (
            "that version is in extended support".to_owned(),
            "Set the cluster's upgrade policy to EXTENDED, which costs more.",
        ),
        _ if cluster.status != Status::Active => (format!("it is {}", cluster.status), "Run again once it is ACTIVE."),
        _ => return None,
    })
}

/// Whether EKS would refuse the rollback unless it is forced.
pub(super) fn has_blocking_insight(Facts { inspection, .. }: Facts<'_>, ahead: Ahead<'_>) -> bool {
    ahead.moves_control_plane() && inspection.insights.iter().any(|insight| blocks(insight, ahead))
}

fn blocks(insight: &Insight, ahead: Ahead<'_>) -> bool {
    insight.status != InsightStatus::Warning && !is_cured_first(insight, ahead)
}

/// Those about skew and add-ons are in error until the run has done its first legs.
fn is_cured_first(insight: &Insight, ahead: Ahead<'_>) -> bool {
    let add_ons_go_first = ahead.after_hop().all(|late| ahead.until_hop().any(|it| it.resource() == late.resource()));
    let name = insight.name.to_lowercase();
    !is_next(ahead) && (name.contains("version skew") || (add_ons_go_first && name.contains("add-on version")))
}

/// EKS enforces these.
fn insights(Facts { inspection, .. }: Facts<'_>, ahead: Ahead<'_>) -> impl Iterator<Item = Finding> {
    inspection.insights.iter().map(move |insight| {
        let remedy = if is_cured_first(insight, ahead) {
            "The run takes nodes and add-ons back first, then asks EKS again."
        } else {
            insight.recommendation.as_deref().unwrap_or("Fix what it names.")
        };
        let reason = insight.reason.as_ref().map(|reason| format!(" {reason}")).unwrap_or_default();
        let message =
            format!("EKS's rollback insight {}, \"{}\", is {}.{reason}", insight.id, insight.name, insight.status);
        let severity = Severity::blocker_if(blocks(insight, ahead));
        Code::RollbackInsight.finding(severity, format!("insight/{}", insight.id), message, remedy)
    })
}
