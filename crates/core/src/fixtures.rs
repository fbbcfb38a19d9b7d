//! A small healthy cluster for tests to spoil.

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::{
    base::{Location, Minor, SubnetId},
    cluster::{
        Addon, Baseline, CapacityType, Cluster, ClusterVersion, Controller, Machine, Node, NodeState, Nodegroup, Phase,
        Pod, PodState, ScalingGroup, Snapshot, Status, Support, SystemWorkload, TemplateSpecification, UpdateConfig,
        VersionSelector, Workload, WorkloadPod,
    },
    images::{Image, TemplateVersion},
    request,
    request::Request,
    state::{Plan, Run, Stage},
};

pub(crate) const AL2023: &str = "AL2023_x86_64_STANDARD";

pub(crate) fn at(second: i64) -> Timestamp {
    Timestamp::from_second(1_800_000_000 + second).unwrap()
}

pub(crate) fn home() -> Location {
    Location { partition: "aws".into(), region: "us-west-2".into(), account: "111122223333".into() }
}

pub(crate) fn request_json(overrides: Value) -> Value {
    let mut request = json!({"cluster": "shop", "targetVersion": "1.35"});
    request.as_object_mut().unwrap().extend(overrides.as_object().unwrap().clone());
    request
}

pub(crate) fn request(overrides: Value) -> Request {
    request::parse(&request_json(overrides), &home()).unwrap()
}

pub(crate) fn offered() -> Vec<ClusterVersion> {
    (30..=37)
        .map(|minor| ClusterVersion {
            version: Minor::v1(minor),
            is_default: minor == 36,
            standard_support_ends: None,
            extended_support_ends: None,
        })
        .collect()
}

pub(crate) fn run(stage: Stage) -> Run {
    let root = json!({"execution": "run", "stateMachine": "machine", "startedAt": at(0)});
    serde_json::from_value(json!({"status": "plan", "root": root, "stage": stage})).unwrap()
}

pub(crate) fn empty_plan() -> Plan {
    Plan {
        from: Minor::v1(34),
        target: Minor::v1(35),
        direction: Default::default(),
        is_nodes_only: false,
        overrides_insights: false,
        legs: Vec::new(),
        findings: Vec::new(),
        waived: Vec::new(),
        held_pools: [].into(),
        pools: None,
        baseline: Baseline::default(),
        owners: Vec::new(),
        stack_reads: [].into(),
        max_concurrent_groups: 3,
        first_group_alone: true,
        groups_sharing_pdbs: [].into(),
        controls: Default::default(),
        dates: None,
    }
}

pub(crate) fn addon(name: &str, version: &str) -> Addon {
    Addon {
        name: name.into(),
        arn: format!("arn:addon/{name}"),
        version: version.into(),
        status: Status::Active,
        issues: Vec::new(),
        service_account_role_arn: None,
        configuration: None,
        has_pod_identities: false,
        tags: [].into(),
    }
}

pub(crate) fn subnets() -> Vec<SubnetId> {
    ["subnet-a", "subnet-b", "subnet-c"].map(Into::into).to_vec()
}

pub(crate) fn group(name: &str, ami_type: &str, minor: u16, desired_size: usize) -> Nodegroup {
    Nodegroup {
        name: name.into(),
        arn: format!("arn:nodegroup/{name}"),
        ami_type: ami_type.into(),
        version: Minor::v1(minor),
        release: Some(format!("1.{minor}.1-20260610").into()),
        status: Status::Active,
        issues: Vec::new(),
        desired_size,
        min_size: 0,
        max_size: 1_000,
        update_config: UpdateConfig::of_width(1),
        instance_types: Vec::new(),
        node_role: None,
        taints: Vec::new(),
        capacity_type: CapacityType::OnDemand,
        subnets: subnets(),
        launch_template: None,
        auto_scaling_group: None,
        self_managed: None,
        labels: [].into(),
        tags: [].into(),
    }
}

/// A self-managed group that launches version 1 of its template.
pub(crate) fn scaling_group() -> ScalingGroup {
    ScalingGroup {
        name: "workers".into(),
        arn: String::new(),
        desired: 2,
        min: 0,
        max: 2,
        template: Some(TemplateSpecification { id: "lt-1".into(), version: VersionSelector::Number(1) }),
        suspended: [].into(),
        members: Vec::new(),
        capacity_type: CapacityType::OnDemand,
        subnets: Vec::new(),
        zones: Vec::new(),
        unsupported: [].into(),
        tags: [].into(),
    }
}

pub(crate) fn template_version(image: &str) -> TemplateVersion {
    TemplateVersion {
        number: 1,
        image: Some(image.into()),
        is_default: true,
        members: [].into(),
        settings: String::new(),
        snapshots: [].into(),
        boot_options: [].into(),
    }
}

pub(crate) fn kube_proxy_image(tag: &str) -> Image {
    format!("602401143452.dkr.ecr.us-west-2.amazonaws.com/eks/kube-proxy:{tag}").parse().unwrap()
}

/// kube-proxy on `tag`, with one pod for each of `pods` on nodes `node-0`, `node-1` and so on.
pub(crate) fn kube_proxy(tag: &str, pods: &[(&str, PodState)]) -> Workload {
    let pod = |(index, (tag, state)): (usize, &(&str, PodState))| Pod {
        name: format!("kube-proxy-{index}"),
        node: Some(format!("node-{index}").into()),
        image: Some(kube_proxy_image(tag)),
        state: state.clone(),
    };
    Workload {
        id: SystemWorkload::KubeProxy,
        container: "kube-proxy".into(),
        image: kube_proxy_image(tag),
        init: None,
        policy_agent: None,
        managed_by: None,
        is_edited: false,
        controller: Controller::InStep,
        desired: pods.len(),
        max_unavailable: 1,
        pods: pods.iter().enumerate().map(pod).collect(),
    }
}

pub(crate) fn pod(app: &str, node: &str) -> WorkloadPod {
    WorkloadPod {
        namespace: "shop".into(),
        name: format!("{app}-5d4f-x"),
        node: node.into(),
        labels: [("app".into(), app.into()), ("pod-template-hash".into(), "5d4f".into())].into(),
        controller: Some(("ReplicaSet".into(), format!("{app}-5d4f"))),
        phase: Phase::Ready,
        address: None,
        images: Vec::new(),
        risks: [].into(),
        needed_labels: Vec::new(),
        placement: Default::default(),
        startup: None,
    }
}

/// One group of two nodes and a self-managed kube-proxy, all at `minor`.
pub(crate) fn snapshot(minor: u16) -> Snapshot {
    let version = Minor::v1(minor);
    let node = |index| Node {
        name: format!("node-{index}").into(),
        group: Some("general".into()),
        ami: None,
        instance: None,
        pool: None,
        marks: [].into(),
        labels: [].into(),
        is_cordoned: false,
        kubelet: version,
        state: NodeState::Ready,
        created: at(-86_400),
        silent_since: None,
        state_since: None,
        machine: Machine {
            instance_type: Some("m7i.xlarge".into()),
            vcpus: Some(4),
            os_image: "Amazon Linux 2023.9.20261027".into(),
            runtime: "containerd://2.1.4".into(),
        },
    };
    let tag = format!("v1.{minor}.1-eksbuild.1");
    Snapshot {
        cluster: Cluster {
            version,
            status: Status::Active,
            issues: Vec::new(),
            endpoint: None,
            support: Support::Extended,
            subnets: subnets(),
            tags: [].into(),
        },
        addons: Vec::new(),
        pools: Default::default(),
        groups: vec![group("general", AL2023, minor, 2)],
        nodes: (0..2).map(node).collect(),
        workloads: vec![kube_proxy(&tag, &[(&tag, PodState::Ready), (&tag, PodState::Ready)])],
    }
}

/// One of `seeds` after a few cuts, each of which puts one of `tokens`, any character or nothing in its place.
pub(crate) fn mutations(
    seeds: &'static [&str],
    tokens: &'static [&str],
) -> impl proptest::strategy::Strategy<Value = String> {
    use proptest::{
        prelude::{Strategy as _, any, prop, prop_oneof},
        sample,
    };
    let filling = prop_oneof![4 => sample::select(tokens).prop_map(str::to_owned), 1 => ".?"];
    let cuts = prop::collection::vec((any::<sample::Index>(), 0..4_usize, filling), 0..4);
    (sample::select(seeds), cuts).prop_map(|(seed, cuts)| {
        let mut text: Vec<_> = seed.chars().collect();
        for (place, length, filling) in cuts {
            let at = place.index(text.len() + 1);
            text.splice(at..text.len().min(at + length), filling.chars());
        }
        text.into_iter().collect()
    })
}
