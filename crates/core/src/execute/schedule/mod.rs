//! What to do next within a stage: start a change, poll, wait, check health or finish.

mod hooks;
mod pools;
#[cfg(test)]
mod tests;

use jiff::{SignedDuration, Timestamp};

use super::{addon_undo, control, health, publishing, width};
use crate::{
    base::{Code, GroupName, Outcome, later, text::counted},
    change::{Change, Drift, GroupChange, PoolChange, pace},
    request::NodeRolls,
    rollout::settling::Health,
    state::{Entry, Hold, Journal, Next, Phase, Plan, Progress, Run, Slot, Stage, Watch},
};

const HEALTHY: &str = "The cluster is healthy.";

/// A stage's planned changes beside what the journal says has become of them.
pub struct Scheduler<'a> {
    plan: &'a Plan,
    run: &'a Run,
    journal: &'a Journal,
    rows: Vec<Row<'a>>,
    now: Timestamp,
}

struct Row<'a> {
    slot: Slot,
    change: &'a Change,
    entry: Option<&'a Entry>,
    /// If they are no longer as many as planned.
    live_batches: Option<usize>,
}

impl Row<'_> {
    fn is(&self, test: impl Fn(&Entry) -> bool) -> bool {
        self.entry.is_some_and(test)
    }

    fn is_waiting(&self) -> bool {
        self.entry.is_none_or(Entry::is_pending)
    }

    /// Canaries and preparatory stack updates may use up a change's margin, and no more.
    fn room(&self) -> SignedDuration {
        let mut change = self.change.clone();
        if let (Change::Nodegroup(group), Some(batches)) = (&mut change, self.live_batches) {
            group.batches = batches;
        }
        let room = pace::room(&change);
        if self.is(|entry| entry.progress == Progress::Planned) { pace::expected(&change).min(room) } else { room }
    }

    /// When a paused pool's budgets let it go on, if that is after `now`.
    fn not_before(&self, now: Timestamp) -> Option<Timestamp> {
        self.entry.filter(|it| it.progress == Progress::Paused && it.next_look > now).map(|it| it.next_look)
    }

    fn group(&self) -> Option<&GroupChange> {
        self.change.group()
    }
}

impl<'a> Scheduler<'a> {
    pub fn new(plan: &'a Plan, journal: &'a Journal, run: &'a Run, now: Timestamp) -> Self {
        let row = |(slot, change): (Slot, &'a Change)| Row {
            slot,
            change,
            entry: journal.at(&run.root.execution, slot),
            live_batches: change.group().and_then(|group| run.live_batches.get(&group.name).copied()),
        };
        Self { plan, run, journal, rows: plan.stage(run.leg, run.stage).map(row).collect(), now }
    }

    /// The change to make now, if there is one.
    pub fn startable(&self) -> Option<(Slot, &'a Change)> {
        self.ready().find(|row| self.opening(row) == Some(self.now)).map(|row| (row.slot, row.change))
    }

    /// The changes whose turn it is, if the calendar allows.
    fn ready(&self) -> impl Iterator<Item = &Row<'a>> {
        let is_due = |row: &&Row| {
            !row.is(|entry| {
                entry.progress == Progress::Deferred && self.now.duration_since(entry.updated_at) < pace::BUSY_INTERVAL
            })
        };
        let may_begin = !self.is_stopping() && self.awaited_hook().is_none();
        let candidates = self.rows.iter().filter(move |row| may_begin && row.is_waiting()).filter(is_due);
        candidates.filter(|row| self.may_start(row))
    }

    /// A call that may have been made already is seen through, whatever the time.
    fn opening(&self, row: &Row) -> Option<Timestamp> {
        let is_in_doubt = row.is(|entry| entry.progress == Progress::Intended);
        let earliest = row.not_before(self.now).unwrap_or(self.now);
        if is_in_doubt || row.change.pool().is_some_and(PoolChange::is_only_followed) {
            Some(earliest)
        } else {
            self.plan.controls.calendar.opening(earliest, row.room())
        }
    }

    /// Whether the stage is draining the group, or will.
    pub fn has_yet_to_drain(&self, group: &GroupName) -> bool {
        let drains_it = |row: &&Row| row.change.drain().is_some_and(|(name, _)| name == group);
        self.rows.iter().filter(drains_it).any(|row| !row.is(Entry::has_succeeded))
    }

    /// When the calendar next lets a change begin whose turn it is.
    pub(crate) fn next_opening(&self) -> Option<Timestamp> {
        self.ready().filter_map(|row| self.opening(row)).min()
    }

    /// The wait for the first window that a change fits.
    fn held(&self) -> Option<NextStep> {
        let row = self.ready().min_by_key(|row| self.opening(row).unwrap_or(Timestamp::MAX))?;
        let (opening, not_before) = (self.opening(row), row.not_before(self.now));
        Some(NextStep::Hold(Hold::Window { room: row.room(), opening, not_before }))
    }

    /// The rollout, canary or stack update to look at now, if there is one.
    pub fn watched(&self) -> Option<&'a Entry> {
        self.followed().find(|entry| entry.is_watched() && entry.next_look <= self.now)
    }

    fn entries(&self) -> impl Iterator<Item = &'a Entry> {
        self.rows.iter().filter_map(|row| row.entry)
    }

    fn followed(&self) -> impl Iterator<Item = &'a Entry> {
        let is_in_sight = |entry: &&Entry| !(entry.is_watched() && self.run.keeps_failing());
        self.entries().filter(|entry| entry.is_under_way() && !entry.is_overdue(self.now)).filter(is_in_sight)
    }

    /// Once anything has gone wrong nothing new starts, and what is under way is followed to its end.
    fn is_stopping(&self) -> bool {
        self.run.ending.is_some()
            || self
                .entries()
                .any(|entry| entry.has_failed() || entry.is_putting_addon_back() || entry.is_overdue(self.now))
    }

    fn may_start(&self, row: &Row) -> bool {
        let resource = row.change.resource();
        let is_in_the_way =
            |other: &Row| other.is(Entry::is_under_way) && self.plan.share_a_stack(&resource, &other.change.resource());
        match row.group() {
            _ if self.rows.iter().any(is_in_the_way) => false,
            _ if let Some(pool) = row.change.pool().filter(|it| it.drift == Drift::Hold || it.pin.is_some()) => {
                self.is_pools_turn(row.slot, pool)
            }
            None if row.change.group_move().is_some() => self.is_moves_turn(row.slot),
            Some(group) => self.has_room_for(group) && (!self.rolls_first_group_alone() || self.is_cleared(group)),
            None => self
                .rows
                .iter()
                .filter(|other| other.slot < row.slot)
                .filter(|other| other.change.is_kube_proxy() || other.change.resource() == resource)
                .all(|other| other.is(Entry::has_succeeded)),
        }
    }

    /// A move goes alone, and after the rolls, so that no pod moves to a node that is about to be replaced.
    fn is_moves_turn(&self, slot: Slot) -> bool {
        let goes_first = |row: &&Row| row.group().is_some() || (row.change.group_move().is_some() && row.slot < slot);
        self.rows
            .iter()
            .filter(goes_first)
            .all(|row| row.is(|it| it.has_succeeded() && it.progress != Progress::Applied))
    }

    fn has_room_for(&self, group: &GroupChange) -> bool {
        let open = self.rows.iter().filter(|row| row.is(Entry::is_open)).filter_map(Row::group);
        let others: Vec<_> = open.filter(|other| other.name != group.name).collect();
        others.len() < self.plan.max_concurrent_groups
            && !others.iter().any(|other| self.plan.share_a_pdb(&group.name, &other.name))
    }

    /// The smallest group goes alone. After it, each image is tried on its own smallest group first.
    /// An empty group proves nothing, so it is never the one that goes first.
    fn is_cleared(&self, group: &GroupChange) -> bool {
        let has_waited_for_smallest = |among: &dyn Fn(&GroupChange) -> bool| {
            let trials = self.rows.iter().filter(|row| !row.is(|entry| entry.progress == Progress::Unneeded));
            let trials =
                trials.filter_map(|row| Some((row, row.group().filter(|each| each.nodes > 0 && among(each))?)));
            trials.min_by_key(|(_, canary_test)| canary_test.nodes).is_none_or(|(row, canary_test)| {
                canary_test.name == group.name || row.is(|entry| entry.progress == Progress::Confirmed)
            })
        };
        has_waited_for_smallest(&|_| true) && has_waited_for_smallest(&|other| other.shares_image_with(group))
    }

    fn decide(&self) -> NextStep {
        self.minding_pools(self.decide_on_changes())
    }

    fn decide_on_changes(&self) -> NextStep {
        let is_unchecked = |entry: &Entry| entry.progress == Progress::Applied;
        if self.run.stage == Stage::Nodes && !self.is_stopping() && self.entries().any(is_unchecked) {
            NextStep::Now(Next::Check)
        } else if self.run.has_just_failed && self.watched().is_some() {
            NextStep::After(pace::BUSY_INTERVAL, Next::Watch)
        } else if self.startable().is_some() || self.watched().is_some() {
            NextStep::Now(Next::Start)
        } else if self.run.stage == Stage::Nodes
            && self.run.ending.is_none()
            && (publishing::is_due(self.run, self.journal) || !width::due_back(self.run, self.journal).is_empty())
        {
            // Only a poll learns that a roll has ended, and on which release, and a poll may not write.
            NextStep::Now(Next::Start)
        } else if self.callable_hook().is_some() {
            NextStep::Now(Next::Hook)
        } else if let Some(wait) = self.hook_wait()
            && soonest_poll(self.followed(), self.now).is_none_or(|poll| wait < poll)
        {
            NextStep::After(wait, Next::Hook)
        } else if let Some(wait) = soonest_poll(self.followed(), self.now) {
            NextStep::After(wait, if self.followed().all(Entry::is_watched) { Next::Watch } else { Next::Poll })
        } else if self.is_stopping() {
            NextStep::Stop
        } else if let Some(hold) = self.held() {
            hold
        } else if self.rows.iter().any(Row::is_waiting) {
            NextStep::After(pace::BUSY_INTERVAL, Next::Wait)
        } else {
            NextStep::StageDone
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum NextStep {
    Now(Next),
    After(SignedDuration, Next),
    Hold(Hold),
    StageDone,
    Stop,
}

fn soonest_poll<'a>(entries: impl Iterator<Item = &'a Entry>, now: Timestamp) -> Option<SignedDuration> {
    entries
        .map(|entry| if entry.is_watched() { entry.next_look.duration_since(now) } else { entry.usual_wait(now) })
        .min()
}

/// Points `run` at its next step.
pub fn next_step(mut run: Run, plan: &Plan, journal: &Journal, now: Timestamp) -> Run {
    if run.postponed.is_some() {
        return run.then(Next::Postponed);
    }
    match (Scheduler::new(plan, journal, &run, now).decide(), run.stage) {
        (NextStep::Now(next), _) => run.then(next),
        (NextStep::After(wait, next), _) => run.after(wait, next),
        (NextStep::Hold(hold), _) => control::await_window(run, hold, now),
        (NextStep::Stop, _) => run.end(Outcome::Failed, []),
        (NextStep::StageDone, Stage::Addons) => run.then(Next::Check),
        (NextStep::StageDone, Stage::Nodes) if let Some(left) = control::bake_left(&run, plan, journal, now) => {
            run.baking_since.get_or_insert(now);
            keep_watching(run, "bakes", left, now)
        }
        (NextStep::StageDone, Stage::Nodes) if run.leg + 1 < plan.legs.len() => {
            (run.leg, run.stage, run.baking_since) = (run.leg + 1, Stage::Gating, None);
            run.postponements = 0;
            run.then(Next::Gate)
        }
        (NextStep::StageDone, Stage::Nodes) => run.then(Next::Report),
        (NextStep::StageDone, _) => run.then(Next::Done),
    }
}

/// Notes in the journal that the run's leg owes nothing more, if that is so.
pub fn close_leg_if_done(run: &Run, plan: &Plan, journal: &mut Journal, now: Timestamp) {
    let is_done = run.stage == Stage::Nodes && Scheduler::new(plan, journal, run, now).decide() == NextStep::StageDone;
    if is_done
        && control::bake_left(run, plan, journal, now).is_none()
        && let Some(leg) = plan.legs.get(run.leg)
    {
        journal.close_leg(Some(leg.version));
    }
}

/// Notes how many batches the roll of `group` takes now. A window must have room for those.
pub fn note_size(run: &mut Run, plan: &Plan, group: &GroupName, batches: usize) {
    if plan.ahead(run.leg).roll_of(group).is_some_and(|roll| roll.batches != batches) {
        run.live_batches.insert(group.clone(), batches);
    } else {
        run.live_batches.remove(group);
    }
}

/// Ends a change that keeps starting over, as when what it makes is never found afterwards.
pub fn stop_repeating(entry: &mut Entry, now: Timestamp) {
    const ATTEMPTS_MAX: u32 = 30;
    if entry.is_pending() && entry.attempt > ATTEMPTS_MAX {
        let message = format!("{} took {ATTEMPTS_MAX} steps and came no nearer.", entry.change);
        let finding =
            Code::StepFailed.blocker(entry.change.resource(), message, "Read the step's log, then run again.");
        entry.close(Progress::Dropped, finding, now);
    }
}

/// Sends a run back to planning if EKS has refused its hop while `nodeRolls: fewest` left groups behind.
///
/// Whether EKS minds that is documented both ways, and its message is not to be relied on. The new plan leaves
/// no group behind, so a refusal for any other reason comes again and stands.
pub fn catch_up_if_refused(run: &mut Run, plan: &Plan, journal: &mut Journal, entry: &Entry) -> bool {
    let must_catch_up = entry.was_refused && run.node_rolls.is_none() && plan.ahead(run.leg).leaves_groups_behind();
    if must_catch_up {
        journal.retain(|old| old.run != entry.run || old.slot != entry.slot);
        run.say("Groups are behind the control plane, so they catch up first.");
        run.node_rolls = Some(NodeRolls::EveryHop);
    }
    must_catch_up
}

/// Points a run that is tracking updates from before its start at its next step. Whatever their end, planning comes next.
pub fn next_step_before_planning(run: Run, journal: &Journal, now: Timestamp) -> Run {
    let under_way = || journal.of(&run.root.execution).filter(|entry| entry.is_under_way());
    if under_way().any(|entry| entry.is_overdue(now)) {
        return run.end(Outcome::Failed, []);
    }
    match soonest_poll(under_way(), now) {
        Some(wait) => run.after(wait, Next::Poll),
        None => run.then(Next::Plan),
    }
}

/// Acts on a health check: confirms what was applied, looks again later, or stops the run.
pub fn next_step_after_health_check(
    mut run: Run,
    health: Health,
    watch: &Watch,
    plan: &Plan,
    journal: &mut Journal,
    now: Timestamp,
) -> Run {
    if let Health::Bad(blamed) = &health
        && run.stage == Stage::Addons
        && addon_undo::begin_for(&mut run, blamed, plan, journal, now)
    {
        return run.end(Outcome::Failed, blamed.clone()).then(Next::Undo);
    }
    if health != Health::Good {
        if health::stop_if_bad(&mut run, health).is_break() && run.ending.is_none() {
            return run.after_pool_look(pace::SETTLE_INTERVAL, Next::Settle, now);
        }
        return next_step(run, plan, journal, now);
    }
    control::record_bake(&mut run, journal, now);
    let has_soaked = std::mem::take(&mut run.phase) == Phase::Soaking;
    let applied = |entry: &&mut Entry| entry.run == run.root.execution && entry.progress == Progress::Applied;
    for entry in journal.entries_mut().iter_mut().filter(applied) {
        entry.progress = Progress::Confirmed;
    }
    if run.ending.is_some() {
        return next_step(run, plan, journal, now);
    }
    run.say(match (watch.count(&plan.controls), watch.count_down()) {
        (0, 0) => HEALTHY.to_owned(),
        (watched, 0) => format!("{HEALTHY} No workload has lost pods ({watched} watched)."),
        (_, down) => format!("Nothing that is watched has got worse, with {} still down.", counted(down, "workload")),
    });
    if run.stage == Stage::Addons && Scheduler::new(plan, journal, &run, now).awaited_hook().is_none() {
        if let Some(left) = control::soak_left(&run, plan, journal, now) {
            return keep_watching(run, "soaks", left, now);
        }
        run.stage = Stage::Nodes;
        // A soak can last for days, in which the cluster and its policy move on.
        if has_soaked && plan.stage(run.leg, Stage::Nodes).next().is_some() {
            return run.then(Next::Gate);
        }
    }
    close_leg_if_done(&run, plan, journal, now);
    next_step(run, plan, journal, now)
}

fn keep_watching(mut run: Run, verb: &str, left: SignedDuration, now: Timestamp) -> Run {
    run.say(format!("The cluster {verb} until {:.0}.", later(now, left)));
    run.phase = Phase::Soaking;
    run.after_pool_look(left.min(pace::SOAK_INTERVAL), Next::Soak, now)
}
