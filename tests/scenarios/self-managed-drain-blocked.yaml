about: >
  A pod that may not be disrupted lands on a self-managed node after the checks have passed. The run must give up on
  that drain, name the pod and its budget, terminate nothing undrained, and give the group its sizes back.
request: {cluster: shop, targetVersion: "1.35"}
cluster: {name: shop, version: "1.34"}
autoScalingGroups:
  - AutoScalingGroupName: workers
    LaunchTemplate: {LaunchTemplateId: lt-0d000000000000001, Version: "1"}
    Instances: [{InstanceId: i-01}, {InstanceId: i-02}]
launchTemplateVersions:
  - LaunchTemplateId: lt-0d000000000000001
    VersionNumber: 1
    LaunchTemplateData: {ImageId: ami-0d000000000000034, InstanceType: m6i.large, UserData: IyEvYmluL3No}
images:
  - {ImageId: ami-0d000000000000034, Name: amazon-eks-node-al2023-x86_64-standard-1.34-v20261001, OwnerId: "602401143452"}
  - {ImageId: ami-0d000000000000035, Name: amazon-eks-node-al2023-x86_64-standard-1.35-v20261001, OwnerId: "602401143452"}
kubernetes:
  - {kind: Node, metadata: {name: worker-1}, spec: {providerID: "aws:///us-west-2a/i-01"}}
  - kind: PodDisruptionBudget
    metadata: {name: ledger, namespace: shop}
    spec: {minAvailable: 1, selector: {matchLabels: {app: ledger}}}
faults:
  - outsideApply:
      second: 300
      manifest: {kind: Pod, metadata: {name: ledger, namespace: shop, labels: {app: ledger}}, spec: {nodeName: worker-1}}
