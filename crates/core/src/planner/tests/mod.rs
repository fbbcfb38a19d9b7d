mod addons;
mod custom;
mod kube_proxy;
mod nodegroups;
mod properties;
mod workloads;

use serde_json::{Value, json};

use super::{Inputs, Route, plan};
use crate::{
    base::{Code, Finding, Minor, Severity},
    change::Change,
    checks,
    checks::{Facts, Inspection},
    cloudformation::{Author, Owner},
    cluster::{
        AvailableVersions, Catalogue, Resource, Snapshot, Status, StockImage, SystemWorkload, TagSurvey, WorkloadTags,
    },
    fixtures,
    fixtures::{AL2023, at},
    state::{Journal, Ownership, Part, Plan, UpdateVia},
};

/// A cluster, and offers of exactly what it runs for every version.
struct Case {
    snapshot: Snapshot,
    available: AvailableVersions,
    journal: Journal,
}

impl Case {
    fn at(minor: u16) -> Self {
        let mut case = Self {
            snapshot: fixtures::snapshot(minor),
            available: AvailableVersions::default(),
            journal: Journal::default(),
        };
        let tags: Vec<_> = (30..=37).map(|minor| format!("v1.{minor}.1-eksbuild.1")).collect();
        for (minor, tag) in (30..).zip(&tags) {
            case.catalogue("kube-proxy", minor, &[tag]);
            case.images(AL2023, minor, &[(&format!("1.{minor}.1-20260610"), 30)]);
        }
        case.registry(
            SystemWorkload::KubeProxy,
            TagSurvey::Confirmed(tags.iter().map(|tag| (tag.as_str().into(), None)).collect()),
        );
        case
    }

    fn registry(&mut self, id: SystemWorkload, main: TagSurvey) {
        self.available.tags.insert(id, WorkloadTags { main, init: None });
    }

    /// The first is the default.
    fn catalogue(&mut self, addon: &str, minor: u16, versions: &[&str]) -> &mut Catalogue {
        let catalogue = self.available.addons.entry((addon.into(), Minor::v1(minor))).or_default();
        catalogue.versions = versions.iter().map(|&version| version.into()).collect();
        catalogue.default = catalogue.versions.first().cloned();
        catalogue
    }

    /// Releases with their age in days. The first is recommended.
    fn images(&mut self, ami_type: &str, minor: u16, releases: &[(&str, i64)]) {
        let image = |&(release, days): &(&str, i64)| StockImage {
            release: Some(release.into()),
            ami: Some(format!("ami-{release}").into()),
            published: at(-days * 86_400),
        };
        self.available.images.insert((ami_type.into(), Minor::v1(minor)), releases.iter().map(image).collect());
    }

    fn try_plan(&self, overrides: Value) -> Result<Plan, Vec<Finding>> {
        let Self { snapshot, available, journal } = self;
        let request = &fixtures::request(overrides);
        let route = Route::choose(request, snapshot, journal, &fixtures::offered(), (snapshot.cluster.version, None));
        let mut plan = plan(Inputs {
            request,
            node_rolls: request.node_rolls,
            route: route.map_err(|ending| ending.findings)?,
            snapshot,
            available,
            journal,
            cluster_updates: &[],
            now: at(0),
        })?;
        checks::run(
            &mut plan,
            0,
            Facts {
                last_hop: None,
                earlier_watch: None,
                request,
                snapshot,
                versions: &[],
                inspection: &Inspection::default(),
                now: at(0),
            },
        );
        Ok(plan)
    }

    fn plan(&self, overrides: Value) -> Plan {
        self.try_plan(overrides).unwrap()
    }

    fn refusal(&self, overrides: Value) -> Code {
        self.try_plan(overrides).unwrap_err()[0].code
    }
}

impl Plan {
    /// Where the plan takes resources whose name contains `part`, in order.
    fn targets(&self, part: &str) -> Vec<String> {
        self.changes().filter(|change| change.resource().to_string().contains(part)).map(Change::after).collect()
    }

    fn severity_of(&self, code: Code) -> Option<Severity> {
        self.findings.iter().filter(|finding| finding.code == code).map(|finding| finding.severity).min()
    }
}

#[test]
fn an_up_to_date_cluster_has_nothing_to_do_and_nothing_to_say() {
    let plan = Case::at(35).plan(json!({}));
    assert_eq!((plan.legs, plan.findings), (vec![], vec![]));
}

#[test]
fn what_lags_is_levelled_and_then_each_minor_gets_its_own_leg() {
    let mut case = Case::at(33);
    case.snapshot.groups[0] = fixtures::group("general", AL2023, 32, 2);
    let changes: Vec<_> =
        case.plan(json!({})).changes().map(|it| format!("{} {}", it.resource(), it.after())).collect();
    assert_eq!(
        changes,
        [
            "nodegroup/general 1.33 (1.33.1-20260610)",
            "control-plane 1.34",
            "daemonset/kube-proxy v1.34.1-eksbuild.1",
            "nodegroup/general 1.34 (1.34.1-20260610)",
            "control-plane 1.35",
            "daemonset/kube-proxy v1.35.1-eksbuild.1",
            "nodegroup/general 1.35 (1.35.1-20260610)",
        ]
    );
}

#[test]
fn next_finishes_an_unfinished_hop() {
    let mut case = Case::at(34);
    assert_eq!(case.plan(json!({"targetVersion": "next"})).target, Minor::v1(35));
    case.snapshot.nodes[0].kubelet = Minor::v1(33);
    let plan = case.plan(json!({"targetVersion": "next"}));
    assert_eq!((plan.target, plan.targets("general").len()), (Minor::v1(34), 1));
}

#[test]
fn a_lower_target_and_unknown_names_never_reach_a_plan() {
    let case = Case::at(34);
    assert_eq!(case.refusal(json!({"targetVersion": "1.33"})), Code::TargetBelowCluster);
    assert_eq!(case.refusal(json!({"nodegroups": {"genral": {"skip": true}}})), Code::UnknownNodegroup);
    assert_eq!(case.refusal(json!({"addons": {"coredns": "keep"}})), Code::UnknownAddon);
}

#[test]
fn what_stays_behind_may_not_break_the_skew_policy() {
    let case = Case::at(31);
    for held in [json!({"nodegroups": {"general": {"skip": true}}}), json!({"addons": {"kube-proxy": "keep"}})] {
        assert_eq!(case.plan(held.clone()).severity_of(Code::VersionSkew), Some(Severity::Blocker), "{held}");
        assert!(!Case::at(32).plan(held).is_blocked());
    }
}

#[test]
fn a_kubelet_ahead_of_its_control_plane_blocks_all_but_the_hop_that_cures_it() {
    for (kubelet, target, is_blocked) in [(35, "1.35", false), (35, "current", true), (36, "1.36", true)] {
        let mut case = Case::at(34);
        case.snapshot.nodes[0].kubelet = Minor::v1(kubelet);
        assert_eq!(case.plan(json!({"targetVersion": target})).is_blocked(), is_blocked, "{kubelet} to {target}");
    }
}

#[test]
fn a_group_that_eks_cannot_update_blocks_unless_it_is_skipped() {
    let mut case = Case::at(34);
    case.snapshot.groups[0].status = Status::Other("CREATE_FAILED".into());
    assert!(case.plan(json!({})).is_blocked());
    assert!(!case.plan(json!({"nodegroups": {"general": {"skip": true}}})).is_blocked());
}

#[test]
fn only_the_named_exceptions_go_round_a_stack() {
    let group = Resource::Nodegroup("general".into());
    for (resource, author, stacks, way) in [
        (&group, Author::Eksctl, "update", UpdateVia::Stack),
        (&Resource::ControlPlane, Author::Other, "update", UpdateVia::Stack),
        (&Resource::ControlPlane, Author::Eksctl, "update", UpdateVia::Api),
        (&group, Author::Cdk, "update", UpdateVia::Api),
        (&group, Author::Other, "bypass", UpdateVia::Api),
    ] {
        let owner = Owner { stack: "s".into(), id: "s".into(), root: "s".into(), logical_id: "It".into(), author };
        let request = fixtures::request(json!({"stacks": stacks}));
        assert_eq!(Ownership::new(resource.clone(), Part::Itself, owner, &request).way, way);
    }
}
