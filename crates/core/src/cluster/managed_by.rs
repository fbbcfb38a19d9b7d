//! Telling which deployment tool, if any, keeps a workload as its source says.

use serde::{Deserialize, Serialize};

use super::Tags;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "camelCase")]
pub enum ManagedBy {
    Helm,
    #[strum(to_string = "Argo CD")]
    ArgoCd,
    Flux,
}

impl ManagedBy {
    /// `managers` are those in the object's `managedFields`, which is all that tells of Argo CD's label tracking.
    pub fn of(labels: &Tags, annotations: &Tags, managers: &[String]) -> Option<Self> {
        let is_marked = |key: &str| labels.contains_key(key) || annotations.contains_key(key);
        let has_label = |key: &str, value: &str| labels.get(key).is_some_and(|it| it == value);
        // EKS renders its own aws-node from the chart, so that has Helm's label and belongs to no release.
        let has_helm_label = has_label("app.kubernetes.io/managed-by", "Helm")
            && !has_label("app.kubernetes.io/instance", "aws-vpc-cni");

        if is_marked("kustomize.toolkit.fluxcd.io/name") || is_marked("helm.toolkit.fluxcd.io/name") {
            Some(Self::Flux)
        } else if is_marked("argocd.argoproj.io/tracking-id")
            || is_marked("argocd.argoproj.io/instance")
            || managers.iter().any(|manager| manager.starts_with("argocd"))
        {
            Some(Self::ArgoCd)
        } else {
            (is_marked("meta.helm.sh/release-name") || has_helm_label).then_some(Self::Helm)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn tags(pairs: &[(&str, &str)]) -> Tags {
        pairs.iter().map(|&(key, value)| (key.into(), value.into())).collect()
    }

    #[test]
    fn the_tool_that_drives_helm_outranks_helm() {
        let release = tags(&[("meta.helm.sh/release-name", "dns")]);
        assert_eq!(ManagedBy::of(&tags(&[]), &release, &[]), Some(ManagedBy::Helm));
        assert_eq!(
            ManagedBy::of(&tags(&[("helm.toolkit.fluxcd.io/name", "dns")]), &release, &[]),
            Some(ManagedBy::Flux)
        );
        assert_eq!(ManagedBy::of(&tags(&[]), &release, &["argocd-controller".into()]), Some(ManagedBy::ArgoCd));
    }

    #[test]
    fn the_aws_node_that_eks_installs_is_nobodys() {
        let labels = tags(&[("app.kubernetes.io/managed-by", "Helm"), ("app.kubernetes.io/instance", "aws-vpc-cni")]);
        assert_eq!(ManagedBy::of(&labels, &tags(&[]), &["kubectl-client-side-apply".into()]), None);
        assert_eq!(ManagedBy::of(&labels, &tags(&[("meta.helm.sh/release-name", "cni")]), &[]), Some(ManagedBy::Helm));
    }
}
