use serde_json::json;

use super::Case;
use crate::{
    base::{Code, Severity},
    change::{Change, WorkloadChange},
    cluster::{Container, ManagedBy, PodState, SystemWorkload, TagSurvey, Workload},
    fixtures,
};

fn confirmed(tags: &[&str]) -> TagSurvey {
    TagSurvey::Confirmed(tags.iter().map(|&tag| (tag.into(), None)).collect())
}

/// A 1.34 cluster whose workload is on `tag`, with a registry that has all that the catalogues list.
fn with(id: SystemWorkload, tag: &str, at_34: &[&str], at_35: &[&str]) -> Case {
    let mut case = Case::at(34);
    let image = format!("mirror.example:5000/{}:{tag}", id.repository()).parse().unwrap();
    case.snapshot.workloads.push(Workload { id, image, ..fixtures::kube_proxy(tag, &[(tag, PodState::Ready)]) });
    case.catalogue(id.addon().as_str(), 34, at_34);
    case.catalogue(id.addon().as_str(), 35, at_35);
    case.registry(id, confirmed(&[&[tag], at_34, at_35].concat()));
    case
}

#[test]
fn coredns_takes_the_newest_build_that_its_registry_has() {
    let (old, new, newest) = ("v1.9.0-eksbuild.1", "v1.10.0-eksbuild.1", "v1.11.0-eksbuild.1");
    let mut case = with(SystemWorkload::Coredns, old, &[old], &[old, newest, new]);
    assert_eq!(case.plan(json!({})).targets("coredns"), [newest]);
    assert_eq!(case.plan(json!({"addons": {"coredns": "default"}})).targets("coredns"), [""; 0]);
    case.registry(SystemWorkload::Coredns, confirmed(&[old, new]));
    assert_eq!(case.plan(json!({})).targets("coredns"), [new]);
}

#[test]
fn a_mirror_that_is_behind_blocks_only_if_coredns_cannot_stay() {
    let (old, new) = ("v1.9.0-eksbuild.1", "v1.10.0-eksbuild.1");
    for (at_35, severity) in [(&[new, "v1.9.0-eksbuild.7"][..], None), (&[new], Some(Severity::Blocker))] {
        let mut case = with(SystemWorkload::Coredns, old, &[old], at_35);
        case.registry(SystemWorkload::Coredns, confirmed(&[old]));
        assert_eq!(case.plan(json!({})).severity_of(Code::TagUnavailable), severity);
    }
}

#[test]
fn the_cni_stays_while_it_is_compatible_and_else_moves_a_minor_at_a_time_before_the_hop() {
    let all = ["v1.19.0", "v1.20.0", "v1.20.4", "v1.21.1", "v1.22.0"];
    assert_eq!(with(SystemWorkload::AwsNode, all[0], &all, &all).plan(json!({})).targets("aws-node"), [""; 0]);
    let plan = with(SystemWorkload::AwsNode, all[0], &all, &all[3..]).plan(json!({}));
    assert_eq!(plan.targets("aws-node"), ["v1.20.4", "v1.21.1"]);
    assert_eq!((plan.legs[0].changes.len(), plan.severity_of(Code::AddonIncompatible)), (2, None));
}

#[test]
fn the_cnis_init_container_moves_with_it_to_a_tag_that_both_have() {
    let all = ["v1.21.0", "v1.21.1", "v1.21.2"];
    let mut case = with(SystemWorkload::AwsNode, all[0], &all, &all);
    let image = "mirror.example:5000/amazon-k8s-cni-init:v1.21.0".parse().unwrap();
    case.snapshot.workloads[1].init = Some(Container { name: "aws-vpc-cni-init".into(), image });
    case.available.tags.get_mut(&SystemWorkload::AwsNode).unwrap().init = Some(confirmed(&all[..2]));
    let plan = case.plan(json!({"addons": {"vpc-cni": "latest"}}));
    let Some(Change::Workload(WorkloadChange { to, init: Some(init), .. })) =
        plan.changes().find(|change| change.moves(SystemWorkload::AwsNode))
    else {
        panic!("{plan:?}")
    };
    assert_eq!(
        (to.label(), init.to.to_string().as_str()),
        ("v1.21.1", "mirror.example:5000/amazon-k8s-cni-init:v1.21.1")
    );
}

#[test]
fn what_a_tool_owns_is_left_alone_and_blocks_only_a_request_that_names_it() {
    let (old, new) = ("v1.9.0-eksbuild.1", "v1.10.0-eksbuild.1");
    let mut case = with(SystemWorkload::Coredns, old, &[old], &[new]);
    case.snapshot.workloads[1].managed_by = Some(ManagedBy::Flux);
    let plan = case.plan(json!({"addons": {"*": "latest"}}));
    assert_eq!((plan.targets("coredns").len(), plan.is_blocked()), (0, false));
    assert_eq!(
        [Code::AddonLeftAlone, Code::AddonIncompatible].map(|it| plan.severity_of(it)),
        [Some(Severity::Warning); 2]
    );
    assert!(case.plan(json!({"addons": {"coredns": "latest"}})).is_blocked());
}

#[test]
fn a_kube_proxy_that_a_tool_owns_must_still_keep_within_skew() {
    for (from, severity) in [(32, None), (31, Some(Severity::Blocker))] {
        let mut case = Case::at(from);
        case.snapshot.workloads[0].managed_by = Some(ManagedBy::ArgoCd);
        let plan = case.plan(json!({}));
        assert_eq!((plan.targets("kube-proxy").len(), plan.severity_of(Code::VersionSkew)), (0, severity));
    }
}

#[test]
fn the_cni_does_not_jump_minors_that_no_catalogue_lists() {
    assert!(with(SystemWorkload::AwsNode, "v1.16.0", &["v1.19.0"], &["v1.19.0"]).plan(json!({})).is_blocked());
}

#[test]
fn the_cni_does_not_leave_its_policy_agent_behind() {
    let all = ["v1.19.6", "v1.20.4"];
    for (agent, severity) in
        [(Some("v1.2.0"), Some(Severity::Blocker)), (Some("v1.2.7-eksbuild.1"), None), (None, None)]
    {
        let mut case = with(SystemWorkload::AwsNode, all[0], &all, &all);
        case.snapshot.workloads[1].policy_agent = agent.map(|tag| format!("agent:{tag}").parse().unwrap());
        assert_eq!(case.plan(json!({"addons": {"vpc-cni": "latest"}})).severity_of(Code::SidecarTooOld), severity);
    }
}
