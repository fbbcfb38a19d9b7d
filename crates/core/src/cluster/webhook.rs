//! Admission webhooks, and the objects that an upgrade needs them to let through.

use std::fmt;

use wildmatch::WildMatch;

/// What nodes, evictions, rescheduled pods and add-on updates write, by API group.
const NEEDED: [(&str, &str); 6] = [
    ("", "pods pods/eviction pods/binding pods/status nodes nodes/status configmaps serviceaccounts services"),
    ("apps", "replicasets deployments daemonsets"),
    ("certificates.k8s.io", "certificatesigningrequests"),
    ("coordination.k8s.io", "leases"),
    ("rbac.authorization.k8s.io", "clusterroles clusterrolebindings"),
    ("storage.k8s.io", "csinodes"),
];

/// As a webhook's rule names it, wildcards and subresource included.
#[derive(Clone, Debug)]
pub struct ApiResource {
    pub group: String,
    pub name: String,
}

impl ApiResource {
    pub(crate) fn is_needed(&self) -> bool {
        let (group, name) = (WildMatch::new(&self.group), WildMatch::new(self.name.trim_end_matches("/*")));
        NEEDED.iter().any(|(ours, names)| group.matches(ours) && names.split(' ').any(|it| name.matches(it)))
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
    /// `namespace/name`
    pub service: String,
    pub backend: Backend,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Backend {
    Ready,
    NoneReady,
    /// An ExternalName Service, which has no endpoints to look at.
    External,
}
