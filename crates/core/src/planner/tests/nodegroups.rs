use serde_json::json;

use super::Case;
use crate::{
    base::{Code, Minor, Severity},
    cluster::StockImage,
    fixtures::{AL2023, at},
};

const BOTTLEROCKET: &str = "BOTTLEROCKET_x86_64";

fn rocket(at_34: &str, at_35: &str) -> Case {
    let mut case = Case::at(34);
    case.snapshot.groups[0].ami_type = BOTTLEROCKET.into();
    case.snapshot.groups[0].release = Some("1.50.0-aaaaaaaa".into());
    case.images(BOTTLEROCKET, 34, &[(at_34, 30)]);
    case.images(BOTTLEROCKET, 35, &[(at_35, 30)]);
    case
}

#[test]
fn a_group_is_its_version_and_its_release() {
    assert_eq!(
        rocket("1.50.0-aaaaaaaa", "1.50.0-aaaaaaaa").plan(json!({})).targets("general"),
        ["1.35 (1.50.0-aaaaaaaa)"]
    );
    let current = |recommended| rocket(recommended, "").plan(json!({"targetVersion": "current"})).targets("general");
    assert_eq!(current("1.52.0-bbbbbbbb"), ["1.34 (1.52.0-bbbbbbbb)"]);
    assert_eq!(current("1.9.0-cccccccc"), [""; 0]);
}

#[test]
fn another_familys_release_is_never_sent() {
    assert_eq!(rocket("", "1.35.1-20260610").plan(json!({})).targets("general"), ["1.35"]);
    let pin = json!({"nodegroups": {"*": {"releaseVersion": "1.35.1-20260610"}}});
    assert_eq!(rocket("", "").refusal(pin), Code::InvalidRequest);
}

#[test]
fn an_unknown_type_gets_the_version_alone() {
    let mut case = Case::at(34);
    case.snapshot.groups[0].ami_type = "AL2027_x86_64_STANDARD".into();
    let plan = case.plan(json!({}));
    assert_eq!((plan.targets("general"), plan.is_blocked()), (vec!["1.35".to_owned()], false));
}

#[test]
fn a_hop_without_an_image_blocks() {
    let mut case = Case::at(33);
    case.images(AL2023, 34, &[]);
    assert_eq!(case.plan(json!({})).severity_of(Code::ImageUnavailable), Some(Severity::Blocker));
}

#[test]
fn young_and_denied_images_are_passed_over() {
    let mut case = Case::at(34);
    case.images(AL2023, 35, &[("1.35.3-20261130", 1), ("1.35.1-20260901", 90), ("1.35.2-20261101", 30)]);
    let mut images = case.available.images.values_mut().flatten();
    images.find(|it| it.release == Some("1.35.2-20261101".into())).unwrap().ami = Some("ami-0123abcd".into());
    let target = |overrides| case.plan(overrides).targets("general").concat();
    assert_eq!(target(json!({})), "1.35 (1.35.2-20261101)");
    assert_eq!(target(json!({"minImageAgeDays": 0})), "1.35 (1.35.3-20261130)");
    assert_eq!(target(json!({"denyImages": "ami-0123abcd"})), "1.35 (1.35.1-20260901)");
    assert_eq!(target(json!({"denyImages": ["1.35.2-20261101", "1.35.1-20260901"]})), "1.35 (1.35.3-20261130)");
}

#[test]
fn a_young_image_is_no_reason_to_roll_within_a_minor() {
    let mut case = Case::at(35);
    case.images(AL2023, 35, &[("1.35.3-20261130", 1)]);
    let plan = case.plan(json!({}));
    assert_eq!((plan.legs.len(), plan.severity_of(Code::ImagePassedOver)), (0, Some(Severity::Info)));
}

#[test]
fn a_denied_release_is_neither_carried_along_nor_left_to_chance() {
    assert!(rocket("", "1.49.0-bbbbbbbb").plan(json!({"denyImages": "1.50.0-aaaaaaaa"})).is_blocked());
    let mut case = Case::at(34);
    case.snapshot.groups[0].ami_type = "WINDOWS_CORE_2022_x86_64".into();
    let image = StockImage { release: None, ami: Some("ami-1".into()), published: at(-9_999_999) };
    case.available.images.insert(("WINDOWS_CORE_2022_x86_64".into(), Minor::v1(35)), vec![image]);
    assert!(case.plan(json!({"denyImages": "1.35-2026.11.01"})).is_blocked() && !case.plan(json!({})).is_blocked());
}

#[test]
fn a_pin_is_held_against_what_aws_publishes() {
    let pin = |release| json!({"nodegroups": {"general": {"releaseVersion": release}}});
    let doubt = |case: &Case, release| case.plan(pin(release)).severity_of(Code::ImageUnavailable);
    let mut case = Case::at(34);
    assert_eq!((doubt(&case, "1.35.1-20260610"), doubt(&case, "1.35.1-20260601")), (None, Some(Severity::Warning)));
    case.snapshot.groups[0].ami_type = "AL2_x86_64".into();
    assert_eq!(doubt(&case, "1.35.1-20260610"), Some(Severity::Blocker));
}

#[test]
fn fewest_rolls_warn_if_the_groups_could_not_be_levelled() {
    let mut case = Case::at(33);
    let doubt = |case: &Case| case.plan(json!({"nodeRolls": "fewest"})).severity_of(Code::ImageUnavailable);
    assert_eq!(doubt(&case), None);
    case.images(AL2023, 34, &[]);
    assert_eq!(doubt(&case), Some(Severity::Warning));
}
