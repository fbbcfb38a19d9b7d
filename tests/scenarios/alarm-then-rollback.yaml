about: >
  An alarm fires while the nodes roll and stops the run. A person then rolls back, with the alarm still firing, and the
  cluster must end where it began.
request: {cluster: shop, targetVersion: "1.35", alarms: [checkout-errors], firstGroupAlone: false}
cluster: {name: shop, version: "1.34"}
alarms: [{AlarmName: checkout-errors}]
nodegroups: [{nodegroupName: general}, {nodegroupName: rocket, amiType: BOTTLEROCKET_x86_64}]
autoScalingGroups:
  - AutoScalingGroupName: workers
    LaunchTemplate: {LaunchTemplateId: lt-0d000000000000001, Version: "1"}
    DesiredCapacity: 3
launchTemplateVersions:
  - LaunchTemplateId: lt-0d000000000000001
    VersionNumber: 1
    LaunchTemplateData: {ImageId: ami-0d000000000000034, InstanceType: m6i.large, UserData: IyEvYmluL3No}
images:
  - {ImageId: ami-0d000000000000034, Name: amazon-eks-node-al2023-x86_64-standard-1.34-v20261001, OwnerId: "602401143452"}
  - {ImageId: ami-0d000000000000035, Name: amazon-eks-node-al2023-x86_64-standard-1.35-v20261001, OwnerId: "602401143452"}
addons:
  - {addonName: coredns}
  - {addonName: vpc-cni, addonVersion: v1.19.1-eksbuild.1}
kubernetes:
  - kind: NodePool
    metadata: {name: general-purpose}
    spec: {template: {spec: {nodeClassRef: {kind: NodeClass, name: default}}}}
  - kind: Node
    metadata: {name: auto-a, labels: {karpenter.sh/nodepool: general-purpose, eks.amazonaws.com/compute-type: auto}}
people:
  - {does: start, second: 7200, request: {cluster: shop, targetVersion: previous, rollback: true}}
faults:
  - alarmChanges: {second: 1300, name: checkout-errors, state: ALARM}
  - staleApiServer: {servers: 2, seconds: 60}
