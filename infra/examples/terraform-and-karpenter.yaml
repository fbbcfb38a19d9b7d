about: >
  A cluster of terraform-aws-modules/eks with one small managed group, and Karpenter for the workloads. Argo CD deploys
  the NodePool and its class, which has a dated alias. Karpenter's nodes wait for the soak and the group, and then go in steps.
request: {cluster: shop, targetVersion: "1.35", soakMinutes: 30, alarms: [checkout-errors], publishVersions: true}
alarms: [{AlarmName: checkout-errors}]
cluster: {name: shop, version: "1.34", tags: {terraform-aws-modules: eks}}
nodegroups: [{nodegroupName: system}]
addons: [{addonName: coredns}, {addonName: kube-proxy}, {addonName: vpc-cni}]
kubernetes:
  - kind: NodePool
    metadata: {name: default, annotations: {argocd.argoproj.io/tracking-id: "karpenter:karpenter.sh/NodePool:/default"}}
    spec:
      template: {spec: {nodeClassRef: {kind: EC2NodeClass, name: default}}}
      disruption: {budgets: [{nodes: "2"}]}
  - kind: EC2NodeClass
    metadata: {name: default, annotations: {argocd.argoproj.io/tracking-id: "karpenter:karpenter.k8s.aws/EC2NodeClass:/default"}}
    spec: {amiSelectorTerms: [{alias: al2023@v20260902}]}
  - {kind: Node, metadata: {name: k0, labels: {karpenter.sh/nodepool: default}}}
  - {kind: Node, metadata: {name: k1, labels: {karpenter.sh/nodepool: default}}}
  - {kind: Node, metadata: {name: k2, labels: {karpenter.sh/nodepool: default}}}
  - {kind: Node, metadata: {name: k3, labels: {karpenter.sh/nodepool: default}}}
  - {kind: Node, metadata: {name: k4, labels: {karpenter.sh/nodepool: default}}}
  - kind: Deployment
    metadata: {name: web, namespace: shop}
    spec:
      replicas: 5
      template:
        spec:
          nodeSelector: {karpenter.sh/nodepool: default}
          affinity: {podAntiAffinity: {}}
          containers: [{name: web, image: "registry.example/web:1", readinessProbe: {}}]
  - kind: PodDisruptionBudget
    metadata: {name: web, namespace: shop}
    spec: {maxUnavailable: 1, selector: {matchLabels: {app: web}}}
