about: >
  An unmanaged eksctl group with a mixed-instances policy, whose owner has removed the stack's rolling update. Its image
  must change through the stack, and its nodes by the run's own drain.
request: {cluster: shop, targetVersion: "1.35"}
cluster: {name: shop, version: "1.34"}
autoScalingGroups:
  - AutoScalingGroupName: eksctl-shop-nodegroup-spot-NodeGroup-1A
    MaxSize: 4
    MixedInstancesPolicy:
      LaunchTemplate:
        LaunchTemplateSpecification: {LaunchTemplateId: lt-0d000000000000001, Version: "1"}
        Overrides: [{InstanceType: m6i.large}, {InstanceType: m7i.large}]
      InstancesDistribution: {OnDemandPercentageAboveBaseCapacity: 0}
images:
  - {ImageId: ami-0d000000000000034, Name: amazon-eks-node-al2023-x86_64-standard-1.34-v20261001, OwnerId: "602401143452"}
  - {ImageId: ami-0d000000000000035, Name: amazon-eks-node-al2023-x86_64-standard-1.35-v20261001, OwnerId: "602401143452"}
stacks:
  - StackName: eksctl-shop-nodegroup-spot
    Tags: [{Key: alpha.eksctl.io/cluster-name, Value: shop}]
    Resources: {NodeGroup: eksctl-shop-nodegroup-spot-NodeGroup-1A, NodeGroupLaunchTemplate: lt-0d000000000000001}
    TemplateBody: |
      {"Resources": {
        "NodeGroupLaunchTemplate": {"Type": "AWS::EC2::LaunchTemplate", "Properties": {
          "LaunchTemplateData": {"ImageId": "ami-0d000000000000034", "InstanceType": "m6i.large"}}},
        "NodeGroup": {"Type": "AWS::AutoScaling::AutoScalingGroup", "UpdatePolicy": {}, "Properties": {
          "DesiredCapacity": "2", "MinSize": "0", "MaxSize": "4",
          "MixedInstancesPolicy": {"LaunchTemplate": {
            "LaunchTemplateSpecification": {
              "LaunchTemplateId": {"Ref": "NodeGroupLaunchTemplate"},
              "Version": {"Fn::GetAtt": ["NodeGroupLaunchTemplate", "LatestVersionNumber"]}},
            "Overrides": [{"InstanceType": "m6i.large"}, {"InstanceType": "m7i.large"}]}}}}}}
