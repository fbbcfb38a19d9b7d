//! The way back: EKS can return a control plane to its previous minor for seven days.

mod addons;
mod moves;
mod planner;
mod pools;
#[cfg(test)]
mod tests;

use jiff::Timestamp;

pub use self::{
    planner::{earlier_image, earlier_tag, earlier_template_version, plan, start_of_undone},
    pools::earlier_pin,
};
use super::Route;
use crate::{
    base::{Code, Direction, ExecutionArn, Finding, Minor, NOTHING_TO_DO},
    cluster::{LastHop, Resource, Snapshot},
    request::{Request, Target},
    state::{Ahead, Journal},
};

/// What the hops `ahead` do to the way back.
pub(crate) fn effect_on_rollback(
    ahead: Ahead<'_>,
    snapshot: &Snapshot,
    last: Option<LastHop>,
    now: Timestamp,
) -> Vec<Finding> {
    let Ahead { from, target, .. } = ahead;
    if !ahead.is_whole() || target <= from {
        return Vec::new();
    }
    let message =
        format!("For seven days after its hop to {target}, the cluster can be rolled back to {}.", target.previous());
    let first = pools::owners_part(snapshot).unwrap_or_else(|| NOTHING_TO_DO.to_owned());
    let available = Code::RollbackAvailable.info(Resource::ControlPlane, message, first);
    let lost = match last.filter(|hop| hop.is_open(now)) {
        Some(hop) => Some(format!(
            "The hop to {} gives up the way back to {}, open until {:.0}.",
            from.next(),
            from.previous(),
            hop.deadline()
        )),
        None => (target > from.next())
            .then(|| format!("The hop to {} gives up the way back to {from}.", from.next().next())),
    };
    let remedy =
        "A rollback undoes only the latest hop. To keep that choice open, upgrade by one minor version at a time.";
    lost.map(|it| Code::RollbackForfeited.info(Resource::ControlPlane, it, remedy))
        .into_iter()
        .chain([available])
        .collect()
}

/// Rolling back is a person's decision, so no schedule, event or workflow may ask for it.
pub fn unasked(request: &Request, execution: &ExecutionArn) -> Option<Finding> {
    let is_refused = request.direction == Direction::Back && request.is_unattended(execution);
    is_refused.then(|| {
        Code::InvalidRequest.blocker("request.rollback", "Only a person can roll back.", "Use `stepup rollback`.")
    })
}

/// Keeps a run that no person started from repeating a hop that was rolled back, even in part.
pub fn bar(
    route: Route,
    request: &Request,
    execution: &ExecutionArn,
    journal: &Journal,
    last: Option<LastHop>,
) -> (Route, Option<Finding>) {
    let by_anyone = last.filter(|hop| hop.direction == Direction::Back).map(|hop| hop.to.next());
    let applies = |barred: &Minor| request.is_unattended(execution) && route.target >= *barred;
    let Some(barred) = by_anyone.into_iter().chain(journal.rolled_back).min().filter(applies) else {
        return (route, None);
    };
    let is_avoidable = route.from < barred && !matches!(request.target, Target::Exact(_));
    let report = if is_avoidable { Code::info } else { Code::blocker };
    let message = if route.from < barred {
        format!("The hop to {barred} was rolled back, so only a person may make it again.")
    } else {
        format!("A rollback has taken nodes or add-ons back at {barred}, so only a person may move them again.")
    };
    let remedy = format!(
        "When it is safe, start that run yourself, with `stepup start CLUSTER --to {barred}` or in the console."
    );
    let route = if is_avoidable { Route { target: barred.previous(), ..route } } else { route };
    (route, Some(report(Code::HopRolledBack, Resource::ControlPlane, message, remedy)))
}

/// A person who asks for an upgrade of a control plane at `version` means it to stay there.
pub fn lift_bar(journal: &mut Journal, request: &Request, execution: &ExecutionArn, version: Minor) {
    if request.direction == Direction::Up && !request.is_unattended(execution) {
        journal.rolled_back.take_if(|barred| *barred <= version);
    }
}

fn impossible(resource: impl std::fmt::Display, message: String, remedy: impl std::fmt::Display) -> Finding {
    Code::RollbackImpossible.blocker(resource, message, remedy)
}
