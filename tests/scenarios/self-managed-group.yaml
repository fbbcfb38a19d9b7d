about: >
  ListNodegroups does not show the Auto Scaling group `workers`, and it lacks the cluster's tag. The run must find it
  through its nodes, launch before it drains, keep within the budget and out of Cluster Autoscaler's way, and leave
  its sizes as they were.
request: {cluster: shop, targetVersion: "1.35"}
cluster: {name: shop, version: "1.34"}
autoScalingGroups:
  - AutoScalingGroupName: workers
    LaunchTemplate: {LaunchTemplateId: lt-0d000000000000001, Version: "1"}
    DesiredCapacity: 3
    Tags: [{Key: k8s.io/cluster-autoscaler/enabled, Value: "true"}]
launchTemplateVersions:
  - LaunchTemplateId: lt-0d000000000000001
    VersionNumber: 1
    LaunchTemplateData: {ImageId: ami-0d000000000000034, InstanceType: m6i.large, UserData: IyEvYmluL3No}
images:
  - {ImageId: ami-0d000000000000034, Name: amazon-eks-node-al2023-x86_64-standard-1.34-v20261001, OwnerId: "602401143452"}
  - {ImageId: ami-0d000000000000035, Name: amazon-eks-node-al2023-x86_64-standard-1.35-v20261001, OwnerId: "602401143452"}
kubernetes:
  - {kind: Deployment, metadata: {name: web, namespace: shop}, spec: {replicas: 4}}
  - kind: PodDisruptionBudget
    metadata: {name: web, namespace: shop}
    spec: {maxUnavailable: 1, selector: {matchLabels: {app: web}}}
seconds: {boot: 300}
