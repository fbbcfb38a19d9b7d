//! Whether EKS will take the control plane back when its turn comes, which is last.

use super::{Facts, InsightStatus};
use crate::{
    change::{Change, Resource},
    finding::{Code, Finding, Severity},
    live::{Status, Support},
    pace,
    plan::{Ahead, Direction},
    rollback::LastHop,
};

pub(super) fn check(facts: Facts<'_>, ahead: Ahead<'_>) -> Vec<Finding> {
    if !ahead.moves_control_plane() {
        return Vec::new();
    }
    let obstacle = obstacle(facts, ahead).map(|(why, remedy)| {
        let message = format!("EKS will not take the control plane back to {}: {why}.", ahead.target);
        Code::RollbackImpossible.blocker(Resource::ControlPlane, message, remedy)
    });
    obstacle.into_iter().chain(insights(facts, ahead)).collect()
}

fn obstacle(
    Facts { snapshot, versions, last_hop, now, .. }: Facts<'_>,
    ahead: Ahead<'_>,
) -> Option<(String, &'static str)> {
    const FORWARD: &str = "Mend the trouble at this version.";
    let Some(hop @ LastHop { direction: Direction::Up, .. }) = last_hop.filter(|hop| hop.to == ahead.from) else {
        return Some((format!("it did not reach {} by an upgrade", ahead.from), FORWARD));
    };
    let first = ahead.changes().take_while(|change| !matches!(change, Change::ControlPlane { .. }));
    let longest = first.map(pace::room).max().unwrap_or_default();
    let offer = versions.iter().find(|offer| offer.version == ahead.target);
    let is_extended = offer.and_then(|offer| offer.standard_support_ends).is_some_and(|end| end <= now);
    let cluster = &snapshot.cluster;
    Some(match cluster.support {
        _ if hop.deadline() <= now => (format!("its seven days ended at {:.0}", hop.deadline()), FORWARD),
        _ if hop.deadline().duration_since(now) <= longest => {
            (format!("its seven days end at {:.0}, before the nodes would be back", hop.deadline()), FORWARD)
        }
        _ if offer.is_none() => ("that version is no longer supported".to_owned(), FORWARD),
        Support::Standard if is_extended => (
            "that version is in extended support".to_owned(),
            "Set the cluster's upgrade policy to EXTENDED, which costs more.",
        ),
        _ if cluster.status != Status::Active => (format!("it is {}", cluster.status), "Run again once it is ACTIVE."),
        _ => return None,
    })
}

/// EKS enforces these. Those about skew and add-ons are in error until the run has done its first legs.
fn insights(Facts { inspection, .. }: Facts<'_>, ahead: Ahead<'_>) -> impl Iterator<Item = Finding> {
    let is_last = matches!(ahead.changes().next(), Some(Change::ControlPlane { .. }));
    inspection.insights.iter().map(move |insight| {
        let name = insight.name.to_lowercase();
        let is_cured = !is_last && ["version skew", "add-on version"].iter().any(|topic| name.contains(topic));
        let remedy = match is_cured {
            true => "The run takes nodes and add-ons back first, then asks EKS again.",
            false => insight.recommendation.as_deref().unwrap_or("Mend what it names."),
        };
        let reason = insight.reason.as_ref().map(|reason| format!(" {reason}")).unwrap_or_default();
        let message =
            format!("EKS's rollback insight {}, \"{}\", is {}.{reason}", insight.id, insight.name, insight.status);
        let severity = Severity::blocker_if(insight.status != InsightStatus::Warning && !is_cured);
        Code::RollbackInsight.finding(severity, format!("insight/{}", insight.id), message, remedy)
    })
}
