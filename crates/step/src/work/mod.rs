//! A step's view of a planned run, and the one way in which it makes a change.

mod in_stack;
mod pools;
mod trial_change_sets;
mod width;

use std::collections::BTreeMap;

use jiff::Timestamp;
use stepup_core::{
    base::{Class, Finding, GroupName, Minor, Result},
    change::{Change, Width},
    cloudformation::{Obstacle, Task},
    cluster::{Node, Resource, Update, UpdateResponse},
    execute::{control, health, publishing, schedule, schedule::Scheduler, tracking},
    rollout::settling::Occasion,
    state::{Activity, Entry, Origin, Part, Plan, Progress, Run, Slot, Stage},
};

use stepup_kube::Kube;

use crate::{Access, Deployment, Event, Found, Ledger, Look, Operator, Records};

pub struct Work {
    pub run: Run,
    pub now: Timestamp,
    pub plan: Plan,
    pub ledger: Ledger,
    pub records: Records,
    /// The `auto` widths that this step has found too wide.
    narrowed: BTreeMap<GroupName, Width>,
}

impl Work {
    pub async fn open(deployment: &Deployment, Event { now, mut run, .. }: Event) -> Result<Self> {
        let records = deployment.records(&run)?;
        let (mut plan, ledger, stop) =
            futures_util::try_join!(records.required_plan(), records.ledger(), records.stop_signal())?;
        plan.add_unforeseen(&run);
        control::stop_if_asked(&mut run, stop.as_ref());
        Ok(Self { run, now, plan, ledger, records, narrowed: BTreeMap::new() })
    }

    /// Before a change begins: no alarm may speak against it, and the control plane must be where it was verified.
    pub async fn check_before_change(&mut self, access: &Access) -> Result<()> {
        if self.scheduler().startable().is_none() && !self.scheduler().watched().is_some_and(Entry::awaits_execution) {
            return Ok(());
        }
        if self.run.stage != Stage::ControlPlane {
            let planned = self.version()?;
            access.stop_if_control_plane_moved(&mut self.run, planned, &self.ledger.journal).await?;
        }
        self.measure_groups(access).await?;
        self.stop_if_alarm_fires(access).await
    }

    /// The resource's updates that can still matter. The others are remembered, and not described again.
    pub async fn updates(&mut self, access: &Access, resource: &Resource) -> Result<Vec<Update>> {
        let updates = access.eks.updates(resource, &self.ledger.journal.past_updates).await?;
        self.ledger.journal.note_past_updates(resource, &updates, self.run.root.started_at);
        Ok(updates)
    }

    pub async fn stop_if_alarm_fires(&mut self, access: &Access) -> Result<()> {
        let watched = &self.plan.controls.alarms;
        control::stop_if_alarm_fires(&mut self.run, watched, &access.account.alarms(watched).await?);
        Ok(())
    }

    /// Says whether more nodes may go. Stops the run if a workload has stayed down.
    pub async fn are_workloads_well(&mut self, kube: &Kube, nodes: &[Node]) -> Result<bool> {
        let mut watcher = self.records.required_watcher().await?;
        let (occasion, controls, now) = (Occasion::BetweenBatches, &self.plan.controls, self.now);
        let suspects = watcher.look(Look { kube, nodes, version: self.version()?, controls, occasion, now }).await?;
        let health = watcher.watch.judge(&suspects, occasion, now);
        watcher.save(&self.records).await?;
        Ok(health::stop_if_bad(&mut self.run, health).is_continue() && self.run.ending.is_none())
    }

    /// The Kubernetes version of the leg that is under way.
    pub fn version(&self) -> Result<Minor> {
        self.plan.version_of(self.run.leg)
    }

    pub fn scheduler(&self) -> Scheduler<'_> {
        Scheduler::new(&self.plan, &self.ledger.journal, &self.run, self.now)
    }

    /// The slot's entry in the journal, or a new one for `change`.
    pub fn entry(&self, slot: Slot, change: &Change) -> Entry {
        let execution = &self.run.root.execution;
        let known = self.ledger.journal.at(execution, slot).map(|entry| entry.clone().woken(self.now));
        let origin = Some(Origin { direction: self.plan.direction, started_at: self.run.root.started_at });
        let mut change = change.clone();
        if let Change::Nodegroup(group) = &mut change
            && let Some(width) = self.narrowed.get(&group.name)
        {
            group.width = Some(*width);
            group.batches = group.batches_in(group.nodes, width.nodes);
        }
        known.unwrap_or_else(|| Entry { origin, ..Entry::intend(execution, Some(slot), change, self.now) })
    }

    /// Writes `entry` down and confirms the lock. Nothing in the cluster may change before this returns.
    pub async fn declare(&mut self, entry: &Entry) -> Result<()> {
        self.ledger.journal.record(entry.clone());
        self.records.save_before_change(&mut self.ledger).await
    }

    /// The change to look at or, if none is due, the one to start.
    pub fn next_entry(&self) -> Option<Entry> {
        let scheduler = self.scheduler();
        scheduler.watched().cloned().or_else(|| scheduler.startable().map(|(slot, change)| self.entry(slot, change)))
    }

    /// Moves a change on by one step, through its stack or else by calling `ask`.
    pub async fn advance(
        &mut self,
        operator: &Operator,
        entry: &mut Entry,
        ask: impl AsyncFnOnce(&Entry, &Found) -> Option<Result<UpdateResponse>>,
    ) -> Result<()> {
        let Some(found) = self.look(operator, entry).await? else { return Ok(()) };
        if let Found::Nodegroup(live, _) = &found
            && self.set_width(operator, entry, live).await?.is_break()
        {
            return Ok(());
        }
        let Some(owner) = self.plan.stack_of(&entry.change.resource(), Part::Itself).cloned() else {
            self.declare(entry).await?;
            let misrouted = || Class::Unexpected.error(format!("this step cannot make the change {}", entry.change));
            let answer = ask(entry, &found).await.ok_or_else(misrouted)??;
            self.run.say(tracking::answered(entry, answer, self.now));
            return Ok(());
        };
        let change = entry.change.clone();
        let switch = match &change {
            Change::Nodegroup(group) => Some(Task::Evict(group.eviction)),
            // That update may reach EKS with the present version, which EKS takes only while it still offers it.
            Change::Addon(addon)
                if operator.eks.catalogue(&addon.name, self.version()?).await?.versions.contains(&addon.from) =>
            {
                Some(Task::Protect(addon.resolve_conflicts))
            }
            _ => None,
        };
        for task in switch.into_iter().chain([Task::Move(&change)]) {
            if self.through_stack(operator, entry, &owner, task).await?.is_break() {
                return Ok(());
            }
        }
        self.abandon(entry, Obstacle::AlreadySet.finding(change.resource(), &owner.stack));
        Ok(())
    }

    /// Follows the entry's stack update, or an update that already makes its change.
    /// Returns the resource only if something must still be asked for.
    pub async fn look(&mut self, operator: &Operator, entry: &mut Entry) -> Result<Option<Found>> {
        if let Progress::Active(Activity::StackUpdate { pending }) = entry.progress.clone() {
            return self.follow_stack(operator, entry, pending).await.map(|()| None);
        }
        if let Progress::Active(Activity::WidthUpdate { update }) = entry.progress.clone() {
            return self.follow_width(operator, entry, &update).await.map(|()| None);
        }
        let found = self.observe(operator, entry).await?;
        Ok((entry.progress == Progress::Intended).then_some(found))
    }

    async fn observe(&mut self, operator: &Operator, entry: &mut Entry) -> Result<Found> {
        let resource = entry.change.resource();
        // Updates first: one that ends between the two reads then shows in at least one of them.
        let updates = self.updates(operator, &resource).await?;
        let found = operator.find(&resource).await?;
        if let Some(note) = tracking::prepare(entry, found.subject(), &updates, self.plan.direction, self.now) {
            self.run.say(note);
        }
        Ok(found)
    }

    /// Closes the entry without its change.
    pub fn abandon(&mut self, entry: &mut Entry, finding: Finding) {
        self.run.say(entry.abandon(finding, self.now));
    }

    /// Returns the width and publishes the version of whatever has moved, and then does as [`Self::finish`].
    pub async fn finish_change(mut self, operator: &Operator, entry: Option<Entry>) -> Result<Run> {
        self.note(entry);
        if self.run.stage == Stage::Nodes {
            self.return_widths(operator).await?;
        }
        if publishing::is_due(&self.run, &self.ledger.journal) {
            // The change must be on record even if SSM then fails.
            self.records.save_before_change(&mut self.ledger).await?;
            let due = publishing::take_due(&self.run, &mut self.ledger.journal);
            match operator.account.put_parameters(&due.parameters(self.run.cluster()?)).await {
                Err(error) if !error.may_pass() => self.run.warn(publishing::failed(&error)),
                written => written?,
            }
        }
        self.finish(None).await
    }

    fn note(&mut self, entry: Option<Entry>) {
        if let Some(mut entry) = entry {
            schedule::stop_repeating(&mut entry, self.now);
            self.ledger.journal.record(entry);
        }
    }

    /// Saves the journal, with `entry` in it, and points the run at its next step.
    pub async fn finish(mut self, entry: Option<Entry>) -> Result<Run> {
        self.note(entry);
        schedule::close_leg_if_done(&self.run, &self.plan, &mut self.ledger.journal, self.now);
        self.records.save(&mut self.ledger).await?;
        Ok(schedule::next_step(self.run, &self.plan, &self.ledger.journal, self.now))
    }
}
