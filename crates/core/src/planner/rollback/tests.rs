use serde_json::{Value, json};

use super::{bar, lift_bar, plan, unasked};
use crate::{
    base::{Code, Direction, ExecutionArn, Minor, Severity},
    change::{AddonChange, Change, GroupChange, PreparedVersion},
    checks,
    checks::{Facts, Insight, InsightStatus, Inspection},
    cluster::{AvailableVersions, LastHop, PodState, Snapshot, Update, UpdateStatus},
    fixtures,
    fixtures::{AL2023, at},
    planner::{Inputs, Route},
    request::Request,
    state::{Entry, Journal, Plan, Progress},
};

const OLD: Minor = Minor::v1(34);

const NEW: Minor = Minor::v1(35);

fn request(overrides: Value) -> Request {
    let mut keys = json!({"targetVersion": "previous", "rollback": true});
    keys.as_object_mut().unwrap().extend(overrides.as_object().unwrap().clone());
    fixtures::request(keys)
}

fn execution(name: &str) -> ExecutionArn {
    format!("arn:aws:states:us-west-2:111122223333:execution:upgrade:{name}").into()
}

/// A cluster that a run took from 1.34 to 1.35 an hour ago, with its group, and CoreDNS from `v1.1.0` to `v1.1.9`.
struct Case {
    snapshot: Snapshot,
    available: AvailableVersions,
    journal: Journal,
    inspection: Inspection,
}

impl Case {
    fn new() -> Self {
        let mut snapshot = fixtures::snapshot(35);
        snapshot.addons.push(fixtures::addon("coredns", "v1.1.9"));
        snapshot.workloads = vec![fixtures::kube_proxy("v1.34.1", &[("v1.34.1", PodState::Ready)])];
        let roll = GroupChange::new(&fixtures::group("general", AL2023, 34, 2), snapshot.groups[0].runs());
        let (name, from, to) = ("coredns".into(), "v1.1.0".into(), "v1.1.9".into());
        let addon = AddonChange { name, from, to, resolve_conflicts: Default::default() };
        let mut journal = Journal::default();
        for change in [Change::Addon(addon), Change::Nodegroup(roll)] {
            journal.record(Entry {
                progress: Progress::Confirmed,
                ..Entry::intend(&execution("up"), None, change, at(9))
            });
        }
        let mut case =
            Self { snapshot, available: AvailableVersions::default(), journal, inspection: Inspection::default() };
        case.list(OLD, &["v1.1.0"]);
        case.list(NEW, &["v1.1.0", "v1.1.9"]);
        case
    }

    fn list(&mut self, version: Minor, coredns: &[&str]) {
        let catalogue = self.available.addons.entry(("coredns".into(), version)).or_default();
        catalogue.versions = coredns.iter().map(|&it| it.into()).collect();
    }

    fn plan(&self) -> Plan {
        let Self { snapshot, available, journal, inspection } = self;
        let hop = Update {
            id: "hop".into(),
            status: UpdateStatus::Successful,
            direction: Direction::Up,
            version: Some(NEW),
            release: None,
            addon_version: None,
            template_version: None,
            errors: Vec::new(),
            created: at(0),
        };
        let (request, cluster_updates, now) = (&request(json!({})), &[hop], at(3_600));
        let (route, node_rolls) = (Route { from: NEW, target: OLD }, request.node_rolls);
        let mut plan = plan(Inputs { request, route, node_rolls, snapshot, available, journal, cluster_updates, now });
        let (last_hop, versions) = (LastHop::of(cluster_updates), &fixtures::offered());
        checks::run(
            &mut plan,
            0,
            Facts { last_hop, earlier_watch: None, request, snapshot, versions, inspection, now },
        );
        plan
    }

    fn order(&self) -> Vec<String> {
        self.plan().changes().map(|change| change.resource().to_string()).collect()
    }

    fn severity_of_insight(&mut self, name: &str) -> Severity {
        self.inspection.insights = vec![Insight {
            id: "id".into(),
            name: name.into(),
            version: None,
            status: InsightStatus::Error,
            reason: None,
            recommendation: None,
            deprecations: Vec::new(),
        }];
        self.plan().findings.iter().find(|it| it.code == Code::RollbackInsight).unwrap().severity
    }
}

#[test]
fn nodes_go_first_unless_no_new_node_could_become_ready() {
    let mut case = Case::new();
    assert_eq!(case.order(), ["nodegroup/general", "addon/coredns", "control-plane"]);
    case.snapshot.workloads = vec![fixtures::kube_proxy("v1.34.1", &[("v1.34.1", PodState::Crashing)])];
    assert_eq!(case.order(), ["addon/coredns", "nodegroup/general", "control-plane"]);
}

#[test]
fn a_group_cannot_go_back_to_a_launch_template_version_that_has_been_deleted() {
    let mut case = Case::new();
    case.snapshot.groups[0].ami_type = "CUSTOM".into();
    let roll = GroupChange {
        prepared: Some(PreparedVersion { number: 2, replaces: 1 }),
        ..GroupChange::new(&fixtures::group("general", "CUSTOM", 34, 2), case.snapshot.groups[0].runs())
    };
    let entry = Entry::intend(&execution("up"), None, Change::Nodegroup(roll), at(9));
    case.journal = Journal::default();
    case.journal.record(Entry { progress: Progress::Confirmed, ..entry });

    let plan = case.plan();
    let blocker = plan.findings.iter().find(|it| it.code == Code::RollbackImpossible).unwrap();
    assert!(blocker.message.contains("version 1 of its launch template no longer exists"), "{}", blocker.message);
}

#[test]
fn an_insight_blocks_unless_the_first_legs_will_cure_it() {
    const ADD_ONS: &str = "EKS add-on version compatibility";
    let mut case = Case::new();
    assert_eq!(case.severity_of_insight("API usage"), Severity::Blocker);
    assert_eq!(case.severity_of_insight("Kubelet version skew"), Severity::Warning);
    assert_eq!(case.severity_of_insight(ADD_ONS), Severity::Warning);

    case.list(NEW, &["v1.1.9"]);
    assert_eq!(case.order(), ["nodegroup/general", "control-plane", "addon/coredns"]);
    assert_eq!(case.severity_of_insight(ADD_ONS), Severity::Blocker);
}

#[test]
fn no_schedule_event_or_parent_may_ask() {
    let is_refused = |keys, name| unasked(&request(keys), &execution(name)).is_some();
    assert!(is_refused(json!({}), "tick-shop") && is_refused(json!({}), "event-shop"));
    assert!(is_refused(json!({"AWS_STEP_FUNCTIONS_STARTED_BY_EXECUTION_ID": "parent"}), "child"));
    assert!(!is_refused(json!({}), "by-hand"));
}

#[test]
fn the_bar_holds_back_unattended_runs_until_a_person_is_at_that_version() {
    let upgrade = |target: &str| fixtures::request(json!({"targetVersion": target}));
    let barred = |journal: &Journal, target, name| {
        let (route, finding) = bar(Route { from: OLD, target: NEW }, &upgrade(target), &execution(name), journal, None);
        (route.target, finding.map(|it| it.severity))
    };
    let mut journal = Journal::default();
    journal.rolled_back = Some(NEW);
    assert_eq!(barred(&journal, "1.35", "by-hand"), (NEW, None));
    assert_eq!(barred(&journal, "1.35", "tick-shop"), (NEW, Some(Severity::Blocker)));

    for (request, name, version) in
        [(upgrade("1.35"), "tick-shop", NEW), (upgrade("1.35"), "by-hand", OLD), (request(json!({})), "by-hand", NEW)]
    {
        lift_bar(&mut journal, &request, &execution(name), version);
        assert_eq!(barred(&journal, "next", "tick-shop"), (OLD, Some(Severity::Info)));
    }
    lift_bar(&mut journal, &upgrade("current"), &execution("by-hand"), NEW);
    assert_eq!(barred(&journal, "next", "tick-shop"), (NEW, None));
}
