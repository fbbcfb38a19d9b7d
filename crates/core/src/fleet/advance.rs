//! What a rollout does next.

use std::ops::ControlFlow::{self, Break, Continue};

use jiff::{SignedDuration, Timestamp};

use super::{
    Member, News, Rollout, RunKind, StageApprovalRequest, StageDecision,
    bake::LOOK_INTERVAL_MIN,
    member::MemberState,
    rollout::{Phase, Stage},
};
use crate::{
    base::{
        Code, Outcome, later,
        text::{counted, fingerprint, listed, spoken},
    },
    request::fleet::{FleetRequest, StageRequest},
    state::{ApprovalStatus, Signal},
};

const DRY_RUNS_AT_ONCE: usize = 20;
/// Runs that start together make their calls together, and they share the account's limits on API calls.
const STARTS_PER_STEP: usize = 20;
const POLL_MIN: SignedDuration = SignedDuration::from_secs(15);
const POLL_MAX: SignedDuration = SignedDuration::from_mins(5);

/// What people have told the rollout.
#[derive(Clone, Debug, Default)]
pub struct RolloutSignals {
    pub stop: Option<Signal>,
    pub decision: Option<StageDecision>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pause {
    ForClusters(SignedDuration),
    ForApproval(SignedDuration),
}

impl Rollout {
    /// Moves on as far as it can, and names the runs that are to start. `None` once there is only the report to make.
    pub fn advance(&mut self, request: &FleetRequest, signals: &RolloutSignals, now: Timestamp) -> Option<Pause> {
        let was_ending = self.is_ending();
        if let Some(stop) = signals.stop.as_ref().filter(|stop| stop.is_for(&self.root) && !was_ending) {
            self.notes.push(stop.told("stopped the rollout"));
            self.stop(
                Outcome::Blocked,
                [Code::Stopped.blocker("rollout", stop.told("stopped the rollout"), "Resume it when you are ready.")],
            );
        }
        loop {
            self.stop_if_a_stage_fails(request);
            if self.is_ending() || self.next_phase(request, signals, now).is_break() {
                break;
            }
            self.moved_at = now;
        }
        self.tell_of_a_tolerated_failure();
        let is_running = self.members.iter().any(|member| member.running().is_some());
        if self.is_ending() && !was_ending && is_running && self.is_announced {
            self.outbox.push((News::Stopping, 0));
        }
        let is_over = self.phase == Phase::Finished || (self.is_ending() && !is_running);
        (!is_over).then(|| self.pause(request, now))
    }

    /// Breaks if the present phase is not over.
    fn next_phase(&mut self, request: &FleetRequest, signals: &RolloutSignals, now: Timestamp) -> ControlFlow<()> {
        let Some(rules) = request.stages.get(self.current) else { return Break(()) };
        self.phase = match self.phase.clone() {
            Phase::PlanningAll => {
                self.plan(now)?;
                self.stop_if_any_stage_is_blocked(request);
                if request.is_dry_run || self.is_ending() {
                    Phase::Finished
                } else {
                    self.open_stage(request, rules, now)
                }
            }
            Phase::Replanning => {
                self.plan(now)?;
                self.open_stage(request, rules, now)
            }
            Phase::Approval(ask) => {
                self.await_approval(&ask, signals.decision.as_ref(), now)?;
                self.look_back(now)
            }
            Phase::Confirming => {
                self.await_closing_looks()?;
                Phase::Upgrading
            }
            Phase::Upgrading => {
                self.upgrade(rules, now)?;
                Phase::Baking
            }
            Phase::Baking => {
                self.finish_bake(rules, now)?;
                self.pass_stage(now)
            }
            Phase::Finished => return Break(()),
        };
        Continue(())
    }

    fn stage_mut(&mut self) -> Option<&mut Stage> {
        self.stages.get_mut(self.current)
    }

    /// Names a run for each member that `is_due`, until `limit` are under way. Gives their names.
    fn begin_runs(
        &mut self,
        kind: RunKind,
        limit: usize,
        is_due: impl Fn(&Member) -> bool,
        now: Timestamp,
    ) -> Vec<String> {
        let room = limit.saturating_sub(self.members.iter().filter(|member| member.running().is_some()).count());
        let (id, mut begun) = (format!("{}\n{}", self.root.execution, self.root.started_at), Vec::new());
        for member in self.members.iter_mut().filter(|member| is_due(member)).take(room.min(STARTS_PER_STEP)) {
            member.begin_run(kind, &id, now);
            begun.push(member.arn.clone());
            self.moved_at = now;
        }
        begun.iter().map(|arn| self.name_of(arn)).collect()
    }

    fn plan(&mut self, now: Timestamp) -> ControlFlow<()> {
        self.begin_runs(RunKind::DryRun, DRY_RUNS_AT_ONCE, |member| member.state == MemberState::Unplanned, now);
        if self.members.iter().any(|member| member.running().is_some()) { Break(()) } else { Continue(()) }
    }

    fn has_work(&self, stage: usize) -> bool {
        self.count(stage, &MemberState::Planned) > 0
    }

    fn open_stage(&mut self, request: &FleetRequest, rules: &StageRequest, now: Timestamp) -> Phase {
        if (0..request.stages.len()).any(|stage| self.has_work(stage)) {
            self.announce();
        }
        let Some(timeout) = rules.approval.filter(|_| self.has_work(self.current)) else { return self.look_back(now) };
        let plan_of = |member: &Member| Some(format!("{} {}\n", member.arn, member.last_run.as_ref()?.changes));
        let plans: String = self.members_of(self.current).filter_map(plan_of).collect();
        let plan = format!("{:.16}", fingerprint(&plans)).into();
        self.notes.push(format!("Stage {} is waiting for approval of plan {plan}.", rules.name));
        self.outbox.push((News::ApprovalNeeded, 0));
        Phase::Approval(StageApprovalRequest { stage: rules.name.clone(), plan, expires: later(now, timeout) })
    }

    /// A run that finds nothing to do judges no alarm, and an approval can take days. So no stage with work starts unseen.
    fn look_back(&mut self, now: Timestamp) -> Phase {
        let earlier = self.current.checked_sub(1).filter(|_| self.has_work(self.current));
        let Some(stage) = earlier.and_then(|index| self.stages.get_mut(index)) else { return Phase::Upgrading };
        stage.closing_since = Some(now);
        Phase::Confirming
    }

    fn await_closing_looks(&self) -> ControlFlow<()> {
        let earlier = self.current.saturating_sub(1);
        let Some(since) = self.stages.get(earlier).and_then(|stage| stage.closing_since) else { return Continue(()) };
        let mut watched = self.members_of(earlier).filter(|member| member.state == MemberState::AtTarget);
        if watched.all(|member| member.bake.as_ref().is_some_and(|bake| bake.is_good_since(since))) {
            Continue(())
        } else {
            Break(())
        }
    }

    /// A schedule's rollout that finds nothing to do tells nobody.
    fn announce(&mut self) {
        if !std::mem::replace(&mut self.is_announced, true) {
            self.outbox.push((News::Started, 0));
        }
    }

    fn await_approval(
        &mut self,
        ask: &StageApprovalRequest,
        decision: Option<&StageDecision>,
        now: Timestamp,
    ) -> ControlFlow<()> {
        let StageApprovalRequest { stage, expires, .. } = ask;
        let (code, message) = match decision.filter(|it| it.ask == *ask && it.signal.is_for(&self.root)) {
            Some(StageDecision { decision: ApprovalStatus::Approved, signal, .. }) => {
                self.notes.push(signal.told(&format!("approved stage {stage}")));
                if let Some(stage) = self.stage_mut() {
                    stage.approval = Some(signal.clone());
                }
                return Continue(());
            }
            Some(StageDecision { signal, .. }) => {
                (Code::ApprovalRefused, signal.told(&format!("rejected stage {stage}")))
            }
            None if now >= *expires => {
                (Code::ApprovalExpired, format!("Nobody approved stage {stage} by {expires:.0}."))
            }
            None => return Break(()),
        };
        self.stop(
            Outcome::Blocked,
            [code.blocker(format!("stage/{stage}"), message, "Resume the rollout, to ask again.")],
        );
        Break(())
    }

    fn upgrade(&mut self, rules: &StageRequest, now: Timestamp) -> ControlFlow<()> {
        let current = self.current;
        let is_due = |member: &Member| member.stage == current && member.is_ready_to_upgrade(now);
        let begun = self.begin_runs(RunKind::Upgrade, rules.max_concurrent, is_due, now);
        if !begun.is_empty() {
            self.notes.push(format!("Stage {}: upgrading {}.", rules.name, listed(begun)));
        }
        let is_over = self.members_of(current).all(Member::has_ended);
        if let Some(stage) = self.stage_mut() {
            stage.started_at.get_or_insert(now);
            stage.upgraded_at = is_over.then_some(now);
        }
        if !is_over {
            return Break(());
        }
        if rules.bake.is_positive() && self.is_announced {
            self.notes.push(format!(
                "Stage {} bakes until each of its clusters has been well for {}.",
                rules.name,
                spoken(rules.bake)
            ));
        }
        Continue(())
    }

    fn finish_bake(&mut self, rules: &StageRequest, now: Timestamp) -> ControlFlow<()> {
        if rules.bake.is_zero() {
            return Continue(());
        }
        let baking = self.members_of(self.current).filter(|member| member.state == MemberState::AtTarget);
        let Some(bakes) = baking.map(|member| member.bake.clone()).collect::<Option<Vec<_>>>() else {
            return Break(());
        };
        if bakes.iter().any(|bake| !bake.is_served()) {
            self.announce();
            return Break(());
        }
        let Some(stage) = self.stage_mut() else { return Break(()) };
        let since = *stage.closing_since.get_or_insert(now);
        if bakes.iter().all(|bake| bake.is_over() || bake.is_good_since(since)) { Continue(()) } else { Break(()) }
    }

    fn pass_stage(&mut self, now: Timestamp) -> Phase {
        let Some(stage) = self.stages.get_mut(self.current) else { return Phase::Finished };
        stage.passed_at = Some(now);
        self.notes.push(format!("Stage {} has passed.", stage.name));
        if self.current + 1 == self.stages.len() {
            return Phase::Finished;
        }
        if self.is_announced {
            self.outbox.push((News::StagePassed(self.current), 0));
        }
        self.current += 1;
        for member in self.members.iter_mut().filter(|member| member.stage == self.current) {
            member.state = MemberState::Unplanned;
        }
        Phase::Replanning
    }

    fn stop_if_any_stage_is_blocked(&mut self, request: &FleetRequest) {
        for (index, rules) in request.stages.iter().enumerate() {
            self.stop_if_over_budget(index, rules);
        }
    }

    /// The stage before is still watched until this one starts.
    fn stop_if_a_stage_fails(&mut self, request: &FleetRequest) {
        if matches!(self.phase, Phase::PlanningAll | Phase::Finished) {
            return;
        }
        for (index, rules) in request.stages.iter().enumerate().take(self.current + 1) {
            self.stop_if_over_budget(index, rules);
        }
    }

    fn stop_if_over_budget(&mut self, index: usize, rules: &StageRequest) {
        let failed: Vec<_> = self.members_of(index).filter(|member| member.state == MemberState::Failed).collect();
        let (name, size) = (&rules.name, self.members_of(index).count());
        if failed.len() <= rules.max_failures && failed.len() < size {
            return;
        }

        let outcome =
            if failed.iter().any(|member| member.has_done_harm()) { Outcome::Failed } else { Outcome::Blocked };
        let verb = if outcome == Outcome::Failed { "has failed" } else { "is blocked" };
        let rule = if failed.len() > rules.max_failures {
            format!("It allows {}.", counted(rules.max_failures, "failure"))
        } else {
            "A stage needs one success.".to_owned()
        };
        let names = listed(failed.iter().map(|member| self.name_of(&member.arn)));
        let finding = Code::StageFailed.blocker(
            format!("stage/{name}"),
            format!("Stage {name} {verb} in {}: {names}. {rule}", counted(failed.len(), "cluster")),
            self.remedy_for_failed_clusters(),
        );
        if let Some(stage) = self.stages.get_mut(index)
            && !std::mem::replace(&mut stage.has_failed, true)
        {
            self.notes.push(finding.message.clone());
        }
        // A run that was still under way may have failed since.
        if let Some(ending) = &mut self.ending {
            ending.findings.retain(|it| (it.code, &it.resource) != (finding.code, &finding.resource));
        }
        self.stop(outcome, [finding]);
    }

    /// A cluster that is half upgraded cannot wait for the end of a week's bake to be heard of.
    fn tell_of_a_tolerated_failure(&mut self) {
        let has_failed = self.members_of(self.current).any(|member| member.has_done_harm());
        if has_failed
            && !self.is_ending()
            && matches!(self.phase, Phase::Upgrading | Phase::Baking)
            && let Some(stage) = self.stage_mut()
            && !std::mem::replace(&mut stage.has_told_of_failure, true)
        {
            self.outbox.push((News::FailureTolerated(self.current), 0));
        }
    }

    fn pause(&self, request: &FleetRequest, now: Timestamp) -> Pause {
        // What has taken long is likely to take longer, and each look costs transitions.
        let poll = (now.duration_since(self.moved_at) / 10).clamp(POLL_MIN, POLL_MAX);
        let own = if self.phase == Phase::Baking && !self.is_ending() { LOOK_INTERVAL_MIN } else { poll };
        let wait = self.urgent_look(request, now).map_or(own, |look| look.min(own));
        if self.approval_request().is_some() { Pause::ForApproval(wait) } else { Pause::ForClusters(wait) }
    }
}
