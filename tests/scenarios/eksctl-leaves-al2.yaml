about: >
  An eksctl cluster at 1.31 with a managed and an unmanaged group on Amazon Linux 2, whose owner has followed
  docs/guides/amazon-linux-2.md and made an Amazon Linux 2023 group beside each. One run must move the workloads, empty
  the old groups without touching their stacks, and take the new ones to 1.34 through theirs.
request:
  cluster: shop
  targetVersion: "1.34"
  nodegroups:
    web: {drainInto: web-al2023}
    eksctl-shop-nodegroup-jobs-NodeGroup-1A: {drainInto: jobs-al2023}
cluster: {name: shop, version: "1.31"}
nodegroups:
  - {nodegroupName: web, amiType: AL2_x86_64, instanceTypes: [m6i.large], scalingConfig: {minSize: 2, maxSize: 4, desiredSize: 2}}
  - {nodegroupName: web-al2023, instanceTypes: [m6i.large], scalingConfig: {minSize: 0, maxSize: 4, desiredSize: 2}}
  - {nodegroupName: jobs-al2023, instanceTypes: [m6i.large], scalingConfig: {minSize: 0, maxSize: 4, desiredSize: 2}}
autoScalingGroups:
  - AutoScalingGroupName: eksctl-shop-nodegroup-jobs-NodeGroup-1A
    MinSize: 2
    MaxSize: 4
    LaunchTemplate: {LaunchTemplateId: lt-0d000000000000001, Version: "1"}
    Tags:
      - {Key: kubernetes.io/cluster/shop, Value: owned}
      - {Key: alpha.eksctl.io/nodegroup-name, Value: jobs}
images:
  - {ImageId: ami-0d000000000000031, Name: amazon-eks-node-1.31-v20251101, OwnerId: "602401143452"}
  - {ImageId: ami-0d000000000000032, Name: amazon-eks-node-1.32-v20251101, OwnerId: "602401143452"}
kubernetes:
  - {kind: Deployment, metadata: {name: web, namespace: shop}, spec: {replicas: 3}}
  - kind: PodDisruptionBudget
    metadata: {name: web, namespace: shop}
    spec: {maxUnavailable: 1, selector: {matchLabels: {app: web}}}
stacks:
  - StackName: eksctl-shop-cluster
    Tags: [{Key: alpha.eksctl.io/cluster-name, Value: shop}]
    Resources: {ControlPlane: shop}
    TemplateBody: |
      {"Resources": {"ControlPlane": {"Type": "AWS::EKS::Cluster", "Properties": {"Name": "shop", "Version": "1.31"}}}}
  - StackName: eksctl-shop-nodegroup-web
    Tags: [{Key: alpha.eksctl.io/cluster-name, Value: shop}]
    Resources: {ManagedNodeGroup: shop/web}
    TemplateBody: |
      {"Resources": {"ManagedNodeGroup": {"Type": "AWS::EKS::Nodegroup", "Properties": {
        "AmiType": "AL2_x86_64", "ClusterName": "shop", "NodegroupName": "web", "InstanceTypes": ["m6i.large"],
        "ScalingConfig": {"DesiredSize": 2, "MaxSize": 4, "MinSize": 2}}}}}
  - StackName: eksctl-shop-nodegroup-jobs
    Tags: [{Key: alpha.eksctl.io/cluster-name, Value: shop}]
    Resources: {NodeGroup: eksctl-shop-nodegroup-jobs-NodeGroup-1A, NodeGroupLaunchTemplate: lt-0d000000000000001}
    TemplateBody: |
      {"Resources": {
        "NodeGroupLaunchTemplate": {"Type": "AWS::EC2::LaunchTemplate", "Properties": {
          "LaunchTemplateData": {"ImageId": "ami-0d000000000000031", "InstanceType": "m6i.large"}}},
        "NodeGroup": {"Type": "AWS::AutoScaling::AutoScalingGroup", "UpdatePolicy": {"AutoScalingRollingUpdate": {}},
          "Properties": {"DesiredCapacity": "2", "MinSize": "2", "MaxSize": "4", "LaunchTemplate": {
            "LaunchTemplateId": {"Ref": "NodeGroupLaunchTemplate"},
            "Version": {"Fn::GetAtt": ["NodeGroupLaunchTemplate", "LatestVersionNumber"]}}}}}}
  - StackName: eksctl-shop-nodegroup-web-al2023
    Tags: [{Key: alpha.eksctl.io/cluster-name, Value: shop}]
    Resources: {ManagedNodeGroup: shop/web-al2023}
    TemplateBody: |
      {"Resources": {"ManagedNodeGroup": {"Type": "AWS::EKS::Nodegroup", "Properties": {
        "AmiType": "AL2023_x86_64_STANDARD", "ClusterName": "shop", "NodegroupName": "web-al2023",
        "InstanceTypes": ["m6i.large"], "ScalingConfig": {"DesiredSize": 2, "MaxSize": 4, "MinSize": 0}}}}}
  - StackName: eksctl-shop-nodegroup-jobs-al2023
    Tags: [{Key: alpha.eksctl.io/cluster-name, Value: shop}]
    Resources: {ManagedNodeGroup: shop/jobs-al2023}
    TemplateBody: |
      {"Resources": {"ManagedNodeGroup": {"Type": "AWS::EKS::Nodegroup", "Properties": {
        "AmiType": "AL2023_x86_64_STANDARD", "ClusterName": "shop", "NodegroupName": "jobs-al2023",
        "InstanceTypes": ["m6i.large"], "ScalingConfig": {"DesiredSize": 2, "MaxSize": 4, "MinSize": 0}}}}}
