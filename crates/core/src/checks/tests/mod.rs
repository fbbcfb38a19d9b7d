//! Each check, on a cluster that fires it and on the nearest one that does not.

mod applications;
mod aws;
mod kubernetes;

use serde_json::{Value, json};

use super::{Facts, Inspection, PodSummary, PreflightStatus, Source, preflight::FINDINGS_MAX, preflight_status, run};
use crate::{
    base::{
        Class, Code, Minor, Severity,
        Severity::{Blocker, Warning},
    },
    change::{AddonChange, Change, GroupChange},
    cluster::{Addon, ClusterVersion, Namespaces, Node, NodeState, Pdb, Pool, Snapshot, Status, Subnet, WorkloadPod},
    fixtures,
    fixtures::{AL2023, at},
    state::{Leg, Plan, Stage},
};

/// A healthy 1.34 cluster with roomy subnets, whose every group rolls on each hop to the target.
struct Case {
    snapshot: Snapshot,
    inspection: Inspection,
    versions: Vec<ClusterVersion>,
    target: u16,
    /// Made before the first hop.
    first: Vec<Change>,
    request: Value,
    budgets: Vec<Pdb>,
    pods: Vec<WorkloadPod>,
    namespaces: Option<Namespaces>,
}

impl Case {
    fn new() -> Self {
        let subnet =
            |(index, id)| Subnet { id, zone: format!("zone-{index}"), cidr: "10.0.0.0/16".parse().ok(), free: 1_000 };
        let subnets = Some(fixtures::subnets().into_iter().enumerate().map(subnet).collect());
        Self {
            snapshot: fixtures::snapshot(34),
            inspection: Inspection { subnets, ..Inspection::default() },
            versions: fixtures::offered(),
            target: 35,
            first: Vec::new(),
            request: json!({}),
            budgets: Vec::new(),
            pods: Vec::new(),
            namespaces: None,
        }
    }

    fn with(spoil: impl FnOnce(&mut Self)) -> Self {
        let mut case = Self::new();
        spoil(&mut case);
        case
    }

    /// With one node, which has the group's name.
    fn add_group(&mut self, name: &str) {
        self.snapshot.groups.push(fixtures::group(name, AL2023, 34, 1));
        let node = Node { name: name.into(), group: Some(name.into()), ..self.snapshot.nodes[0].clone() };
        self.snapshot.nodes.push(node);
    }

    fn checked(&mut self) -> Plan {
        let request = &fixtures::request(self.request.clone());
        let hop = |minor: u16| {
            let groups = self.snapshot.groups.iter().filter(|group| !request.skips(&group.name));
            let rolls = groups.map(|group| {
                let to = fixtures::group("", AL2023, minor, 0).runs();
                Change::Nodegroup(GroupChange {
                    eviction: request.eviction(&group.name),
                    ..GroupChange::new(group, to)
                })
            });
            let (from, to) = (Minor::v1(minor - 1), Minor::v1(minor));
            Leg { version: to, changes: [Change::ControlPlane { from, to }].into_iter().chain(rolls).collect() }
        };
        let first = (!self.first.is_empty()).then(|| Leg { version: Minor::v1(34), changes: self.first.clone() });
        let legs = first.into_iter().chain((35..=self.target).map(hop)).collect();
        let mut plan =
            Plan { target: Minor::v1(self.target), legs, controls: request.controls.clone(), ..fixtures::empty_plan() };

        let subnets = self.inspection.subnets.as_deref().unwrap_or_default();
        self.inspection.summary = PodSummary::new(&self.snapshot, self.budgets.clone(), subnets)
            .with_webhooks(&self.inspection.webhooks, self.namespaces.clone());
        for pod in self.pods.iter() {
            self.inspection.summary.count(pod);
        }
        let Self { snapshot, inspection, versions, .. } = self;
        run(
            &mut plan,
            0,
            Facts { last_hop: None, earlier_watch: None, request, snapshot, versions, inspection, now: at(0) },
        );
        // Every hop has these.
        plan.findings.retain(|it| !matches!(it.code, Code::RollbackAvailable | Code::RollbackForfeited));
        plan
    }

    fn findings(mut self) -> Vec<(Code, Severity)> {
        self.checked().findings.iter().map(|finding| (finding.code, finding.severity)).collect()
    }

    fn message(mut self) -> String {
        self.checked().findings[0].message.clone()
    }
}

#[test]
fn a_healthy_cluster_has_nothing_to_be_told() {
    assert_eq!(Case::new().findings(), []);
}

#[test]
fn what_could_not_be_read_blocks_beside_everything_else_unless_it_is_waived() {
    let spoil = |case: &mut Case| {
        case.inspection.unread.push((Source::Quotas, Class::AccessDenied.error("no")));
        case.snapshot.cluster.subnets.push("subnet-gone".into());
    };
    assert_eq!(Case::with(spoil).findings(), [(Code::SubnetMissing, Blocker), (Code::CheckUnreadable, Blocker)]);
    let waive = json!({"waive": [{"code": "check-unreadable", "resource": "quotas"}]});
    assert_eq!(Case { request: waive, ..Case::with(spoil) }.findings()[1], (Code::CheckUnreadable, Warning));
}

#[test]
fn only_trouble_that_may_pass_gets_more_looks_and_only_for_five_minutes() {
    let mut case = Case::with(both_nodes_down);
    let (mut plan, mut run) = (case.checked(), fixtures::run(Stage::Planning));
    let verdicts = [0, 299, 300]
        .map(|second| matches!(preflight_status(&mut run, &mut plan, at(second)), PreflightStatus::LookAgain(_)));
    assert_eq!(verdicts, [true, true, false]);
    case.snapshot.cluster.subnets.push("subnet-gone".into());
    assert_eq!(preflight_status(&mut run, &mut case.checked(), at(301)), PreflightStatus::Blocked);
    assert_eq!(preflight_status(&mut run, &mut Case::new().checked(), at(302)), PreflightStatus::Clear);
}

fn both_nodes_down(case: &mut Case) {
    for node in &mut case.snapshot.nodes {
        node.state = NodeState::NotReady;
    }
}

#[test]
fn blockers_that_take_turns_are_only_warnings() {
    let plan_with = |budget: &str| Plan {
        findings: vec![Code::BudgetExhausted.blocker(budget, "is at zero", "")],
        ..fixtures::empty_plan()
    };
    let (mut run, mut second) = (fixtures::run(Stage::Planning), plan_with("b"));
    assert!(matches!(preflight_status(&mut run, &mut plan_with("a"), at(0)), PreflightStatus::LookAgain(_)));
    assert_eq!(preflight_status(&mut run, &mut second, at(60)), PreflightStatus::Clear);
    assert_eq!(second.findings[0].severity, Warning);
}

#[test]
fn nodes_that_are_not_ready_block_only_if_a_roll_must_drain_several() {
    let down = |case: &mut Case| case.snapshot.nodes[0].state = NodeState::NotReady;
    assert_eq!(Case::with(down).findings(), [(Code::NodeNotReady, Warning)]);
    assert_eq!(Case::with(both_nodes_down).findings(), [(Code::NodeNotReady, Blocker); 2]);
    let skip = json!({"nodegroups": {"general": {"skip": true}}});
    assert_eq!(Case { request: skip, ..Case::with(both_nodes_down) }.findings(), [(Code::NodeNotReady, Warning); 2]);

    let mut joining = Case::with(down);
    joining.snapshot.nodes[0].created = at(-60);
    assert_eq!(joining.findings(), []);
    assert_eq!(Case::with(|case| case.snapshot.nodes[0].state = NodeState::Leaving).findings(), []);
}

#[test]
fn a_cordoned_node_that_has_long_been_silent_is_not_leaving() {
    for (silent_for, expected) in [(600, vec![]), (86_400, vec![(Code::NodeNotReady, Warning)])] {
        let mut case = Case::new();
        (case.snapshot.nodes[0].state, case.snapshot.nodes[0].silent_since) =
            (NodeState::Leaving, Some(at(-silent_for)));
        case.snapshot.count_lingering_nodes_as_down(at(0));
        assert_eq!(case.findings(), expected);
    }
}

#[test]
fn fargate_pods_that_would_lag_before_a_hop_are_told_of() {
    let with_target = |target| {
        let mut case = Case { target, ..Case::new() };
        (case.snapshot.nodes[0].pool, case.snapshot.nodes[0].group) = (Some(Pool::Fargate), None);
        case.findings().contains(&(Code::VersionSkew, Warning))
    };
    assert_eq!([35, 36].map(with_target), [false, true]);
}

#[test]
fn ill_health_blocks_the_update_that_it_would_fail() {
    let unhealthy = |severity| [(Code::ResourceUnhealthy, severity)];
    let ill_cluster = |case: &mut Case| case.snapshot.cluster.issues.push("KmsKeyDisabled: no".into());
    assert_eq!(Case::with(ill_cluster).findings(), unhealthy(Blocker));
    assert_eq!(Case { target: 34, ..Case::with(ill_cluster) }.findings(), unhealthy(Warning));
    for (issue, severity) in [("AsgInstanceLaunchFailures: no", Warning), ("NodeCreationFailure: no", Blocker)] {
        assert_eq!(
            Case::with(|case| case.snapshot.groups[0].issues.push(issue.into())).findings(),
            unhealthy(severity)
        );
    }
    for (status, is_updated, severity) in
        [(Status::Degraded, true, Blocker), (Status::Degraded, false, Warning), (Status::UpdateFailed, true, Warning)]
    {
        let mut case = Case::new();
        case.snapshot.addons.push(Addon { status, ..fixtures::addon("agent", "v1.0.0") });
        case.first.extend(is_updated.then(|| addon_change("agent", "v1.0.0", "v1.1.0")));
        assert_eq!(case.findings(), unhealthy(severity));
    }
}

#[test]
fn nodes_of_any_kind_count_for_skew() {
    let with_stray = |minor| {
        let node = Case::with(|case| {
            (case.snapshot.nodes[0].group, case.snapshot.nodes[0].kubelet) = (None, Minor::v1(minor))
        });
        node.findings().contains(&(Code::VersionSkew, Blocker))
    };
    assert_eq!([31, 32, 34, 36].map(with_stray), [true, false, false, true]);
}

#[test]
fn a_skipped_group_that_eks_may_object_to_is_told_of() {
    let skip = |target| Case { target, request: json!({"nodegroups": {"general": {"skip": true}}}), ..Case::new() };
    assert_eq!((skip(35).findings(), skip(36).findings()), (vec![], vec![(Code::VersionSkew, Warning)]));
}

#[test]
fn a_flood_of_one_kind_is_cut_short_and_still_blocks() {
    let mut case =
        Case::with(|case| case.snapshot.cluster.subnets.extend((0..150).map(|it| format!("gone-{it}").into())));
    let findings = case.checked().findings;
    assert_eq!(findings.len(), FINDINGS_MAX + 1);
    assert!(findings[FINDINGS_MAX].is_blocker() && findings[FINDINGS_MAX].message.ends_with("and 40 more."));
}

fn addon_change(name: &str, from: &str, to: &str) -> Change {
    let (name, from, to) = (name.into(), from.into(), to.into());
    Change::Addon(AddonChange { name, from, to, resolve_conflicts: Default::default() })
}
