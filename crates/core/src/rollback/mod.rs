//! The way back: EKS can return a control plane to its previous minor for seven days.

mod addons;
mod planner;
#[cfg(test)]
mod tests;

use jiff::{SignedDuration, Timestamp};

pub use self::planner::{earlier_image, earlier_tag, plan};
use crate::{
    change::{Change, Resource},
    finding::{Code, Finding, NOTHING_TO_DO},
    journal::{Entry, Journal},
    live::{Update, UpdateStatus},
    names::ExecutionArn,
    pace,
    plan::{Ahead, Direction, Route},
    request::{Request, Target},
    version::Minor,
};

const WINDOW: SignedDuration = SignedDuration::from_hours(7 * 24);

/// The control plane's latest change of version, whoever made it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LastHop {
    pub direction: Direction,
    pub to: Minor,
    pub began: Timestamp,
}

impl LastHop {
    pub fn of(cluster_updates: &[Update]) -> Option<Self> {
        Self::all(cluster_updates).max_by_key(|hop| hop.began)
    }

    /// The latest upgrade, which is what a rollback takes back even once the control plane has gone.
    pub fn up(cluster_updates: &[Update]) -> Option<Self> {
        Self::all(cluster_updates).filter(|hop| hop.direction == Direction::Up).max_by_key(|hop| hop.began)
    }

    fn all(cluster_updates: &[Update]) -> impl Iterator<Item = Self> {
        let made = cluster_updates.iter().filter(|update| update.status == UpdateStatus::Successful);
        made.filter_map(|it| Some(Self { direction: it.direction, to: it.version?, began: it.created }))
    }

    /// EKS counts from the hop's end, which it does not publish, so this is a little early.
    pub(crate) fn deadline(self) -> Timestamp {
        pace::later(self.began, WINDOW)
    }

    pub(crate) fn is_open(self, now: Timestamp) -> bool {
        self.direction == Direction::Up && now < self.deadline()
    }

    /// Says until when this hop can be taken back, and by which `command`.
    pub(crate) fn way_back(self, command: &str, now: Timestamp) -> Option<Finding> {
        let message = format!(
            "Until {:.0}, the cluster can be rolled back from {} to {}.",
            self.deadline(),
            self.to,
            self.to.previous()
        );
        self.is_open(now).then(|| Code::RollbackAvailable.info(Resource::ControlPlane, message, command))
    }

    /// The hop that `entry` made, if it made one.
    pub(crate) fn of_entry(entry: &Entry) -> Option<Self> {
        let Change::ControlPlane { from, to } = entry.change else { return None };
        let direction = if to < from { Direction::Back } else { Direction::Up };
        (from != to && entry.has_succeeded()).then_some(Self { direction, to, began: entry.began_at })
    }
}

/// What the hops `ahead` do to the way back.
pub(crate) fn outlook(ahead: Ahead<'_>, last: Option<LastHop>, now: Timestamp) -> Vec<Finding> {
    let Ahead { from, target, .. } = ahead;
    if !ahead.is_whole() || target <= from {
        return Vec::new();
    }
    let message =
        format!("For seven days after its hop to {target}, the cluster can be rolled back to {}.", target.previous());
    let available = Code::RollbackAvailable.info(Resource::ControlPlane, message, NOTHING_TO_DO);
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
    let remedy = "To keep it while you watch, make one hop at a time.";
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
    let Some(barred) = by_anyone.or(journal.rolled_back).filter(applies) else {
        return (route, None);
    };
    let is_avoidable = route.from < barred && !matches!(request.target, Target::Exact(_));
    let report = if is_avoidable { Code::info } else { Code::blocker };
    let message = format!("The hop to {barred} was rolled back, so only a person may make it again.");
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
