about: >
  The control plane is at 1.35 and the template has a version and a release of 1.34. EKS refuses either without the other.
  The group is empty and must stay so.
request: {cluster: shop, targetVersion: current}
cluster: {name: shop, version: "1.35"}
nodegroups: [{nodegroupName: general, version: "1.34", scalingConfig: {minSize: 0, maxSize: 1, desiredSize: 0}}]
stacks:
  - StackName: eksctl-shop-nodegroup-general
    Tags: [{Key: alpha.eksctl.io/cluster-name, Value: shop}]
    Resources: {ManagedNodeGroup: shop/general}
    TemplateBody: |
      {"Resources": {"ManagedNodeGroup": {"Type": "AWS::EKS::Nodegroup", "Properties": {
        "ClusterName": "shop",
        "ReleaseVersion": "1.34.9-20261101",
        "ScalingConfig": {"DesiredSize": 0, "MaxSize": 1, "MinSize": 0},
        "Tags": {"team": "shop"},
        "Version": "1.34"
      }}}}
