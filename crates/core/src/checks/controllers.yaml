# The Kubernetes versions that well-known controllers support, by their publishers' word.
#
# A release's range holds from its `since` to the next one's. `newest` is the last release line that the source
# listed, and nothing is said of a later one. An image is known by the end of its repository's name.
#
# The ranges of Istio, KEDA and Kyverno are from endoflife.date, under the MIT licence:
# Copyright 2020 endoflife.date contributors.
asOf: August 2026
controllers:
  - name: Karpenter
    images: [karpenter/controller]
    source: aws/karpenter-provider-aws, hack/docs/compatibilitymatrix_gen/compatibility.yaml
    licence: Apache-2.0
    newest: "1.13"
    releases:
      - {since: "0.37", to: "1.30"}
      - {since: "1.0.5", to: "1.31"}
      - {since: "1.2", to: "1.32"}
      - {since: "1.5", to: "1.33"}
      - {since: "1.6", to: "1.34"}
      - {since: "1.9", to: "1.35"}
      - {since: "1.13", to: "1.36"}
    failures:
      - version: "1.1.1"
        kubernetes: "1.32"
        what: does not start, so that no node can be launched
        source: aws/karpenter-provider-aws#7629
  - name: Cluster Autoscaler
    images: [cluster-autoscaler]
    source: Amazon EKS User Guide, update-cluster.html
    licence: CC-BY-SA-4.0
    madeForItsOwnMinor: true
  - name: cert-manager
    images: [cert-manager-controller]
    source: cert-manager/website, content/docs/releases/README.md
    licence: Apache-2.0
    newest: "1.21"
    releases:
      - {since: "1.18", from: "1.29", to: "1.33"}
      - {since: "1.19", from: "1.31", to: "1.35"}
      - {since: "1.20", from: "1.32", to: "1.35"}
      - {since: "1.21", from: "1.33", to: "1.36"}
  - name: Istio
    images: [istio/pilot, istio-release/pilot]
    source: endoflife.date/istio
    licence: MIT
    newest: "1.30"
    releases:
      - {since: "1.27", from: "1.29", to: "1.33"}
      - {since: "1.28", from: "1.30", to: "1.34"}
      - {since: "1.29", from: "1.31", to: "1.35"}
      - {since: "1.30", from: "1.32", to: "1.36"}
  - name: KEDA
    images: [kedacore/keda]
    source: endoflife.date/keda
    licence: MIT
    newest: "2.20"
    releases:
      - {since: "2.17", from: "1.30", to: "1.32"}
      - {since: "2.18", from: "1.31", to: "1.33"}
      - {since: "2.19", from: "1.32", to: "1.34"}
      - {since: "2.20", from: "1.33", to: "1.35"}
  - name: Kyverno
    images: [kyverno/kyverno]
    source: endoflife.date/kyverno
    licence: MIT
    newest: "1.18"
    releases:
      - {since: "1.15", from: "1.30", to: "1.33"}
      - {since: "1.16", from: "1.31", to: "1.34"}
      - {since: "1.17", from: "1.32", to: "1.35"}
      - {since: "1.18", from: "1.33", to: "1.35"}
  - name: Argo CD
    images: [argoproj/argocd]
    source: argoproj/argo-cd, docs/operator-manual/tested-kubernetes-versions.md
    licence: Apache-2.0
    newest: "3.5"
    releases:
      - {since: "3.2", from: "1.31", to: "1.34"}
      - {since: "3.3", from: "1.32", to: "1.35"}
      - {since: "3.5", from: "1.33", to: "1.36"}
  - name: ingress-nginx
    images: [ingress-nginx/controller, ingress-nginx/controller-chroot]
    source: kubernetes/ingress-nginx, README.md
    licence: Apache-2.0
    newest: "1.15"
    releases:
      - {since: "1.13", from: "1.29", to: "1.33"}
      - {since: "1.14", from: "1.30", to: "1.34"}
      - {since: "1.15", from: "1.31", to: "1.35"}
  - name: Cilium
    images: [cilium/cilium]
    source: cilium/cilium, Documentation/network/kubernetes/compatibility.rst
    licence: Apache-2.0
    newest: "1.18"
    releases:
      - {since: "1.18", from: "1.30", to: "1.33"}
