about: >
  One parameter feeds the cluster and two groups, and a group's update fails. The stack must roll back cleanly, not wedge,
  and the result must give the root cause.
request: {cluster: shop, targetVersion: "1.35"}
cluster: {name: shop, version: "1.34"}
nodegroups: [{nodegroupName: general}, {nodegroupName: batch, scalingConfig: {desiredSize: 3}}]
stacks:
  - StackName: platform
    Parameters: [{ParameterKey: Version, ParameterValue: "1.34"}]
    Resources: {Cluster: shop, General: shop/general, Batch: shop/batch}
    TemplateBody: |
      Parameters:
        Version: {Type: String}
      Resources:
        Cluster:
          Type: AWS::EKS::Cluster
          Properties:
            Version: !Ref Version  # the groups follow this
            ResourcesVpcConfig:
              SubnetIds: [subnet-0a000000000000001, subnet-0b000000000000002, subnet-0c000000000000003]
        General:
          Type: AWS::EKS::Nodegroup
          Properties:
            ClusterName: !Ref Cluster
            Version:
              Ref: Version
        Batch:
          Type: AWS::EKS::Nodegroup
          Properties: {ClusterName: !Ref Cluster, Version: !Sub "${Version}"}
faults:
  - updateFails: {of: general, code: InsufficientFreeAddresses, message: The subnet is full}
