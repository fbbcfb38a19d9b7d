about: >
  A Bottlerocket group in an eksctl stack gets a newer image of the same minor. Its template names no release, so left as
  it is it would make an empty change set.
request: {cluster: shop, targetVersion: current}
cluster: {name: shop, version: "1.34"}
nodegroups: [{nodegroupName: rocket, amiType: BOTTLEROCKET_x86_64, releaseVersion: 1.50.0-3c8e11f4}]
stacks:
  - StackName: eksctl-shop-nodegroup-rocket
    Tags: [{Key: alpha.eksctl.io/cluster-name, Value: shop}]
    Resources: {ManagedNodeGroup: shop/rocket}
    TemplateBody: |
      {"Resources": {"ManagedNodeGroup": {"Type": "AWS::EKS::Nodegroup", "Properties": {
        "ClusterName": "shop",
        "Version": "1.34"
      }}}}
