//! From a valid request to a run that has begun: the lock, what earlier runs left open, and the finished plan.

use std::ops::ControlFlow;

use jiff::Timestamp;

use super::{control, tracking};
use crate::{
    base::{Code, Finding, Outcome, text::counted},
    change::Change,
    cluster::{Cluster, ClusterVersion, Resource, Snapshot, Update, support_warning},
    planner::rollback,
    request::{Mode, Request, follows_an_abort},
    state::{Acquisition, Journal, Next, Plan, Run, Stage},
};

/// Continues if the run should plan now.
pub fn after_lock(mut run: Run, mode: Mode, lock: Acquisition) -> ControlFlow<Run, Run> {
    ControlFlow::Break(match (lock, mode) {
        (Acquisition::Held | Acquisition::Unneeded, Mode::Upgrade | Mode::DryRun) => return ControlFlow::Continue(run),
        (Acquisition::Held, Mode::Cleanup) => {
            run.ends_holds = !follows_an_abort(&run.root.execution);
            run.then(Next::Report)
        }
        (Acquisition::Unneeded, Mode::Cleanup) => run.end(Outcome::CleanedUp, []),
        (Acquisition::After(wait, holder), _) => {
            run.say(format!(
                "Run {} has only just ended. Waiting until none of its steps can be running.",
                holder.name()
            ));
            run.after(wait, Next::Wait)
        }
        (Acquisition::AfterCleanup(wait, holder), _) => {
            run.say(format!("Waiting for the cleanup {} to finish.", holder.name()));
            run.after(wait, Next::Wait)
        }
        (Acquisition::Busy(holder), _) => {
            let message = format!("Another run holds the cluster's lock: {holder}.");
            let remedy =
                if mode == Mode::Cleanup { "That run cleans up when it ends." } else { "Let it finish, or stop it." };
            run.end(Outcome::Busy, [Code::ClusterBusy.blocker("run", message, remedy)])
        }
    })
}

/// Nobody reads the result of an unattended run, which may leave the cluster where it is night after night.
pub fn warn_of_support(
    run: &mut Run,
    request: &Request,
    cluster: &Cluster,
    offered: &[ClusterVersion],
    now: Timestamp,
) {
    if request.is_unattended(&run.root.execution)
        && let Some(warning) = support_warning(offered, cluster.version, cluster.support, now)
    {
        run.warn(warning);
    }
}

/// What a run finds when it first looks at its cluster.
pub struct Arrival<'a> {
    pub snapshot: &'a Snapshot,
    pub cluster_updates: &'a [Update],
    /// The EKS updates that are running, whoever started them.
    pub under_way: &'a [(Change, Update)],
    pub now: Timestamp,
}

/// Makes the journal this run's. Breaks if it must first track updates to their end.
pub fn take_over(mut run: Run, request: &Request, journal: &mut Journal, found: Arrival<'_>) -> ControlFlow<Run, Run> {
    let execution = run.root.execution.clone();
    rollback::lift_bar(journal, request, &execution, found.snapshot.cluster.version);
    journal.cleanups.restart_rolls(None, found.now);
    journal.note_past_updates(&Resource::ControlPlane, found.cluster_updates, run.root.started_at);
    tracking::resume_tracking(journal, &execution, found.snapshot, found.under_way, found.now);
    let Some(tracked) = journal.of(&execution).find(|entry| entry.is_under_way()) else {
        return ControlFlow::Continue(run);
    };
    run.say(format!("Following what is already under way before planning: {}.", tracked.change));
    ControlFlow::Break(run.hand_over(Stage::Tracking))
}

/// What is known before the plan is made, and belongs in it.
pub struct Preamble {
    /// The plan of a run that EKS has sent back to let its groups catch up.
    pub earlier: Option<Plan>,
    pub notes: Vec<Finding>,
}

impl Preamble {
    pub fn add_to(self, mut plan: Plan, leg: usize) -> Plan {
        plan.findings.extend(self.notes);
        let Some(earlier) = self.earlier else { return plan };
        plan.note_catch_up("EKS refused a hop while they were behind");
        earlier.continued_by(leg, plan)
    }
}

/// Whether the workloads as they are now are what the run is to be judged by. One that plans again in mid-course has its baseline.
pub fn needs_baseline(run: &Run, plan: &Plan, mode: Mode) -> bool {
    mode == Mode::Upgrade && !plan.is_blocked() && !plan.legs.is_empty() && run.node_rolls.is_none()
}

/// Points a run whose plan has been checked at its first leg, or at its end.
pub fn after_planning(mut run: Run, plan: &Plan, mode: Mode, now: Timestamp) -> Run {
    run.unforeseen.retain(|roll| roll.leg < run.leg);
    let ahead = plan.ahead(run.leg);
    let goal = if plan.is_nodes_only {
        "take the nodes and add-ons back".to_owned()
    } else {
        format!("reach {}", plan.target)
    };
    run.say(format!("Planned {} to {goal}.", counted(ahead.changes().count(), "change")));
    if plan.is_blocked() {
        run.end(Outcome::Blocked, [])
    } else if ahead.is_empty() {
        run.then(Next::Report)
    } else if mode == Mode::Upgrade {
        control::start(run, plan, now)
    } else {
        run.end(Outcome::Planned, [])
    }
}

#[cfg(test)]
mod tests {
    use jiff::SignedDuration;

    use super::*;
    use crate::{
        base::Minor,
        fixtures::{self, at},
        state::Leg,
    };

    fn fate(run: Run) -> (Next, Option<Outcome>) {
        (run.status, run.ending.map(|ending| ending.outcome))
    }

    #[test]
    fn a_cleanup_never_plans_and_an_upgrade_waits_for_one() {
        let after = |mode, lock| after_lock(fixtures::run(Stage::Planning), mode, lock).break_value().map(fate);
        assert_eq!(after(Mode::Upgrade, Acquisition::Held), None);
        assert_eq!(after(Mode::DryRun, Acquisition::Unneeded), None);
        assert_eq!(after(Mode::Cleanup, Acquisition::Held), Some((Next::Report, None)));
        assert_eq!(after(Mode::Cleanup, Acquisition::Unneeded), Some((Next::Report, Some(Outcome::CleanedUp))));
        let cleaning = Acquisition::AfterCleanup(SignedDuration::from_secs(30), "other".into());
        assert_eq!(after(Mode::Upgrade, cleaning), Some((Next::Wait, None)));
        assert_eq!(after(Mode::Upgrade, Acquisition::Busy("other".into())), Some((Next::Report, Some(Outcome::Busy))));
    }

    #[test]
    fn only_an_upgrade_with_work_and_no_blocker_begins() {
        let after = |plan: &Plan, mode| fate(after_planning(fixtures::run(Stage::Planning), plan, mode, at(0)));
        let mut plan = fixtures::empty_plan();
        assert_eq!(after(&plan, Mode::Upgrade), (Next::Report, None));
        plan.legs.push(Leg { version: Minor::v1(35), changes: Vec::new() });
        assert_eq!(after(&plan, Mode::Upgrade), (Next::Begin, None));
        assert_eq!(after(&plan, Mode::DryRun), (Next::Report, Some(Outcome::Planned)));
        plan.findings.push(Code::SubnetFull.blocker("subnet", "Full.", "Free it."));
        assert_eq!(after(&plan, Mode::DryRun), (Next::Report, Some(Outcome::Blocked)));
    }
}
