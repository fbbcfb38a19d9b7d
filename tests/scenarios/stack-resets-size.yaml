about: >
  An autoscaler has taken the group to 9 nodes, and the stack update puts it back to the 2 in its template. The run must
  halt and say so, and the other group must not start.
request: {cluster: shop, targetVersion: "1.35", maxConcurrentGroups: 1, firstGroupAlone: false}
cluster: {name: shop, version: "1.34"}
nodegroups: [{nodegroupName: general, scalingConfig: {maxSize: 20, desiredSize: 9}}, {nodegroupName: later}]
stacks:
  - StackName: eksctl-shop-nodegroup-general
    Tags: [{Key: alpha.eksctl.io/cluster-name, Value: shop}]
    Resources: {ManagedNodeGroup: shop/general}
    TemplateBody: |
      {"Resources": {"ManagedNodeGroup": {"Type": "AWS::EKS::Nodegroup", "Properties": {
        "ClusterName": "shop",
        "ScalingConfig": {"DesiredSize": 2, "MaxSize": 20, "MinSize": 1}
      }}}}
faults:
  - resetsDesiredSize: true
