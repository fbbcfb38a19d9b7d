use serde_json::json;

use super::{Case, addon_change};
use crate::{
    base::{
        Code,
        Severity::{Blocker, Info, Warning},
    },
    change::{Change, OnFailure, WorkloadChange},
    checks::Rule,
    cluster::{LabelRequirement, Pdb, PdbStatus, Phase, PodRisk, SystemWorkload, UnhealthyPods, WorkloadPod},
    fixtures::pod,
    images::Image,
};

fn budget(name: &str, healthy: i32, required: i32) -> Pdb {
    Pdb {
        namespace: "shop".into(),
        name: name.into(),
        selector: Some(vec![LabelRequirement { key: "app".into(), values: Some(vec!["web".into()]), must_have: true }]),
        count: PdbStatus { expected: 2, healthy, required, disruptions_allowed: (healthy - required).max(0) },
        unhealthy_pods: UnhealthyPods::EvictedIfBudgetIsMet,
        marks: Vec::new(),
    }
}

/// Two pods of `web` under `budgets`.
fn web(budgets: &[Pdb]) -> Case {
    Case { pods: vec![pod("web", "node-0"), pod("web", "node-1")], budgets: budgets.to_vec(), ..Case::new() }
}

fn each_pod(mut case: Case, change: impl Fn(&mut WorkloadPod)) -> Case {
    case.pods.iter_mut().for_each(change);
    case
}

#[test]
fn a_budget_that_allows_nothing_blocks_and_names_a_pod() {
    assert_eq!(web(&[budget("web", 2, 1)]).findings(), []);
    assert_eq!(web(&[budget("web", 2, 2)]).findings(), [(Code::BudgetBlocksDrain, Blocker)]);
    assert_eq!(web(&[budget("web", 1, 1)]).findings(), [(Code::BudgetExhausted, Blocker)]);
    assert!(web(&[budget("web", 2, 2)]).message().contains("holds pod web-5d4f-x on node node-0 of nodegroup/general"));
}

#[test]
fn a_budget_is_no_obstacle_to_a_drain_that_it_will_not_meet() {
    let strict = || web(&[budget("web", 2, 2)]);
    for options in [json!({"skip": true}), json!({"force": true})] {
        assert_eq!(Case { request: json!({"nodegroups": {"general": options}}), ..strict() }.findings(), []);
    }
    let spared: [fn(&mut WorkloadPod); 4] = [
        |pod| pod.node = "fargate-1".into(),
        |pod| pod.controller = Some(("DaemonSet".into(), "web".into())),
        |pod| pod.phase = Phase::Pending,
        |pod| pod.namespace = "bank".into(),
    ];
    assert!(spared.into_iter().all(|change| !each_pod(strict(), change).checked().is_blocked()));
}

#[test]
fn unready_pods_are_held_only_if_their_budget_says_so() {
    let unready = |unhealthy_pods| {
        each_pod(web(&[Pdb { unhealthy_pods, ..budget("web", 0, 1) }]), |pod| pod.phase = Phase::NotReady).findings()
    };
    assert_eq!(unready(UnhealthyPods::EvictedIfBudgetIsMet), [(Code::BudgetExhausted, Blocker)]);
    assert_eq!(unready(UnhealthyPods::AlwaysEvicted), []);
}

#[test]
fn a_database_operators_failover_budget_only_warns() {
    let primary = Pdb { marks: vec!["postgresql.cnpg.io/v1".into()], ..budget("db-primary", 2, 2) };
    assert_eq!(web(&[primary]).findings(), [(Code::BudgetBlocksDrain, Warning)]);
}

#[test]
fn strimzi_moves_a_broker_only_with_its_drain_cleaner() {
    let kafka = || web(&[Pdb { marks: vec!["strimzi.io/cluster".into()], ..budget("kafka", 2, 2) }]);
    assert_eq!(kafka().findings(), [(Code::BudgetBlocksDrain, Blocker)]);
    let mut case = kafka();
    case.pods.push(pod("strimzi-drain-cleaner", "fargate-1"));
    assert_eq!(case.findings(), [(Code::BudgetBlocksDrain, Warning)]);
}

#[test]
fn two_budgets_on_one_pod_block_however_loose_they_are() {
    assert_eq!(web(&[budget("a", 2, 0), budget("b", 2, 0)]).findings(), [(Code::BudgetsOverlap, Blocker)]);
}

#[test]
fn groups_are_rivals_only_if_one_budget_has_pods_on_both() {
    let mut case = web(&[budget("web", 2, 1)]);
    for name in ["b", "c"] {
        case.add_group(name);
    }
    assert!(case.checked().groups_sharing_pdbs.is_empty());
    case.pods[1].node = "b".into();
    let plan = case.checked();
    assert_eq!(["b", "c"].map(|other| plan.share_a_pdb(&"general".into(), &other.into())), [true, false]);
    assert_eq!(case.findings(), [(Code::BudgetShared, Info)]);
}

#[test]
fn each_weakness_is_told_once_for_its_workload() {
    for (risk, code) in [
        (PodRisk::NoReadinessProbe, Code::NoReadinessProbe),
        (PodRisk::NoSpread, Code::NoSpread),
        (PodRisk::NoGracePeriod, Code::NoGracePeriod),
        (PodRisk::DockerSocket, Code::DockerSocket),
        (PodRisk::GitRepoVolume, Code::GitRepoVolume),
    ] {
        let findings = each_pod(web(&[budget("web", 2, 1)]), |pod| pod.risks = [risk].into()).checked().findings;
        let told: Vec<_> = findings.iter().map(|it| (it.code, it.severity, it.resource.as_str())).collect();
        assert_eq!(told, [(code, Warning, "deployment/shop/web")]);
    }
}

#[test]
fn what_a_drain_would_interrupt_is_told_unless_no_drain_reaches_it() {
    let lone = |controller: Option<&str>| {
        let pod =
            WorkloadPod { controller: controller.map(|kind| (kind.into(), "web".into())), ..pod("web", "node-0") };
        Case { pods: vec![pod], ..Case::new() }
    };
    assert_eq!(web(&[]).findings(), [(Code::NoBudget, Warning)]);
    assert_eq!(lone(Some("StatefulSet")).findings(), [(Code::SingleReplica, Warning)]);
    assert_eq!(lone(None).findings(), [(Code::BarePod, Warning)]);
    assert_eq!(lone(Some("Job")).findings(), []);
    assert_eq!(each_pod(lone(None), |pod| pod.node = "fargate-1".into()).findings(), []);
}

#[test]
fn cluster_autoscaler_must_be_of_the_targets_minor() {
    let with_tag = |tag: &str| {
        let image = format!("registry.k8s.io/autoscaling/cluster-autoscaler:{tag}").parse::<Image>().unwrap();
        each_pod(web(&[budget("web", 2, 1)]), |pod| pod.images = vec![image.clone()]).findings()
    };
    assert_eq!((with_tag("v1.34.2"), with_tag("v1.35.0")), (vec![(Code::AutoscalerMismatch, Warning)], vec![]));
}

fn image_change(workload: SystemWorkload, from: &str, to: &str) -> Change {
    let [from, to] = [from, to].map(|tag| format!("image:{tag}").parse().unwrap());
    Change::Workload(WorkloadChange { workload, from, to, init: None, undo: OnFailure::RestorePrior })
}

#[test]
fn a_corefile_must_suit_the_new_version() {
    let managed = |to| addon_change("coredns", "v1.10.1-eksbuild.2", to);
    let own = |to| image_change(SystemWorkload::Coredns, "v1.6.6", to);
    for (change, corefile, expected) in [
        (managed("v1.10.1-eksbuild.4"), ".:53 {\n health\n # ready\n}", Some(Blocker)),
        (managed("v1.10.1-eksbuild.4"), ".:53 {\n health\n ready :8181\n}", None),
        (managed("v1.10.1-eksbuild.4"), ".:53 {\n import /etc/coredns/more\n}", Some(Warning)),
        (managed("v1.10.1-eksbuild.3"), ".:53 {\n health\n}", None),
        (own("v1.7.0"), ".:53 {\n kubernetes cluster.local {\n upstream\n }\n}", Some(Blocker)),
        (managed("v1.10.1-eksbuild.3"), ".:53 {\n auto {\n upstream\n }\n}", None),
        (own("v1.7.0"), ".:53 {\n forward . upstream.example\n}", None),
    ] {
        let mut case = Case { first: vec![change], ..Case::new() };
        case.inspection.corefile = Some(corefile.into());
        assert_eq!(case.findings(), Vec::from_iter(expected.map(|it| (Code::CorefileIncompatible, it))), "{corefile}");
    }
}

#[test]
fn a_rule_is_needed_only_by_the_change_that_brings_the_need() {
    let rule = |resource: &str, verbs: &[&str]| Rule {
        api_groups: vec!["discovery.k8s.io".into()],
        resources: vec![resource.into()],
        verbs: verbs.iter().map(|&verb| verb.into()).collect(),
    };
    for (from, rules, expected) in [
        ("v1.8.0", Some(vec![rule("endpointslices", &["list"])]), Some(Code::AddonNeedsRule)),
        ("v1.8.0", Some(vec![rule("endpointslices", &["list"]), rule("*", &["watch"])]), None),
        ("v1.8.0", None, Some(Code::CheckUnreadable)),
        ("v1.8.3", Some(vec![]), None),
    ] {
        let mut case =
            Case { first: vec![image_change(SystemWorkload::Coredns, from, "v1.8.4-eksbuild.1")], ..Case::new() };
        case.inspection.roles.insert("system:coredns", rules);
        assert_eq!(case.findings(), Vec::from_iter(expected.map(|code| (code, Blocker))));
    }
}
