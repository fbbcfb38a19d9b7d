about: >
  A managed group, a self-managed one, Karpenter, Auto Mode, Fargate and a hybrid node go up two minors. The hybrid
  node is its owner's to upgrade, who does so during the second hop.
request: {cluster: shop, targetVersion: "1.36"}
cluster: {name: shop, version: "1.34"}
nodegroups: [{nodegroupName: general}]
autoScalingGroups:
  - AutoScalingGroupName: workers
    LaunchTemplate: {LaunchTemplateId: lt-0d000000000000001, Version: "1"}
launchTemplateVersions:
  - LaunchTemplateId: lt-0d000000000000001
    VersionNumber: 1
    LaunchTemplateData: {ImageId: ami-0d000000000000034, InstanceType: m6i.large, UserData: IyEvYmluL3No}
images:
  - {ImageId: ami-0d000000000000034, Name: amazon-eks-node-al2023-x86_64-standard-1.34-v20261001, OwnerId: "602401143452"}
  - {ImageId: ami-0d000000000000035, Name: amazon-eks-node-al2023-x86_64-standard-1.35-v20261001, OwnerId: "602401143452"}
  - {ImageId: ami-0d000000000000036, Name: amazon-eks-node-al2023-x86_64-standard-1.36-v20261001, OwnerId: "602401143452"}
kubernetes:
  - kind: NodePool
    metadata: {name: default}
    spec: {template: {spec: {nodeClassRef: {kind: EC2NodeClass, name: default}}}}
  - {kind: EC2NodeClass, metadata: {name: default}, spec: {amiSelectorTerms: [{alias: al2023@v20261101}]}}
  - kind: NodePool
    metadata: {name: general-purpose}
    spec: {template: {spec: {nodeClassRef: {kind: NodeClass, name: default}}}}
  - kind: Node
    metadata: {name: karpenter-a, labels: {karpenter.sh/nodepool: default}}
  - kind: Node
    metadata: {name: karpenter-b, labels: {karpenter.sh/nodepool: default}}
  - kind: Node
    metadata: {name: auto-a, labels: {karpenter.sh/nodepool: general-purpose, eks.amazonaws.com/compute-type: auto}}
  - kind: Node
    metadata: {name: fargate-a, labels: {eks.amazonaws.com/compute-type: fargate}}
  - kind: Node
    metadata: {name: mi-0123, labels: {eks.amazonaws.com/compute-type: hybrid}}
  - kind: Pod
    metadata: {name: api-a, namespace: shop, ownerReferences: [{kind: ReplicaSet, name: api}]}
    spec: {nodeName: fargate-a, containers: [{name: app, image: "registry.example/app:1"}]}
  - {kind: Deployment, metadata: {name: web, namespace: shop}, spec: {replicas: 4}}
  - kind: PodDisruptionBudget
    metadata: {name: web, namespace: shop}
    spec: {maxUnavailable: 1, selector: {matchLabels: {app: web}}}
faults:
  - outsideApply:
      second: 3300
      manifest: {kind: Node, metadata: {name: mi-0123}, status: {nodeInfo: {kubeletVersion: v1.36.1}}}
