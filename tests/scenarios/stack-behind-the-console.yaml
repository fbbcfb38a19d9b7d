about: >
  Someone moved the group from 1.33 to 1.34 in the console, so its template still says 1.33, and Bottlerocket has one
  release for all three versions. The template must end on 1.35, and so must the group.
request: {cluster: shop, targetVersion: "1.35"}
cluster: {name: shop, version: "1.34"}
nodegroups: [{nodegroupName: rocket, amiType: BOTTLEROCKET_x86_64, releaseVersion: 1.52.0-b7ac6e1a}]
stacks:
  - StackName: eksctl-shop-nodegroup-rocket
    Tags: [{Key: alpha.eksctl.io/cluster-name, Value: shop}]
    Resources: {ManagedNodeGroup: shop/rocket}
    TemplateBody: |
      {"Resources": {"ManagedNodeGroup": {"Type": "AWS::EKS::Nodegroup", "Properties": {
        "ClusterName": "shop",
        "ReleaseVersion": "1.52.0-b7ac6e1a",
        "Version": "1.33"
      }}}}
