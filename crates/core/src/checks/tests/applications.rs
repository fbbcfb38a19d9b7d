//! What would keep applications from coming back on the new nodes.

use serde_json::json;

use super::Case;
use crate::{
    base::{
        Code, Severity,
        Severity::{Blocker, Warning},
    },
    cluster::{ApiResource, Backend, LabelRequirement, Pdb, PdbStatus, PodRisk, UnhealthyPods, Webhook, WorkloadPod},
    fixtures::pod,
    images::TemplateRef,
};

impl Case {
    fn severity_of(self, code: Code) -> Option<Severity> {
        self.findings().into_iter().find(|(it, _)| *it == code).map(|(_, severity)| severity)
    }
}

fn term(key: &str, value: &str, must_have: bool) -> LabelRequirement {
    LabelRequirement { key: key.into(), values: Some(vec![value.into()]), must_have }
}

fn webhook(group: &str, resource: &str, operation: &str, backend: Backend) -> Webhook {
    let (group, name, operations) = (group.into(), resource.into(), vec![operation.into()]);
    Webhook {
        configuration: "policy".into(),
        name: "check.example".into(),
        resources: vec![ApiResource { group, name, operations, is_namespaced_only: false }],
        namespace_selector: Vec::new(),
        object_selector: Vec::new(),
        has_conditions: false,
        service: "shop/hook".into(),
        backend,
        pods: Vec::new(),
    }
}

fn with_webhook(webhook: Webhook, pods: Vec<WorkloadPod>) -> Case {
    let namespaces = Some([("shop".into(), [("team".into(), "shop".into())].into())].into());
    Case { pods, namespaces, ..Case::with(|case| case.inspection.webhooks.push(webhook)) }
}

fn budget(app: &str, count: PdbStatus) -> Pdb {
    let (selector, unhealthy_pods) = (Some(vec![term("app", app, true)]), UnhealthyPods::EvictedIfBudgetIsMet);
    Pdb { namespace: "shop".into(), name: app.into(), selector, count, unhealthy_pods, marks: Vec::new() }
}

#[test]
fn a_dead_webhook_blocks_only_what_an_upgrade_writes() {
    for (group, resource, operation, backend, expected) in [
        ("", "pods", "CREATE", Backend::NoneReady, Some(Blocker)),
        ("*", "*", "*", Backend::NoneReady, Some(Blocker)),
        ("", "pods/eviction", "CREATE", Backend::NoneReady, Some(Blocker)),
        ("apps", "*/*", "UPDATE", Backend::NoneReady, Some(Blocker)),
        ("apps", "deployments", "DELETE", Backend::NoneReady, Some(Warning)),
        ("", "pods/*", "CONNECT", Backend::NoneReady, Some(Warning)),
        ("", "pods/exec", "*", Backend::NoneReady, Some(Warning)),
        ("cert-manager.io", "*/*", "*", Backend::NoneReady, Some(Warning)),
        ("", "pods", "CREATE", Backend::Ready, None),
        ("", "pods", "CREATE", Backend::External, None),
    ] {
        let case = with_webhook(webhook(group, resource, operation, backend), vec![pod("web", "node-0")]);
        assert_eq!(case.severity_of(Code::WebhookDown), expected, "{operation} {resource}");
    }
}

#[test]
fn a_dead_webhook_that_selects_nothing_blocks_nothing() {
    let judge = |resource, namespace_selector, object_selector, knows_namespaces: bool| {
        let hook =
            Webhook { namespace_selector, object_selector, ..webhook("", resource, "CREATE", Backend::NoneReady) };
        let mut case = with_webhook(hook, vec![pod("web", "node-0")]);
        case.namespaces.take_if(|_| !knows_namespaces);
        case.severity_of(Code::WebhookDown).unwrap()
    };
    let (ours, theirs) = (|| vec![term("team", "shop", true)], || vec![term("team", "other", true)]);
    for resource in ["pods", "configmaps"] {
        assert_eq!([ours(), theirs()].map(|it| judge(resource, it, vec![], true)), [Blocker, Warning], "{resource}");
    }
    assert_eq!(judge("nodes", theirs(), vec![], true), Blocker, "a node is in no namespace");
    assert_eq!(judge("pods", theirs(), vec![], false), Blocker);
    assert_eq!(judge("pods", vec![term("kubernetes.io/metadata.name", "shop", false)], vec![], false), Warning);
    assert_eq!(["web", "db"].map(|app| judge("pods", vec![], vec![term("app", app, true)], true)), [Blocker, Warning]);
}

#[test]
fn a_webhook_must_be_able_to_admit_its_own_successor() {
    let judge = |nodes: &[&str], spoil: fn(&mut Case)| {
        let pods: Vec<_> = (0..)
            .zip(nodes)
            .map(|(index, node)| WorkloadPod { name: format!("hook-{index}"), ..pod("hook", node) })
            .collect();
        let names = pods.iter().map(|pod| pod.name.clone()).collect();
        let mut case = with_webhook(Webhook { pods: names, ..webhook("", "pods", "CREATE", Backend::Ready) }, pods);
        spoil(&mut case);
        case.severity_of(Code::WebhookGuardsItself)
    };
    assert_eq!(judge(&["node-0"], |_| {}), Some(Blocker));
    assert_eq!(judge(&["node-0", "node-0"], |_| {}), Some(Blocker));
    assert_eq!(judge(&["node-0", "node-1"], |_| {}), Some(Warning));
    assert_eq!(judge(&["node-0", "node-0"], |it| it.budgets.push(budget("hook", PdbStatus::default()))), None);
    assert_eq!(judge(&["node-0"], |it| it.inspection.webhooks[0].has_conditions = true), Some(Warning));
    assert_eq!(
        judge(&["node-0"], |it| it.inspection.webhooks[0].namespace_selector.push(term("team", "shop", false))),
        None
    );
    assert_eq!(judge(&["node-0"], |it| it.request = json!({"nodegroups": {"general": {"skip": true}}})), None);
}

#[test]
fn a_selected_label_must_reach_the_new_nodes() {
    let judge = |key: &str, spoil: fn(&mut Case)| {
        let mut case =
            Case { pods: vec![WorkloadPod { needed_labels: vec![key.into()], ..pod("web", "node-0") }], ..Case::new() };
        for node in &mut case.snapshot.nodes {
            node.labels.insert(key.into(), "ssd".into());
        }
        spoil(&mut case);
        case.severity_of(Code::LabelLost)
    };
    fn with_user_data(case: &mut Case) {
        case.snapshot.groups[0].launch_template = Some(TemplateRef { id: "lt-1".into(), version: 1 });
    }
    fn on_one_node(case: &mut Case) {
        with_user_data(case);
        case.snapshot.nodes[1].labels.clear();
    }
    fn on_a_node_that_stays(case: &mut Case) {
        case.add_group("other");
        case.request = json!({"nodegroups": {"other": {"skip": true}}});
    }
    assert_eq!([judge("disk", |_| {}), judge("example.com/disk", |_| {})], [Some(Blocker), Some(Warning)]);
    assert_eq!([judge("disk", with_user_data), judge("disk", on_one_node)], [None, Some(Warning)]);
    assert_eq!(judge("kubernetes.io/hostname", on_one_node), Some(Blocker));
    assert_eq!(judge("disk", |it| it.snapshot.groups[0].labels = [("disk".into(), "ssd".into())].into()), None);
    assert_eq!(judge("disk", on_a_node_that_stays), None);
}

#[test]
fn a_controller_is_held_against_the_range_of_its_release() {
    for (image, target, expected) in [
        ("public.ecr.aws/karpenter/controller:1.9.0@sha256:ab", 35, None),
        ("public.ecr.aws/karpenter/controller:1.8.3", 35, Some("up to 1.34")),
        ("public.ecr.aws/karpenter/controller:1.13.4", 37, Some("up to 1.36")),
        ("public.ecr.aws/karpenter/controller:1.14.0", 37, None),
        ("mirror.example/jetstack/cert-manager-controller:v1.12.0", 35, Some("even its release 1.18")),
        ("docker.io/istio/pilot:1.28.1-distroless", 35, Some("up to 1.34")),
        ("ghcr.io/kedacore/keda:2.19.0", 35, Some("up to 1.34")),
        ("ghcr.io/kedacore/keda-metrics-apiserver:2.19.0", 35, None),
        ("reg.kyverno.io/kyverno/kyverno:v1.16.2", 35, Some("up to 1.34")),
        ("quay.io/argoproj/argocd:v3.4.1", 36, Some("up to 1.35")),
        ("registry.k8s.io/ingress-nginx/controller:v1.14.0", 35, Some("up to 1.34")),
        ("quay.io/cilium/cilium:v1.18.2", 35, Some("up to 1.33")),
        ("quay.io/cilium/cilium:latest", 35, None),
    ] {
        let pods = vec![WorkloadPod { images: vec![image.parse().unwrap()], ..pod("it", "node-0") }];
        let plan = Case { pods, target, ..Case::new() }.checked();
        let found =
            plan.findings.iter().find(|it| matches!(it.code, Code::ControllerUnsupported | Code::CheckUnreadable));
        assert_eq!(found.map(|it| it.severity), expected.map(|_| Warning), "{image}");
        assert!(found.zip(expected).is_none_or(|(it, text)| it.message.contains(text)), "{found:?}");
    }
}

#[test]
fn block_turns_a_warning_into_a_blocker() {
    let pods = vec![WorkloadPod { risks: [PodRisk::ToleratesCordon].into(), ..pod("web", "node-0") }];
    let asking = |request| Case { pods: pods.clone(), request, ..Case::new() };
    assert_eq!(asking(json!({"block": ["no-budget"]})).severity_of(Code::ToleratesDrain), Some(Warning));
    assert_eq!(asking(json!({"block": "tolerates-drain"})).severity_of(Code::ToleratesDrain), Some(Blocker));
}

#[test]
fn a_budget_over_bare_pods_is_told_as_it_is() {
    let judge = |count| {
        let pods = vec![WorkloadPod { controller: None, ..pod("web", "node-0") }; 2];
        let plan = Case { pods, budgets: vec![budget("web", count)], ..Case::new() }.checked();
        plan.findings.into_iter().find(|it| it.is_blocker()).map(|it| it.message)
    };
    assert!(judge(PdbStatus { healthy: 2, ..PdbStatus::default() }).unwrap().contains("covers bare pods"));
    let spare = |healthy| PdbStatus { expected: healthy, healthy, required: 1, disruptions_allowed: healthy - 1 };
    assert!(judge(spare(2)).unwrap().contains("no controller would bring back"));
    assert_eq!(judge(spare(3)), None);
}
