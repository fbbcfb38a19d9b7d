about: >
  Two of three Karpenter nodes drift, and a do-not-disrupt pod holds the third. The run must wait with a deadline, name
  the node and the pod, and claim no success.
request: {cluster: shop, targetVersion: "1.35"}
cluster: {name: shop, version: "1.34"}
nodegroups: [{nodegroupName: system}]
kubernetes:
  - kind: NodePool
    metadata: {name: default}
    spec: {template: {spec: {nodeClassRef: {kind: EC2NodeClass, name: default}}}}
  - {kind: EC2NodeClass, metadata: {name: default}, spec: {amiSelectorTerms: [{alias: al2023@v20261101}]}}
  - kind: Node
    metadata: {name: karpenter-a, labels: {karpenter.sh/nodepool: default}}
  - kind: Node
    metadata: {name: karpenter-b, labels: {karpenter.sh/nodepool: default}}
  - kind: Node
    metadata: {name: karpenter-c, labels: {karpenter.sh/nodepool: default}}
  - kind: Pod
    metadata: {name: batch, namespace: shop, ownerReferences: [{kind: ReplicaSet, name: batch}], annotations: {karpenter.sh/do-not-disrupt: "true"}}
    spec: {nodeName: karpenter-c, containers: [{name: app, image: "registry.example/app:1"}]}
