//! Reads everything that plans and checks are made from, and hands it to `stepup_core`.
//!
//! The `plan` and `gate` functions and the command line all go through here, so they cannot disagree.

mod available;
mod images;
mod inspection;
mod pins;
mod preflight;
mod proven;
mod rollback;
mod stacks;

use std::ops::ControlFlow;

use futures_util::join;
use jiff::Timestamp;
use stepup_core::{
    base::{Direction, Finding, Minor, Outcome, Result},
    change::Change,
    checks,
    checks::Inspection,
    cloudformation::{Stack, StackChain},
    cluster::{
        AvailableVersions, ClusterVersion, Controllers, LastHop, Proven, Resource, Snapshot, Status, Update,
        UpdateStatus, Versions,
    },
    planner,
    planner::{Inputs, Route},
    report::dates,
    request::{Controls, NodeRolls, Request},
    state::{Ending, Journal, Part, Plan, Watch},
};
use stepup_ec2::Ec2;
use stepup_step::Access;

pub use self::{
    preflight::Refreshed,
    proven::{name_images, read_proven},
    rollback::plan_rollbacks,
};

/// What each resource of `live` runs, with what only EC2 can say.
pub async fn read_versions(access: &Access, live: &Snapshot) -> Result<Versions> {
    Ec2::new(&access.account).versions_of(live.clone()).await
}

/// One look at a cluster, on behalf of one request.
pub struct Survey<'a> {
    pub reader: &'a Access,
    pub request: &'a Request,
    pub now: Timestamp,
    pub snapshot: Snapshot,
    pub versions: Vec<ClusterVersion>,
    pub controls: Controls,
    pub cluster_updates: Vec<Update>,

    /// An earlier run's, if that may have left workloads broken.
    earlier_watch: Option<Watch>,
    /// Nodes that have joined since are the upgrade's.
    pub new_nodes_since: Timestamp,
    /// When the run started, from which its 60 days count.
    pub started_at: Timestamp,
    /// What the request's `versionsFrom` has, for whoever is going to draft a plan.
    pub proven: Option<Proven>,
    /// Read by this invocation already.
    known_controllers: Option<&'a Controllers>,
}

/// A plan that is still to be checked, with what it was chosen from.
pub struct Draft {
    pub plan: Plan,
    pub available: AvailableVersions,
    /// A stack on its way that someone else is updating.
    pub busy_stack: Option<Stack>,
    /// The outermost stacks that it updates.
    pub roots: Vec<Stack>,
}

impl<'a> Survey<'a> {
    /// Breaks if there is no such cluster, or if its policy cannot be used.
    pub async fn take(
        reader: &'a Access,
        request: &'a Request,
        journal: &Journal,
        now: Timestamp,
    ) -> Result<ControlFlow<Ending, Self>> {
        // Updates first: one that ends between the two reads then shows in at least one of them.
        let cluster_updates = reader.eks.updates(&Resource::ControlPlane, &journal.past_updates).await?;
        let Some(cluster) = reader.eks.cluster().await? else {
            // The list only improves the hint, so the request is invalid with or without it.
            let neighbours = reader.eks.cluster_names().await.ok();
            let findings = vec![planner::unknown_cluster(&request.cluster, neighbours.as_deref())];
            return Ok(ControlFlow::Break(Ending { outcome: Outcome::Invalid, findings }));
        };
        let snapshot = async {
            let mut snapshot = reader.snapshot_with(cluster, &request.named_groups()).await?;
            journal.cleanups.take_out_of(&mut snapshot);
            Ok(snapshot)
        };
        Self::around(reader, request, cluster_updates, snapshot, now).await
    }

    /// For whoever has the `snapshot` already, or is reading it.
    async fn around(
        reader: &'a Access,
        request: &'a Request,
        cluster_updates: Vec<Update>,
        snapshot: impl Future<Output = Result<Snapshot>>,
        now: Timestamp,
    ) -> Result<ControlFlow<Ending, Self>> {
        let (controls, snapshot, versions) = join!(reader.controls(request), snapshot, reader.eks.cluster_versions());
        let controls = match controls? {
            ControlFlow::Continue(controls) => controls,
            ControlFlow::Break(ending) => return Ok(ControlFlow::Break(ending)),
        };
        let (mut snapshot, versions) = (snapshot?, versions?);
        snapshot.count_lingering_nodes_as_down(now);
        if snapshot.groups.iter().any(|group| group.self_managed.is_some()) {
            Ec2::new(&reader.account).learn_templates(&mut snapshot.groups).await?;
        }

        Ok(ControlFlow::Continue(Self {
            reader,
            request,
            now,
            snapshot,
            versions,
            controls,
            cluster_updates,
            earlier_watch: None,
            new_nodes_since: now,
            started_at: now,
            proven: None,
            known_controllers: None,
        }))
    }

    /// The way that the request and the policy allow. `first_seen` is where the run first found the control plane.
    pub fn route(&self, first_seen: Minor, journal: &Journal) -> Result<(Route, Option<Finding>), Ending> {
        let route =
            Route::choose(self.request, &self.snapshot, journal, &self.versions, (first_seen, self.last_hop()))?;
        Ok(route.capped(&self.controls, self.request.target))
    }

    /// Has the checks hold the workloads against the `watch` of an earlier run. A rollback is how they are cured.
    pub fn recall(&mut self, watch: Watch, journal: &Journal) {
        let has_changed_anything = journal.entries().iter().any(|entry| entry.began_at >= watch.began_at);
        if self.request.direction == Direction::Up && has_changed_anything && watch.may_have_left_losses(self.now) {
            self.new_nodes_since = watch.began_at;
            self.earlier_watch = Some(watch);
        }
    }

    pub fn last_hop(&self) -> Option<LastHop> {
        LastHop::of(&self.cluster_updates)
    }

    pub async fn updates_under_way(&self, journal: &Journal) -> Result<Vec<(Change, Update)>> {
        let reader = self.reader;
        let snapshot = &self.snapshot;
        let running = self.cluster_updates.iter().filter(|update| update.status == UpdateStatus::InProgress);
        let mut found: Vec<_> =
            running.map(|it| (Change::of_cluster_update(snapshot.cluster.version, it), it.clone())).collect();

        // A status turns UPDATING only eventually, so an open journal entry is a reason to look too.
        let running = async |resource: Resource, status: &Status| {
            let is_open = journal.entries().iter().any(|entry| entry.is_open() && entry.change.resource() == resource);
            if is_open || *status == Status::Updating {
                reader.running_updates(&resource, journal).await
            } else {
                Ok(Vec::new())
            }
        };
        for addon in &snapshot.addons {
            let updates = running(Resource::Addon(addon.name.clone()), &addon.status).await?;
            found.extend(updates.into_iter().map(|update| (Change::of_addon_update(addon, &update), update)));
        }
        for group in snapshot.groups.iter().filter(|group| group.self_managed.is_none()) {
            let updates = running(Resource::Nodegroup(group.name.clone()), &group.status).await?;
            found.extend(updates.into_iter().map(|update| (Change::of_group_update(group, &update), update)));
        }
        Ok(found)
    }

    /// Breaks if the request asks for something that cannot be.
    pub async fn draft(
        &self,
        route: Route,
        node_rolls: NodeRolls,
        journal: &Journal,
    ) -> Result<ControlFlow<Ending, Draft>> {
        let available = match self.request.direction {
            Direction::Up => available::read(self, route, journal).await?,
            Direction::Back => available::read_earlier(self, route, journal).await?,
        };
        self.draft_from(available, route, node_rolls, journal).await
    }

    async fn draft_from(
        &self,
        available: AvailableVersions,
        route: Route,
        node_rolls: NodeRolls,
        journal: &Journal,
    ) -> Result<ControlFlow<Ending, Draft>> {
        let Self { reader, request, now, snapshot, cluster_updates, .. } = self;
        let inputs =
            Inputs { request, route, node_rolls, snapshot, available: &available, journal, cluster_updates, now: *now };
        let mut plan = match planner::plan(inputs) {
            Ok(plan) => plan,
            Err(findings) => return Ok(ControlFlow::Break(Ending { outcome: Outcome::Invalid, findings })),
        };
        plan.controls = self.controls.clone();
        plan.owners = stacks::owners(reader, &plan, request, snapshot).await?;
        let mut stacks = stacks::read(reader, &plan, snapshot, journal).await?;
        stacks.choose_update_paths(&mut plan);
        let unpinnable = stacks.unpinnable_groups(&plan);
        if available.proven.is_some() && available.unpinnable.is_empty() && !unpinnable.is_empty() {
            return Box::pin(self.draft_from(
                AvailableVersions { unpinnable, ..available },
                route,
                node_rolls,
                journal,
            ))
            .await;
        }
        if (node_rolls, request.direction) == (NodeRolls::Fewest, Direction::Up)
            && plan.stack_of(&Resource::ControlPlane, Part::Itself).is_some()
        {
            let mut draft = Box::pin(self.draft(route, NodeRolls::EveryHop, journal)).await?;
            if let ControlFlow::Continue(draft) = &mut draft
                && draft.plan.legs != plan.legs
            {
                draft.plan.note_catch_up("a hop that EKS refused would fail the control plane's stack");
            }
            return Ok(draft);
        }

        let busy_stack = stacks.chains.values().find_map(StackChain::busy).cloned();
        let roots = stacks.by_root().values().map(|chain| chain.root().clone()).collect();
        stacks.try_updates(&mut plan);
        Ok(ControlFlow::Continue(Draft { plan, available, busy_stack, roots }))
    }

    pub fn check(&self, plan: &mut Plan, leg: usize, inspection: &Inspection) {
        let Self { request, snapshot, versions, now, .. } = self;
        plan.controls = self.controls.clone();
        let (last_hop, earlier_watch) = (self.last_hop(), self.earlier_watch.as_ref());
        let facts = checks::Facts { request, snapshot, versions, inspection, last_hop, earlier_watch, now: *now };
        checks::run(plan, leg, facts);
        if leg == 0 {
            dates::lay_out(plan, facts, self.started_at);
        }
    }
}
