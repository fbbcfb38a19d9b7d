use serde_json::json;

use super::Case;
use crate::{
    base::{Code, Minor},
    change::Change,
    cluster::{CustomImages, NamedImage},
    fixtures::at,
    images::Ami,
    state::Plan,
};

fn ubuntu(id: &str, minor: u16, age_days: i64) -> Ami {
    Ami {
        id: id.into(),
        name: format!("ubuntu-eks/k8s_1.{minor}/images/hvm-ssd-gp3/ubuntu-noble-24.04-amd64-server-2026{age_days}"),
        owner: "099720109477".into(),
        architecture: "x86_64".into(),
        is_available: true,
        root_device: None,
        created: at(-age_days * 86_400),
    }
}

fn on_ubuntu(related: Vec<Ami>, named: Option<NamedImage>) -> Case {
    let mut case = Case::at(34);
    (case.snapshot.groups[0].ami_type, case.snapshot.groups[0].release) = ("CUSTOM".into(), Some("ami-old".into()));
    let named = named.map(|named| (Minor::v1(35), named)).into_iter().collect();
    case.available.custom.insert(
        "general".into(),
        CustomImages { current: Some(ubuntu("ami-old", 34, 200)), related, named, ..CustomImages::default() },
    );
    case
}

fn candidates(plan: &Plan) -> Vec<&str> {
    let groups = plan.changes().filter_map(|change| if let Change::Nodegroup(it) = change { Some(it) } else { None });
    groups.flat_map(|group| &group.candidates).map(|candidate| candidate.image.as_str()).collect()
}

#[test]
fn only_the_same_publishers_available_images_of_the_same_line_are_candidates() {
    let related = vec![
        ubuntu("ami-older", 35, 60),
        ubuntu("ami-best", 35, 10),
        ubuntu("ami-young", 35, 1),
        ubuntu("ami-same-minor", 34, 5),
        Ami { owner: "666666666666".into(), ..ubuntu("ami-impostor", 35, 5) },
        Ami { is_available: false, ..ubuntu("ami-pending", 35, 5) },
        Ami { architecture: "arm64".into(), ..ubuntu("ami-arm", 35, 5) },
    ];
    let case = on_ubuntu(related, None);
    assert_eq!(candidates(&case.plan(json!({}))), ["ami-best", "ami-older"]);
    assert_eq!(candidates(&case.plan(json!({"denyImages": ["ami-best", "ami-older"]}))), ["ami-young"]);
    assert_eq!(candidates(&case.plan(json!({"targetVersion": "current"}))), ["ami-same-minor"]);
    assert!(case.plan(json!({"targetVersion": "1.36"})).is_blocked());
}

#[test]
fn an_image_that_its_publisher_has_withdrawn_is_not_tried() {
    let recommended = NamedImage { id: Some("ami-older".into()), ..NamedImage::default() };
    let case = on_ubuntu(vec![ubuntu("ami-older", 35, 60), ubuntu("ami-withdrawn", 35, 10)], Some(recommended));
    assert_eq!(candidates(&case.plan(json!({}))), ["ami-older"]);
}

#[test]
fn a_failed_image_is_remembered_for_thirty_days_unless_it_is_named() {
    let bad = ubuntu("ami-bad", 35, 40);
    let named = NamedImage { id: Some(bad.id.clone()), ami: Some(bad.clone()), parameter: None };
    let failed = |days_ago: i64| {
        let mut case = on_ubuntu(vec![bad.clone()], Some(named.clone()));
        case.journal.mark_image_failed(Some(&bad.id), None, at(-days_ago * 86_400));
        case
    };
    assert!(failed(29).plan(json!({})).is_blocked());
    assert_eq!(candidates(&failed(30).plan(json!({}))), ["ami-bad"]);
    assert_eq!(candidates(&failed(1).plan(json!({"nodegroups": {"general": {"image": "ami-bad"}}}))), ["ami-bad"]);
}

#[test]
fn a_named_image_must_be_confirmed_by_ec2() {
    let good = ubuntu("ami-1", 35, 9);
    for (ami, reason) in [
        (None, "EC2 has no image"),
        (Some(Ami { is_available: false, ..good.clone() }), "not available"),
        (Some(Ami { owner: "666666666666".into(), ..good.clone() }), "belongs to 666666666666"),
        (Some(Ami { architecture: "arm64".into(), ..good }), "is for arm64"),
        (Some(ubuntu("ami-1", 36, 9)), "is for Kubernetes 1.36"),
    ] {
        let case = on_ubuntu(Vec::new(), Some(NamedImage { id: Some("ami-1".into()), ami, parameter: None }));
        let plan = case.plan(json!({"nodegroups": {"general": {"image": "ami-1"}}}));
        assert!(plan.is_blocked() && plan.findings[0].message.contains(reason), "{:?}", plan.findings);
    }
    assert_eq!(Case::at(34).refusal(json!({"nodegroups": {"general": {"image": "ami-1"}}})), Code::InvalidRequest);
}
