use serde_json::json;

use super::Case;
use crate::{
    base::{Code, Minor, Severity},
    change::{Change, OnFailure, WorkloadChange},
    cluster::{Controller, KnownTags, NodeState, PodState, SystemWorkload, TagSurvey, WorkloadTags},
    fixtures,
    fixtures::at,
    planner::workloads,
    state::{Entry, Plan, Progress},
};

fn known(tags: &[&str]) -> KnownTags {
    tags.iter().map(|&tag| (tag.into(), Some(format!("sha256:{tag}").into()))).collect()
}

/// A 1.32 cluster on `tag`, bound for a 1.33 that has three builds in the catalogue.
fn on(tag: &str, survey: TagSurvey) -> Case {
    let mut case = Case::at(32);
    case.snapshot.workloads = vec![fixtures::kube_proxy(tag, &[(tag, PodState::Ready)])];
    case.catalogue("kube-proxy", 33, &["v1.33.5-eksbuild.2", "v1.33.10-eksbuild.63", "v1.33.10-eksbuild.62"]);
    case.registry(SystemWorkload::KubeProxy, survey);
    case
}

fn to_33(case: &Case) -> Plan {
    case.plan(json!({"targetVersion": "1.33"}))
}

fn first_change(plan: &Plan) -> &WorkloadChange {
    plan.changes().find_map(|change| if let Change::Workload(change) = change { Some(change) } else { None }).unwrap()
}

const OLD: &str = "v1.32.1-minimal-eksbuild.1";

#[test]
fn the_newest_build_that_the_registry_has_wins_in_whichever_form() {
    for tag in ["v1.33.10-minimal-eksbuild.62", "v1.33.10-eksbuild.62"] {
        let plan = to_33(&on(OLD, TagSurvey::Confirmed(known(&[OLD, "v1.33.5-minimal-eksbuild.2", tag]))));
        assert_eq!(plan.targets("kube-proxy"), [tag]);
        assert_eq!(plan.severity_of(Code::TagPassedOver), Some(Severity::Info));
    }
}

#[test]
fn a_registry_with_no_image_for_the_target_blocks() {
    let plan = to_33(&on(OLD, TagSurvey::Confirmed(known(&[OLD]))));
    assert_eq!(plan.severity_of(Code::TagUnavailable), Some(Severity::Blocker));
}

#[test]
fn a_missing_tag_is_repaired_first_even_to_a_lower_one() {
    let plan = to_33(&on("v1.32.99", TagSurvey::Confirmed(known(&[OLD, "v1.33.5-eksbuild.2"]))));
    assert_eq!(plan.targets("kube-proxy"), [OLD, "v1.33.5-eksbuild.2"]);
    assert_eq!((first_change(&plan).undo, plan.is_blocked()), (OnFailure::Impossible, false));
}

#[test]
fn a_silent_registry_gets_what_eks_publishes_and_a_warning() {
    let upstream = Some(known(&["v1.33.10-eksbuild.62"]));
    let plan = to_33(&on(OLD, TagSurvey::Silent { reason: "a mirror".into(), upstream }));
    assert_eq!(plan.targets("kube-proxy"), ["v1.33.10-eksbuild.62"]);
    assert_eq!(plan.severity_of(Code::RegistrySilent), Some(Severity::Warning));
}

#[test]
fn a_guess_that_was_undone_is_not_the_next_guess() {
    let mut case = on(OLD, TagSurvey::Silent { reason: "denied".into(), upstream: None });
    let guess = first_change(&to_33(&case)).clone();
    assert_eq!(guess.to.label(), "v1.33.10-minimal-eksbuild.63");
    let entry = Entry::intend(&"earlier".into(), None, Change::Workload(guess), at(0));
    case.journal.record(Entry { progress: Progress::Undone, ..entry });
    assert_eq!(to_33(&case).targets("kube-proxy"), ["v1.33.10-eksbuild.63"]);
}

#[test]
fn a_digest_pin_moves_with_the_tag() {
    let mut case = on(OLD, TagSurvey::Confirmed(known(&["v1.33.5-eksbuild.2"])));
    case.snapshot.workloads[0].image.digest = Some("sha256:old".into());
    assert_eq!(first_change(&to_33(&case)).to.digest, Some("sha256:v1.33.5-eksbuild.2".into()));
}

#[test]
fn what_could_never_roll_out_blocks() {
    let upstream_build = on("v1.32.1", TagSurvey::Silent { reason: "a mirror".into(), upstream: None });
    assert_eq!(to_33(&upstream_build).severity_of(Code::TagUnavailable), Some(Severity::Blocker));
    let mut on_delete = Case::at(32);
    on_delete.snapshot.workloads[0].controller = Controller::Manual;
    assert_eq!(to_33(&on_delete).severity_of(Code::RolloutManual), Some(Severity::Blocker));
}

#[test]
fn a_tag_that_has_gone_since_planning_is_chosen_again() {
    let case = on(OLD, TagSurvey::Confirmed(known(&[OLD, "v1.33.10-eksbuild.62"])));
    let (planned, version) = (first_change(&to_33(&case)).clone(), Minor::v1(33));
    let catalogue = case.available.catalogue(&"kube-proxy".into(), version).unwrap();
    let again = |tags: &[&str]| {
        let survey = WorkloadTags { main: TagSurvey::Confirmed(known(tags)), init: None };
        workloads::reconfirm(&planned, &case.snapshot.workloads[0], catalogue, &survey, &case.journal, version)
    };
    assert_eq!(again(&[OLD, "v1.33.10-eksbuild.62", "v1.33.10-eksbuild.63"]), Ok(Some(planned.clone())));
    assert_eq!(again(&[OLD, "v1.33.5-eksbuild.2"]).unwrap().unwrap().to.label(), "v1.33.5-eksbuild.2");
    assert!(again(&[OLD]).is_err());
}

#[test]
fn a_kube_proxy_that_cannot_be_moved_safely_blocks() {
    let with_pods = |tag, pods: &[(&str, PodState)]| {
        let mut case = Case::at(34);
        case.snapshot.workloads = vec![fixtures::kube_proxy(tag, pods)];
        case
    };
    let (ours, next) = ("v1.34.1-eksbuild.1", "v1.35.1-eksbuild.1");
    let ahead = with_pods(next, &[(next, PodState::Ready)]).plan(json!({"targetVersion": "current"}));
    assert_eq!((ahead.severity_of(Code::VersionSkew), ahead.legs.len()), (Some(Severity::Blocker), 0));
    assert!(with_pods(ours, &[(ours, PodState::Crashing)]).plan(json!({})).is_blocked());

    let mut stalling = with_pods(ours, &[(ours, PodState::NotReady), (ours, PodState::Ready)]);
    stalling.snapshot.nodes[0].state = NodeState::NotReady;
    stalling.snapshot.nodes[0].group = None;
    assert!(stalling.plan(json!({})).is_blocked());
    stalling.snapshot.workloads[0].max_unavailable = 2;
    assert!(!stalling.plan(json!({})).is_blocked());
}
