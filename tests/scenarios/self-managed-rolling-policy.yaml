about: >
  A self-managed group from a template in the manner of AWS's own: YAML, an image from an SSM parameter unless another is
  given, and a rolling UpdatePolicy. The run must take that policy out in an update of its own, roll with drains, and
  put it back.
request: {cluster: shop, targetVersion: "1.35"}
cluster: {name: shop, version: "1.34"}
autoScalingGroups:
  - {AutoScalingGroupName: shop-nodes-Workers-1A, MinSize: 1, MaxSize: 4, LaunchTemplate: {LaunchTemplateId: lt-0d000000000000001, Version: "1"}}
images:
  - {ImageId: ami-0d000000000000034, Name: amazon-eks-node-al2023-x86_64-standard-1.34-v20261001, OwnerId: "602401143452"}
  - {ImageId: ami-0d000000000000035, Name: amazon-eks-node-al2023-x86_64-standard-1.35-v20261001, OwnerId: "602401143452"}
  - {ImageId: ami-0d000000000000036, Name: amazon-eks-node-al2023-x86_64-standard-1.36-v20261001, OwnerId: "602401143452"}
parameters:
  /aws/service/eks/optimized-ami/1.34/amazon-linux-2023/x86_64/standard/recommended/image_id: ami-0d000000000000034
  /aws/service/eks/optimized-ami/1.35/amazon-linux-2023/x86_64/standard/amazon-eks-node-al2023-x86_64-standard-1.35-v20261001/image_id: ami-0d000000000000035
  /aws/service/eks/optimized-ami/1.36/amazon-linux-2023/x86_64/standard/amazon-eks-node-al2023-x86_64-standard-1.36-v20261001/image_id: ami-0d000000000000036
stacks:
  - StackName: shop-nodes
    Resources: {Workers: shop-nodes-Workers-1A, WorkerTemplate: lt-0d000000000000001}
    TemplateBody: |
      Parameters:
        Image: {Type: String, Default: ""}
        ImageParameter:
          Type: "AWS::SSM::Parameter::Value<AWS::EC2::Image::Id>"
          Default: /aws/service/eks/optimized-ami/1.34/amazon-linux-2023/x86_64/standard/recommended/image_id
        Size: {Type: Number, Default: 2}
      Conditions:
        HasImage: !Not [!Equals [!Ref Image, ""]]

      Resources:
        WorkerTemplate:
          Type: "AWS::EC2::LaunchTemplate"
          Properties:
            LaunchTemplateData:
              ImageId: !If [HasImage, !Ref Image, !Ref ImageParameter]
              InstanceType: m6i.large

        Workers:
          Type: "AWS::AutoScaling::AutoScalingGroup"
          Properties:
            DesiredCapacity: !Ref Size
            MinSize: 1
            MaxSize: 4
            LaunchTemplate:
              LaunchTemplateId: !Ref WorkerTemplate
              Version: !GetAtt WorkerTemplate.LatestVersionNumber
          UpdatePolicy:
            AutoScalingRollingUpdate:
              MaxBatchSize: "1"
              # One at a time, with a pause for the pods.
              MinInstancesInService: !Ref Size
              PauseTime: PT5M

      Outputs:
        Group:
          Value: !Ref Workers
