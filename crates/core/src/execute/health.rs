//! Judging the cluster after a change, by what has got worse since the plan was made.

use std::ops::ControlFlow;

use jiff::{SignedDuration, Timestamp};

use crate::{
    base::{
        Code, Finding, GroupName, Outcome, Severity,
        text::{counted, listed},
    },
    change::{Change, GroupChange},
    cluster::{Baseline, FIX_AND_RUN_AGAIN, IgnoredNodes, Node, NodeState, Resource, Snapshot, Status, short_of_pods},
    request::Controls,
    rollout::settling::{Health, Occasion, Suspect, Weight},
    state::{Journal, Progress, Run, Watch},
};

/// A node that has been down for less may be a Spot instance on its way out.
const DEAD_AFTER: SignedDuration = SignedDuration::from_mins(5);
/// Of each kind of warning at one look.
const WARNINGS_MAX: usize = 5;
/// How often a wait that reads everything looks again.
const SLOW_INTERVAL: SignedDuration = SignedDuration::from_mins(1);

/// Everything that is worse than the baseline, or not as this run has left it. Applications are the [`Watch`]'s to find.
pub fn suspects(
    run: &Run,
    snapshot: &Snapshot,
    baseline: &Baseline,
    journal: &Journal,
    now: Timestamp,
) -> Vec<Suspect> {
    let entries = journal.of(&run.root.execution).filter(|entry| entry.slot.is_some());
    let under_way = entries.clone().filter(|entry| entry.is_under_way());
    let rolling: Vec<_> = under_way.filter_map(|entry| Some(entry.change.drain()?.0)).collect();
    let mut suspects = worse_than(baseline, snapshot, &rolling, now);
    for entry in entries.filter(|entry| entry.progress == Progress::Applied) {
        suspects.extend(not_in_effect(&entry.change, snapshot, baseline, now).map(|it| Suspect::new(it, Weight::Ours)));
    }
    suspects
}

/// The control plane, the nodes outside the groups that are `rolling`, and the system's workloads.
pub(crate) fn worse_than(
    baseline: &Baseline,
    snapshot: &Snapshot,
    rolling: &[&GroupName],
    now: Timestamp,
) -> Vec<Suspect> {
    let ignored = IgnoredNodes::new(&snapshot.nodes, baseline, rolling, now);
    let mut suspects = Vec::from_iter(new_cluster_issues(snapshot, baseline).map(|it| Suspect::new(it, Weight::Ours)));
    suspects.extend(unready_nodes(snapshot, &ignored));
    for workload in &snapshot.workloads {
        suspects.extend(short_of_pods(workload, baseline, &ignored).map(|it| Suspect::new(it, Weight::Down)));
    }
    suspects
}

/// What someone else is still updating when a run would end. Nobody can say yet how that will leave the cluster.
pub fn still_updating(snapshot: &Snapshot) -> Vec<Suspect> {
    let addons =
        snapshot.addons.iter().filter(|it| it.status == Status::Updating).map(|it| Resource::Addon(it.name.clone()));
    let groups = snapshot
        .groups
        .iter()
        .filter(|it| it.status == Status::Updating)
        .map(|it| Resource::Nodegroup(it.name.clone()));
    let suspect = |resource: Resource| {
        let message = format!("Someone else is still updating {resource}.");
        Suspect::new(
            Code::ChangedMeanwhile.blocker(resource, message, "Run again, to wait for that and check the result."),
            Weight::Ours,
        )
    };
    addons.chain(groups).map(suspect).collect()
}

/// Warns of the dead nodes that stop nothing. At the run's end it warns of any that is down.
pub fn warn_of_dead_nodes(run: &mut Run, nodes: &[Node], baseline: &Baseline, occasion: Occasion, now: Timestamp) {
    let is_dead = |node: &&Node| {
        occasion == Occasion::End || node.state_since.is_none_or(|since| now.duration_since(since) >= DEAD_AFTER)
    };
    for Node { name, .. } in baseline.tolerated_nodes(nodes, now).into_iter().filter(is_dead).take(WARNINGS_MAX) {
        let message = format!("Node {name} stopped being Ready during the run.");
        run.warn(Code::NodeNotReady.warning(
            format!("node/{name}"),
            message,
            "If it is still there, fix it or remove it.",
        ));
    }
}

pub fn warn_of_vanished_workloads(run: &mut Run, watch: &Watch, controls: &Controls) {
    for finding in watch.vanished(controls).into_iter().take(WARNINGS_MAX) {
        run.warn(finding);
    }
}

/// Stops the run if `health` is bad. Breaks with how long to wait if it is too early to say.
pub fn stop_if_bad(run: &mut Run, health: Health) -> ControlFlow<SignedDuration> {
    let (Health::Unsettled(findings) | Health::Bad(findings)) = &health else { return ControlFlow::Continue(()) };
    if let Some(first) = findings.first() {
        run.say(&first.message);
    }
    match health {
        Health::Bad(findings) => run.stop(Outcome::Failed, findings),
        _ => return ControlFlow::Break(SLOW_INTERVAL),
    }
    ControlFlow::Continue(())
}

/// Whether the definition can have the report made again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LastLook {
    MayWait,
    MustEnd,
}

/// The look that decides a run's outcome. Breaks with how long to wait if something may yet recover.
pub fn last_look(
    run: &mut Run,
    watch: &mut Watch,
    suspects: &[Suspect],
    look: LastLook,
    now: Timestamp,
) -> ControlFlow<SignedDuration> {
    if run.ending.is_none() {
        match watch.judge(suspects, Occasion::End, now) {
            Health::Unsettled(findings) if look == LastLook::MustEnd => run.stop(Outcome::Failed, findings),
            health => stop_if_bad(run, health)?,
        }
    }
    let mut workloads = suspects.to_vec();
    // After a success, only a workload that has no pod at this very moment is worth a word.
    workloads.retain(|it| {
        it.finding.code == Code::WorkloadUnavailable && (run.ending.is_some() || it.weight == Weight::Down)
    });
    let told: Vec<_> = run.ending.iter().flat_map(|it| &it.findings).map(|it| it.resource.clone()).collect();
    for Suspect { finding, .. } in workloads.iter().filter(|it| !told.contains(&it.key)).take(WARNINGS_MAX) {
        run.warn(Finding { severity: Severity::Warning, ..finding.clone() });
    }
    watch.close(if run.ending.is_some() { &workloads } else { &[] });
    ControlFlow::Continue(())
}

/// A budget that stops a drain because the pods which have moved are unwell is doing its job. The cause goes first.
pub fn explain_blocked_drain(run: &mut Run, journal: &Journal, suspects: &[Suspect]) {
    let was_blocked =
        journal.of(&run.root.execution).flat_map(|entry| &entry.findings).any(|it| it.code == Code::EvictionBlocked);
    if was_blocked && let Some(ending) = &mut run.ending {
        let broken = suspects.iter().filter(|it| it.is_on_new_nodes_only).take(WARNINGS_MAX);
        ending.findings.splice(..0, broken.map(|it| it.finding.clone()));
    }
}

fn new_cluster_issues(snapshot: &Snapshot, baseline: &Baseline) -> Option<Finding> {
    let new: Vec<_> = snapshot.cluster.issues.iter().filter(|issue| !baseline.cluster_issues.contains(issue)).collect();
    let message = format!("EKS reports new health issues: {}.", listed(&new));
    (!new.is_empty()).then(|| Code::HealthWorse.blocker(Resource::ControlPlane, message, "Fix them, then run again."))
}

/// Each has a clock of its own, and one finding names them all.
fn unready_nodes(snapshot: &Snapshot, ignored: &IgnoredNodes) -> Vec<Suspect> {
    let unready = snapshot.nodes.iter().filter(|node| node.state == NodeState::NotReady).map(|node| &node.name);
    let names: Vec<_> = unready.filter(|name| !ignored.cover_node(name)).collect();
    let finding =
        Code::HealthWorse.blocker("nodes", format!("Nodes are not Ready: {}.", listed(&names)), FIX_AND_RUN_AGAIN);
    let suspect = |name| Suspect { key: format!("node/{name}"), ..Suspect::new(finding.clone(), Weight::Short) };
    names.into_iter().map(suspect).collect()
}

fn not_in_effect(change: &Change, snapshot: &Snapshot, baseline: &Baseline, now: Timestamp) -> Option<Finding> {
    let trouble = match change {
        Change::Addon(change) => {
            let live = snapshot.addon(&change.name)?;
            let is_well = live.status == Status::Active
                || (live.status == Status::Degraded && baseline.degraded_addons.contains(&live.name));
            let (lower, higher) = if change.from.is_newer_than(&change.to) {
                (&change.to, &live.version)
            } else {
                (&live.version, &change.to)
            };
            (higher.is_newer_than(lower) || !is_well)
                .then(|| format!("is {} at {} (issues: {})", live.status, live.version, listed(&live.issues)))?
        }
        Change::Nodegroup(change) => group_trouble(change, snapshot, baseline, now)?,
        // Their own steps have already judged these by live state.
        Change::ControlPlane { .. } | Change::Workload(_) | Change::Pool(_) | Change::Move(_) | Change::Canary(_) => {
            return None;
        }
    };
    let resource = change.resource();
    Some(Code::HealthWorse.blocker(&resource, format!("After its update {resource} {trouble}."), FIX_AND_RUN_AGAIN))
}

fn group_trouble(change: &GroupChange, snapshot: &Snapshot, baseline: &Baseline, now: Timestamp) -> Option<String> {
    let live = snapshot.group(&change.name)?;
    let target = change.to.version;
    let nodes = || snapshot.nodes_of(&change.name);
    let old: Vec<_> = nodes().filter(|node| node.kubelet != target).map(|node| &node.name).collect();
    let ready = nodes().filter(|node| node.state == NodeState::Ready).count();
    // The group may have been scaled in since, or been short of capacity all along.
    let needed = live.desired_size.min(baseline.ready_nodes.get(&change.name).copied().unwrap_or(0).max(1));
    let tolerated = baseline.tolerated_nodes(&snapshot.nodes, now);
    let dead = tolerated.iter().filter(|node| node.group.as_ref() == Some(&change.name)).count();
    let needed = needed.saturating_sub(dead).max(needed.min(1));
    if live.is_behind(target) {
        Some(format!("is at {} instead of {target}", live.version))
    } else if !old.is_empty() {
        Some(format!("has nodes whose kubelet is not {target}: {}", listed(old)))
    } else {
        (ready < needed).then(|| format!("has {} instead of {needed}", counted(ready, "Ready node")))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        base::Minor,
        cluster::{GroupRelease, PodState},
        fixtures,
        fixtures::at,
        state::{Activity, Entry, Leg, Plan, Stage},
    };

    fn resources(before: &Snapshot, after: &Snapshot, entries: &[Entry]) -> Vec<String> {
        let mut journal = Journal::default();
        for entry in entries {
            journal.record(entry.clone());
        }
        let found = suspects(&fixtures::run(Stage::Nodes), after, &Baseline::of(before, at(0)), &journal, at(1_000));
        found.into_iter().map(|suspect| suspect.key).collect()
    }

    fn group_entry(snapshot: &Snapshot, progress: Progress) -> Entry {
        let to = GroupRelease { version: Minor::v1(35), release: None, ami: None };
        let change = Change::Nodegroup(GroupChange::new(&snapshot.groups[0], to));
        let plan = Plan {
            legs: vec![Leg { version: Minor::v1(35), changes: vec![change.clone()] }],
            ..fixtures::empty_plan()
        };
        let slot = plan.stage(0, Stage::Nodes).next().map(|(slot, _)| slot);
        Entry { progress, ..Entry::intend(&"run".into(), slot, change, at(0)) }
    }

    #[test]
    fn only_what_got_worse_counts() {
        let healthy = fixtures::snapshot(34);
        let mut ill = healthy.clone();
        ill.workloads[0].pods[1].state = PodState::Crashing;
        assert_eq!(resources(&healthy, &ill, &[]), ["daemonset/kube-proxy"]);
        assert_eq!(resources(&ill, &ill, &[]), [""; 0]);
    }

    #[test]
    fn nodes_that_are_joining_or_being_replaced_are_excused() {
        let before = fixtures::snapshot(34);
        let mut after = before.clone();
        after.nodes[0].state = NodeState::NotReady;
        after.workloads[0].pods[0].state = PodState::NotReady;
        let rolling = group_entry(&before, Progress::Active(Activity::EksUpdate { update: "u".into() }));
        assert_eq!(resources(&before, &after, &[rolling]), [""; 0]);
        after.nodes[0].created = at(900);
        assert_eq!(resources(&before, &after, &[]), [""; 0]);
    }

    #[test]
    fn a_group_is_judged_by_its_kubelets_not_by_what_eks_says() {
        let before = fixtures::snapshot(34);
        let applied = [group_entry(&before, Progress::Applied)];
        let mut after = fixtures::snapshot(35);
        assert_eq!(resources(&before, &after, &applied), [""; 0]);
        after.nodes[0].kubelet = Minor::v1(34);
        assert_eq!(resources(&before, &after, &applied), ["nodegroup/general"]);
        after.nodes.remove(0);
        assert_eq!(resources(&before, &after, &applied), ["nodegroup/general"]);
    }

    #[test]
    fn dead_nodes_are_a_warning_while_they_are_few_or_skipped() {
        let with_dead = |dead: usize, all: usize| {
            let mut snapshot = fixtures::snapshot(34);
            let node = |index| Node {
                name: format!("spot-{index}").into(),
                state: if index < dead { NodeState::NotReady } else { NodeState::Ready },
                ..snapshot.nodes[0].clone()
            };
            snapshot.nodes = (0..all).map(node).collect();
            snapshot
        };
        for (dead, all, suspects) in [(1, 2, 0), (2, 10, 2), (3, 30, 0), (4, 30, 4), (1, 1, 1)] {
            assert_eq!(resources(&with_dead(0, all), &with_dead(dead, all), &[]).len(), suspects, "{dead} of {all}");
        }

        let (mut run, live) = (fixtures::run(Stage::Nodes), with_dead(2, 3));
        let baseline = Baseline::default().skipping(["general".into()].into());
        assert!(suspects(&run, &live, &baseline, &Journal::default(), at(0)).is_empty());
        warn_of_dead_nodes(&mut run, &live.nodes, &baseline, Occasion::AfterChange, at(0));
        assert_eq!(Vec::from_iter(run.warnings.iter().map(|it| &it.resource)), ["node/spot-0", "node/spot-1"]);
    }
}
