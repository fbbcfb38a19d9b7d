//! Admission webhooks, and the objects that an upgrade needs them to let through.

use std::{collections::BTreeMap, fmt};

use wildmatch::WildMatch;

use super::{LabelRequirement, Tags, WorkloadPod, selects};

/// What evictions and rescheduled pods write.
const OF_PODS: [(&str, &str); 1] = [("", "pods pods/eviction pods/binding pods/status")];
/// What else nodes and add-on updates write in namespaces, by API group.
const NAMESPACED: [(&str, &str); 3] = [
    ("", "configmaps serviceaccounts services"),
    ("apps", "replicasets deployments daemonsets"),
    ("coordination.k8s.io", "leases"),
];
/// And outside them, where a namespace selector has no say.
const CLUSTER_WIDE: [(&str, &str); 4] = [
    ("", "nodes nodes/status"),
    ("certificates.k8s.io", "certificatesigningrequests"),
    ("rbac.authorization.k8s.io", "clusterroles clusterrolebindings"),
    ("storage.k8s.io", "csinodes"),
];
/// Every namespace has this label, with its name.
const NAME_LABEL: &str = "kubernetes.io/metadata.name";

/// Each one's labels, by its name.
pub type Namespaces = BTreeMap<String, Tags>;

/// As a webhook's rule names it, wildcards and subresource included.
#[derive(Clone, Debug)]
pub struct ApiResource {
    pub group: String,
    pub name: String,
    /// Such as `CREATE`, or `*`.
    pub operations: Vec<String>,
    /// Whether the rule's `scope` leaves out what belongs to the whole cluster.
    pub is_namespaced_only: bool,
}

impl ApiResource {
    fn is_among(&self, table: &[(&str, &str)]) -> bool {
        let (group, name) = (WildMatch::new(&self.group), WildMatch::new(self.name.trim_end_matches("/*")));
        table.iter().any(|(ours, names)| group.matches(ours) && names.split(' ').any(|it| name.matches(it)))
    }

    fn has_any(&self, operations: &[&str]) -> bool {
        self.operations.iter().any(|it| it == "*" || operations.contains(&it.as_str()))
    }

    pub(crate) fn is_pod_creation(&self) -> bool {
        self.is_among(&[("", "pods")]) && self.has_any(&["CREATE"])
    }

    /// A kubelet deletes each evicted pod once it has stopped.
    pub(crate) fn is_needed_for_pods(&self) -> bool {
        self.is_among(&OF_PODS) && self.has_any(&["CREATE", "UPDATE", "DELETE"])
    }

    pub(crate) fn is_needed_in_namespaces(&self) -> bool {
        self.is_among(&NAMESPACED) && self.has_any(&["CREATE", "UPDATE"])
    }

    pub(crate) fn is_needed_cluster_wide(&self) -> bool {
        !self.is_namespaced_only && self.is_among(&CLUSTER_WIDE) && self.has_any(&["CREATE", "UPDATE"])
    }
}

impl fmt::Display for ApiResource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.group.is_empty() { f.write_str(&self.name) } else { write!(f, "{} in {}", self.name, self.group) }
    }
}

#[derive(Clone, Debug)]
pub struct Webhook {
    /// The name of its Validating- or MutatingWebhookConfiguration.
    pub configuration: String,
    pub name: String,
    pub resources: Vec<ApiResource>,
    pub namespace_selector: Vec<LabelRequirement>,
    pub object_selector: Vec<LabelRequirement>,
    /// Whether it has `matchConditions`, which are not evaluated here.
    pub has_conditions: bool,
    /// `namespace/name`
    pub service: String,
    pub backend: Backend,
    /// The names of the ready pods behind its Service.
    pub pods: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Backend {
    Ready,
    NoneReady,
    /// An ExternalName Service, which has no endpoints to look at.
    External,
}

impl Webhook {
    /// Whether a namespace's name is not enough to tell if it applies there.
    pub fn needs_namespace_labels(&self) -> bool {
        self.namespace_selector.iter().any(|term| term.key != NAME_LABEL)
    }

    /// If the namespace's labels are not known, whether it may.
    pub(crate) fn applies_in(&self, namespace: &str, known: Option<&Namespaces>) -> bool {
        self.namespace_selector.iter().all(|term| match known.and_then(|all| all.get(namespace)) {
            _ if term.key == NAME_LABEL => term.is_met_by(Some(namespace)),
            Some(labels) => term.is_met_by(labels.get(&term.key).map(String::as_str)),
            None => true,
        })
    }

    pub(crate) fn applies_to(&self, pod: &WorkloadPod, known: Option<&Namespaces>) -> bool {
        selects(&self.object_selector, &pod.labels) && self.applies_in(&pod.namespace, known)
    }

    pub fn is_served_by(&self, pod: &WorkloadPod) -> bool {
        self.pods.contains(&pod.name)
            && self.service.split_once('/').is_some_and(|(namespace, _)| namespace == pod.namespace)
    }
}
