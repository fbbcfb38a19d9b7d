about: >
  EKS refuses a hop while Fargate's pods are a minor behind. The run must restart them before the hop and again after it,
  one pod of a workload at a time.
request: {cluster: shop, targetVersion: "1.35"}
cluster: {name: shop, version: "1.34"}
nodegroups: [{nodegroupName: general}]
kubernetes:
  - kind: Node
    metadata: {name: fargate-a, labels: {eks.amazonaws.com/compute-type: fargate}}
    status: {nodeInfo: {kubeletVersion: v1.33.4}}
  - kind: Node
    metadata: {name: fargate-b, labels: {eks.amazonaws.com/compute-type: fargate}}
    status: {nodeInfo: {kubeletVersion: v1.33.4}}
  - kind: Pod
    metadata: {name: api-a, namespace: shop, ownerReferences: [{kind: ReplicaSet, name: api}]}
    spec: {nodeName: fargate-a, containers: [{name: app, image: "registry.example/app:1"}]}
  - kind: Pod
    metadata: {name: api-b, namespace: shop, ownerReferences: [{kind: ReplicaSet, name: api}]}
    spec: {nodeName: fargate-b, containers: [{name: app, image: "registry.example/app:1"}]}
faults:
  - strictNodeLag: true
