use super::{NextStep, Scheduler};
use crate::{
    base::Minor,
    change::{AddonChange, Change, GroupChange, ResolveConflicts},
    fixtures,
    fixtures::at,
    report::estimate,
    state::{Activity, Entry, Journal, Leg, Next, Plan, Progress, Run, Stage},
};

struct Case {
    plan: Plan,
    journal: Journal,
    run: Run,
}

impl Case {
    fn new(stage: Stage, changes: Vec<Change>) -> Self {
        let plan = Plan { legs: vec![Leg { version: Minor::v1(35), changes }], ..fixtures::empty_plan() };
        Self { plan, journal: Journal::default(), run: fixtures::run(stage) }
    }

    /// Groups as (name, nodes, AMI type).
    fn groups(groups: &[(&str, usize, &str)]) -> Self {
        let change = |&(name, nodes, ami_type): &(&str, usize, &str)| {
            let group = fixtures::group(name, ami_type, 34, nodes);
            Change::Nodegroup(GroupChange::new(&group, fixtures::group(name, ami_type, 35, nodes).runs()))
        };
        Self::new(Stage::Nodes, groups.iter().map(change).collect())
    }

    fn scheduler(&self) -> Scheduler<'_> {
        Scheduler::new(&self.plan, &self.journal, &self.run, at(0))
    }

    /// Starts whatever may start, and names it.
    fn start_all(&mut self) -> Vec<String> {
        let mut started = Vec::new();
        while let Some((slot, change)) = self.scheduler().startable() {
            let mut entry = Entry::intend(&self.run.root.execution, Some(slot), change.clone(), at(0));
            entry.launch(Activity::EksUpdate { update: "u".into() }, at(0));
            started.push(change.resource().to_string().split_once('/').unwrap().1.to_owned());
            self.journal.record(entry);
        }
        started
    }

    fn end(&mut self, name: &str, progress: Progress) {
        let is_it = |entry: &&mut Entry| entry.is_under_way() && entry.change.resource().to_string().ends_with(name);
        self.journal.entries_mut().iter_mut().find(is_it).unwrap().progress = progress;
    }
}

#[test]
fn the_smallest_group_with_nodes_goes_alone_and_then_three_at_once() {
    let mut case = Case::groups(&[("a", 9, "X"), ("b", 5, "X"), ("c", 5, "X"), ("small", 2, "X"), ("empty", 0, "X")]);
    assert_eq!(case.start_all(), ["small"]);
    case.end("small", Progress::Confirmed);
    assert_eq!(case.start_all(), ["a", "b", "c"]);
    case.end("/b", Progress::Confirmed);
    assert_eq!(case.start_all(), ["empty"]);
}

#[test]
fn each_image_is_tried_on_one_group_first() {
    let mut case = Case::groups(&[("gpu-b", 9, "GPU"), ("gpu-a", 3, "GPU"), ("cpu", 2, "CPU")]);
    assert_eq!(case.start_all(), ["cpu"]);
    case.end("cpu", Progress::Confirmed);
    assert_eq!(case.start_all(), ["gpu-a"]);
    case.end("gpu-a", Progress::Applied);
    assert_eq!(case.scheduler().decide(), NextStep::Now(Next::Check));
}

#[test]
fn groups_that_share_a_budget_take_turns_while_others_go_on() {
    let mut case = Case::groups(&[("a", 9, "X"), ("b", 5, "X"), ("c", 2, "X")]);
    (case.plan.first_group_alone, case.plan.groups_sharing_pdbs) = (false, [["a".into(), "b".into()].into()].into());
    assert_eq!(case.start_all(), ["a", "c"]);
    case.end("/a", Progress::Confirmed);
    assert_eq!(case.start_all(), ["b"]);
}

#[test]
fn the_estimate_follows_the_schedule() {
    let mut case = Case::groups(&[("a", 9, "X"), ("b", 5, "X"), ("small", 2, "X")]);
    assert_eq!(estimate::duration(&case.plan).as_mins(), 1 + 11 + 39);
    case.plan.max_concurrent_groups = 1;
    assert_eq!(estimate::duration(&case.plan).as_mins(), 1 + 11 + 39 + 23);
}

#[test]
fn after_a_failure_nothing_starts_and_the_rest_are_followed_to_their_end() {
    let mut case = Case::groups(&[("a", 2, "X"), ("b", 2, "X"), ("c", 2, "X")]);
    (case.plan.first_group_alone, case.plan.max_concurrent_groups) = (false, 2);
    assert_eq!(case.start_all(), ["a", "b"]);
    case.end("/a", Progress::Failed);
    assert!(matches!(case.scheduler().decide(), NextStep::After(_, Next::Poll)));
    case.end("/b", Progress::Applied);
    assert_eq!(case.scheduler().decide(), NextStep::Stop);
}

#[test]
fn kube_proxy_goes_first_and_one_add_ons_steps_go_in_order() {
    let change = |name: &str| {
        let (from, to) = ("v1.0.0".into(), "v1.1.0".into());
        Change::Addon(AddonChange { name: name.into(), from, to, resolve_conflicts: ResolveConflicts::Preserve })
    };
    let mut case = Case::new(Stage::Addons, ["kube-proxy", "coredns", "vpc-cni", "vpc-cni"].map(change).to_vec());
    assert_eq!(case.start_all(), ["kube-proxy"]);
    case.end("kube-proxy", Progress::Applied);
    assert_eq!(case.start_all(), ["coredns", "vpc-cni"]);
    case.end("vpc-cni", Progress::Applied);
    assert_eq!(case.start_all(), ["vpc-cni"]);
}
