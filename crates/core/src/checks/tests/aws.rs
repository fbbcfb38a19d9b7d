use serde_json::json;

use super::Case;
use crate::{
    base::{
        Class, Code, Minor, Permission,
        Severity::{Blocker, Info, Warning},
    },
    checks::{
        Caller, Deprecation, Freshness, IamDecision, Insight, InsightStatus, Refresh, RefreshStatus, await_refresh,
    },
    cluster::{CapacityType, Quota, QuotaCode, UpdateStrategy, WorkloadPod},
    fixtures,
    fixtures::{AL2023, at},
    images::{BootOption, TemplateRef, TemplateVersion},
};

fn insight(name: &str, minor: u16, status: InsightStatus) -> Insight {
    let (id, name, version) = ("a1".into(), name.into(), Some(Minor::v1(minor)));
    Insight { id, name, version, status, reason: None, recommendation: None, deprecations: Vec::new() }
}

#[test]
fn an_insight_blocks_if_it_would_break_a_hop_of_this_run() {
    use InsightStatus as Is;
    const APIS: &str = "Deprecated APIs removed in Kubernetes";
    for (name, minor, status, expected) in [
        (APIS, 35, Is::Error, Some(Blocker)),
        (APIS, 36, Is::Warning, Some(Blocker)),
        (APIS, 35, Is::Unknown, Some(Blocker)),
        (APIS, 37, Is::Warning, Some(Warning)),
        (APIS, 34, Is::Error, None),
        ("Cluster health issues", 35, Is::Error, Some(Blocker)),
        ("Kubelet version skew", 35, Is::Warning, Some(Warning)),
        ("Kubelet version skew", 35, Is::Error, Some(Blocker)),
        ("Kubelet version skew", 36, Is::Error, Some(Warning)),
        ("kube-proxy version skew", 35, Is::Unknown, Some(Warning)),
    ] {
        let case =
            Case { target: 36, ..Case::with(|case| case.inspection.insights.push(insight(name, minor, status))) };
        assert_eq!(case.findings().first().map(|it| it.1), expected, "{name} {minor} {status}");
    }
}

#[test]
fn a_roll_cures_no_skew_of_nodes_that_it_does_not_replace() {
    let mut case = Case { target: 36, ..Case::new() };
    case.inspection.insights.push(insight("Kubelet version skew", 36, InsightStatus::Error));
    (case.snapshot.nodes[0].group, case.snapshot.nodes[0].kubelet) = (None, Minor::v1(33));
    assert!(case.findings().contains(&(Code::UpgradeInsight, Blocker)));
}

#[test]
fn a_deprecated_call_is_told_with_its_latest_caller_first() {
    let caller = |name: &str, days: i64| Caller { user_agent: name.into(), last_seen: Some(at(-days * 86_400)) };
    let callers = vec![caller("kubectl", 29), caller("old-operator", 20)];
    let deprecations =
        vec![Deprecation { usage: "/apis/x/v1beta1".into(), replacement: None, removed_in: None, callers }];
    let case = Case::with(|case| {
        case.inspection.insights.push(Insight { deprecations, ..insight("APIs", 35, InsightStatus::Error) })
    });
    assert!(case.message().contains("last called by old-operator at 2026-12-26T08:00:00Z (20 days ago), kubectl at"));
}

#[test]
fn only_a_refresh_of_this_moment_counts() {
    let ended = |status, second| Refresh { status, message: None, ended: Some(at(second)) };
    let judge = |refusal: Option<&str>, latest: Refresh, now| match await_refresh(
        at(0),
        refusal.map(|it| Class::Refused.error(it)),
        Some(&latest),
        at(now),
    ) {
        Freshness::Fresh => "fresh",
        Freshness::After(_) => "wait",
        Freshness::Unobtainable(_) => "no",
    };
    let running = Refresh { status: RefreshStatus::InProgress, message: None, ended: None };
    assert_eq!(judge(None, ended(RefreshStatus::Completed, 60), 60), "fresh");
    assert_eq!(judge(None, ended(RefreshStatus::Completed, -3_600), 0), "wait");
    assert_eq!(judge(Some("denied"), ended(RefreshStatus::Completed, -3_600), 0), "no");
    assert_eq!(judge(Some("already running"), running.clone(), 0), "wait");
    assert_eq!(judge(None, running, 1_200), "no");
    assert_eq!(judge(None, ended(RefreshStatus::Failed, 60), 60), "no");
}

fn with_free(free: [usize; 3]) -> Case {
    Case::with(|case| {
        for (subnet, free) in case.inspection.subnets.iter_mut().flatten().zip(free) {
            subnet.free = free;
        }
    })
}

#[test]
fn the_control_plane_needs_five_addresses_in_two_zones() {
    let full = |free, target| {
        let mut case = Case { target, ..with_free(free) };
        case.snapshot.groups[0].update_config.strategy = Some(UpdateStrategy::TerminateFirst);
        case.findings()
    };
    assert_eq!(full([5, 5, 5], 35), []);
    assert_eq!(full([5, 5, 4], 35), [(Code::SubnetFull, Warning)]);
    assert_eq!(full([900, 4, 4], 35), [(Code::SubnetFull, Blocker); 2]);
    assert_eq!(full([0, 0, 0], 34), []);
}

#[test]
fn a_roll_needs_addresses_for_its_extra_nodes_and_for_the_pods_that_move() {
    let with_pods = |pods, address: &str| {
        let pod = WorkloadPod { address: address.parse().ok(), ..fixtures::pod("web", "node-0") };
        let findings = Case { pods: vec![pod; pods], ..with_free([10; 3]) }.findings();
        findings.contains(&(Code::SurgeExceedsAddresses, Blocker))
    };
    // Six nodes and half of the pods, over three zones.
    assert_eq!(
        [with_pods(48, "10.0.3.4"), with_pods(49, "10.0.3.4"), with_pods(49, "100.64.0.1")],
        [false, true, false]
    );
}

#[test]
fn fewer_groups_roll_at_once_where_that_fits_the_quota() {
    let code = QuotaCode::of(&"m7i.xlarge".into(), CapacityType::OnDemand).unwrap();
    let with_room = |room: usize| {
        let mut case = Case::with(|case| ["b", "c", "d"].into_iter().for_each(|name| case.add_group(name)));
        case.inspection.quotas.insert(code, Quota { limit: 500 + room, used: 500 });
        let plan = case.checked();
        (plan.max_concurrent_groups, plan.findings.first().map(|it| (it.code, it.severity)))
    };
    // Each group launches six nodes of four vCPUs.
    assert_eq!(with_room(72), (3, None));
    assert_eq!(with_room(71), (2, Some((Code::ConcurrencyLowered, Info))));
    assert_eq!(with_room(24), (1, Some((Code::ConcurrencyLowered, Info))));
    assert_eq!(with_room(23), (1, Some((Code::SurgeExceedsQuota, Blocker))));
}

fn with_template(options: &[BootOption], newest: u64) -> Case {
    let version = |number| TemplateVersion {
        snapshots: [].into(),
        number,
        is_default: false,
        image: None,
        members: [].into(),
        settings: String::new(),
        boot_options: options.iter().copied().collect(),
    };
    Case::with(|case| {
        case.snapshot.groups[0].launch_template = Some(TemplateRef { id: "lt-1".into(), version: 2 });
        case.inspection.templates.insert("general".into(), (1..=newest).map(version).collect());
    })
}

#[test]
fn a_launch_template_version_that_was_never_rolled_out_is_told_of() {
    assert_eq!(
        (with_template(&[], 2).findings(), with_template(&[], 3).findings()),
        (vec![], vec![(Code::LaunchTemplatePending, Warning)])
    );
}

#[test]
fn user_data_that_the_new_kubelet_refuses_blocks() {
    for option in [BootOption::CgroupV1, BootOption::PodInfraImage] {
        assert_eq!(with_template(&[option], 2).findings(), [(Code::NodeBreaker, Blocker)]);
    }
    assert_eq!(with_template(&[BootOption::CgroupV1, BootOption::TolerateCgroupV1], 2).findings(), []);
}

#[test]
fn an_old_runtime_or_system_matters_only_where_the_next_image_may_have_it_too() {
    let named = json!({"nodegroups": {"general": {"imageParameter": "/images/{version}"}}});
    for (ami_type, request, target, runtime, system, expected) in [
        ("CUSTOM", &named, 36, "containerd://1.7.27", "Ubuntu 24.04", Some(Blocker)),
        ("CUSTOM", &named, 35, "containerd://1.7.27", "Ubuntu 24.04", None),
        ("CUSTOM", &named, 35, "containerd://2.1.4", "Amazon Linux 2", Some(Blocker)),
        ("CUSTOM", &named, 35, "containerd://2.1.4", "Amazon Linux 2023.9", None),
        ("CUSTOM", &json!({}), 36, "containerd://1.7.27", "Ubuntu 24.04", Some(Warning)),
        (AL2023, &json!({}), 36, "containerd://1.7.27", "Amazon Linux 2023.9", None),
    ] {
        let mut case = Case { target, request: request.clone(), ..Case::new() };
        case.snapshot.groups[0].ami_type = ami_type.into();
        (case.snapshot.nodes[0].machine.runtime, case.snapshot.nodes[0].machine.os_image) =
            (runtime.into(), system.into());
        assert_eq!(
            case.findings(),
            Vec::from_iter(expected.map(|it| (Code::NodeBreaker, it))),
            "{ami_type} {runtime} {system}"
        );
    }
}

#[test]
fn an_empty_group_is_untested() {
    assert_eq!(
        Case::with(|case| case.snapshot.groups.push(fixtures::group("spare", AL2023, 34, 0))).findings(),
        [(Code::Untested, Info)]
    );
}

#[test]
fn the_end_of_the_targets_standard_support_is_told_90_days_ahead() {
    let ending_in =
        |days: i64| Case::with(|case| case.versions[5].standard_support_ends = Some(at(days * 86_400))).findings();
    assert_eq!(
        [-1, 89, 90].map(ending_in),
        [vec![(Code::SupportEnding, Warning)], vec![(Code::SupportEnding, Warning)], vec![]]
    );
}

#[test]
fn only_a_certain_denial_blocks() {
    let permission = Permission { action: "eks:UpdateAddon", resource: "arn".into() };
    for (decision, expected) in
        [(IamDecision::Allowed, None), (IamDecision::Doubtful, Some(Warning)), (IamDecision::Denied, Some(Blocker))]
    {
        let case = Case::with(|case| case.inspection.permissions.push((permission.clone(), decision)));
        assert_eq!(case.findings(), Vec::from_iter(expected.map(|it| (Code::PermissionMissing, it))));
    }
}
