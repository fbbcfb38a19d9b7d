//! Label selectors, and where a node's labels come from.

use super::Tags;

/// A label that an object must have, or must lack: with one of `values` or, for `None`, with any.
#[derive(Clone, Debug)]
pub struct LabelRequirement {
    pub key: String,
    pub values: Option<Vec<String>>,
    pub must_have: bool,
}

impl LabelRequirement {
    /// `value` is the object's for this key.
    pub(crate) fn is_met_by(&self, value: Option<&str>) -> bool {
        let is_listed = |value: &str| self.values.as_ref().is_none_or(|values| values.iter().any(|it| it == value));
        value.is_some_and(is_listed) == self.must_have
    }
}

pub(crate) fn selects(selector: &[LabelRequirement], labels: &Tags) -> bool {
    selector.iter().all(|term| term.is_met_by(labels.get(&term.key).map(String::as_str)))
}

/// Labels that name one machine or one image, and so differ on every node that replaces it.
const OF_ONE_NODE: [&str; 2] = ["kubernetes.io/hostname", "eks.amazonaws.com/nodegroup-image"];
/// What a kubelet may set in Kubernetes' own domains, beside those of `kubelet.kubernetes.io` and `node.kubernetes.io`.
const KUBELETS_OWN: [&str; 10] = [
    "beta.kubernetes.io/arch",
    "beta.kubernetes.io/instance-type",
    "beta.kubernetes.io/os",
    "failure-domain.beta.kubernetes.io/region",
    "failure-domain.beta.kubernetes.io/zone",
    "kubernetes.io/arch",
    "kubernetes.io/hostname",
    "kubernetes.io/os",
    "topology.kubernetes.io/region",
    "topology.kubernetes.io/zone",
];
/// The domains of AWS and of well-known controllers, which label each new node by themselves.
const SET_BY_CONTROLLERS: [&str; 8] =
    ["amazonaws.com", "aws.com", "eksctl.io", "k8s.aws", "k8s.io", "karpenter.sh", "kubernetes.io", "nvidia.com"];

fn is_within(key: &str, domain: &str) -> bool {
    let rest = key.split_once('/').and_then(|(prefix, _)| prefix.strip_suffix(domain));
    rest.is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
}

/// Whether a kubelet exits when it is started with this label.
pub fn is_refused_by_kubelets(key: &str) -> bool {
    let is_allowed =
        KUBELETS_OWN.contains(&key) || is_within(key, "kubelet.kubernetes.io") || is_within(key, "node.kubernetes.io");
    (is_within(key, "kubernetes.io") || is_within(key, "k8s.io")) && !is_allowed
}

pub(crate) fn is_of_one_node(key: &str) -> bool {
    OF_ONE_NODE.contains(&key)
}

/// Whether a node's successor may lack this label, or have another value for it.
pub fn may_be_lost(key: &str) -> bool {
    is_of_one_node(key)
        || is_within(key, "node-role.kubernetes.io")
        || !SET_BY_CONTROLLERS.iter().any(|domain| is_within(key, domain))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn kubelets_refuse_most_of_kubernetes_own_domains() {
        for key in ["node-role.kubernetes.io/worker", "kubernetes.io/role", "k8s.io/cluster-autoscaler"] {
            assert!(is_refused_by_kubelets(key), "{key}");
        }
        for key in
            ["role", "node.kubernetes.io/lifecycle", "a.kubelet.kubernetes.io/b", "kubernetes.io/os", "myk8s.io/a"]
        {
            assert!(!is_refused_by_kubelets(key), "{key}");
        }
    }
}
