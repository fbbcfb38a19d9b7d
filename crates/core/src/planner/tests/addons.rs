use serde_json::{Value, json};

use super::Case;
use crate::{
    base::{Code, Severity},
    cluster::{Publisher, Status},
    fixtures,
};

fn with_addon(name: &str, version: &str, at_34: &[&str], at_35: &[&str]) -> Case {
    let mut case = Case::at(34);
    case.snapshot.addons.push(fixtures::addon(name, version));
    case.catalogue(name, 34, at_34);
    case.catalogue(name, 35, at_35);
    case
}

#[test]
fn the_request_chooses_among_the_catalogue() {
    let case = with_addon("coredns", "v1.8.0", &["v1.8.0"], &["v1.9.0", "v1.11.0", "v1.8.0", "v1.10.0"]);
    let targets = |version: Value| case.plan(json!({"addons": {"coredns": {"version": version}}})).targets("coredns");
    assert_eq!(targets(Value::Null), ["v1.9.0"]);
    assert_eq!(targets("latest".into()), ["v1.11.0"]);
    assert_eq!(targets("1.10.0".into()), ["v1.10.0"]);
    assert_eq!(targets("keep".into()), [""; 0]);
    assert_eq!(case.refusal(json!({"addons": {"coredns": "v2.0.0"}})), Code::VersionNotOffered);
}

#[test]
fn an_add_on_never_goes_down() {
    let case = with_addon("coredns", "v1.10.0", &["v1.10.0"], &["v1.9.0", "v1.10.0"]);
    assert_eq!(case.plan(json!({})).targets("coredns"), [""; 0]);
    assert_eq!(case.refusal(json!({"addons": {"coredns": "v1.9.0"}})), Code::InvalidRequest);
}

#[test]
fn a_failed_update_is_tried_again_before_the_next_hop() {
    let mut case = with_addon("coredns", "v1.8.0", &["v1.9.0", "v1.8.0"], &["v1.10.0", "v1.9.0", "v1.8.0"]);
    assert_eq!(case.plan(json!({})).targets("coredns"), ["v1.10.0"]);
    case.snapshot.addons[0].status = Status::UpdateFailed;
    assert_eq!(case.plan(json!({})).targets("coredns"), ["v1.9.0", "v1.10.0"]);
}

#[test]
fn vpc_cni_moves_one_minor_at_a_time() {
    let case = with_addon("vpc-cni", "v1.13.4", &["v1.13.4"], &["v1.15.0", "v1.14.0", "v1.14.1", "v1.13.4"]);
    assert_eq!(case.plan(json!({})).targets("vpc-cni"), ["v1.14.1", "v1.15.0"]);
}

#[test]
fn one_that_will_not_run_on_the_next_minor_moves_before_the_control_plane() {
    let case = with_addon("coredns", "v1.8.0", &["v1.8.0", "v1.9.0"], &["v1.10.0", "v1.9.0"]);
    let plan = case.plan(json!({}));
    assert_eq!(plan.changes().next().unwrap().to_string(), "addon/coredns v1.8.0 → v1.9.0");
    assert_eq!(plan.targets("coredns"), ["v1.9.0", "v1.10.0"]);
    assert!(case.plan(json!({"addons": {"*": "keep"}})).is_blocked());
}

#[test]
fn another_publishers_add_on_stays_while_it_is_compatible() {
    let mut case = with_addon("agent", "v1.0.0", &["v1.0.0"], &[]);
    assert_eq!(case.plan(json!({})).severity_of(Code::AddonIncompatible), Some(Severity::Blocker));
    case.catalogue("agent", 35, &["v2.0.0", "v1.0.0"]).publisher = Publisher::Other;
    assert_eq!(case.plan(json!({})).targets("agent"), [""; 0]);
}

#[test]
fn vpc_cni_takes_a_minor_where_it_is_listed_or_blocks() {
    let plan = with_addon("vpc-cni", "v1.18.0", &["v1.18.0", "v1.19.0"], &["v1.20.0"]).plan(json!({}));
    assert_eq!((plan.legs[0].changes[0].after(), plan.is_blocked()), ("v1.19.0".to_owned(), false));
    assert!(with_addon("vpc-cni", "v1.18.0", &["v1.18.0"], &["v1.20.0"]).plan(json!({})).is_blocked());
}

#[test]
fn an_add_on_is_never_taken_past_what_the_target_lists() {
    let mut case = with_addon("ebs", "v1.40.0", &["v1.40.0"], &["v1.42.0", "v1.41.0", "v1.40.0"]);
    case.catalogue("ebs", 36, &["v1.41.0", "v1.40.0"]);
    for choice in ["default", "latest"] {
        assert_eq!(case.plan(json!({"targetVersion": "1.36", "addons": {"ebs": choice}})).targets("ebs"), ["v1.41.0"]);
    }
    assert!(with_addon("ebs", "v1.42.0", &["v1.42.0"], &["v1.41.0"]).plan(json!({})).is_blocked());
}

#[test]
fn a_kept_build_that_eks_has_dropped_only_warns() {
    let case = with_addon("ebs", "v1.40.0-eksbuild.1", &["v1.40.0-eksbuild.3"], &["v1.40.0-eksbuild.3"]);
    assert_eq!(
        case.plan(json!({"addons": {"ebs": "keep"}})).severity_of(Code::AddonIncompatible),
        Some(Severity::Warning)
    );
}
