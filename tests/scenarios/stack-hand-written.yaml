about: >
  One hand-written stack holds the cluster, a launch template and an Ubuntu group, with the version and the AMI as
  parameters. Only those two parameters may change. The template, the NoEcho parameter, the tags, the capabilities and the
  service role must stay.
request: {cluster: shop, targetVersion: "1.35"}
cluster: {name: shop, version: "1.34"}
nodegroups:
  - nodegroupName: ubuntu
    amiType: CUSTOM
    launchTemplate: {id: lt-0a000000000000001, version: "3"}
launchTemplateVersions:
  - LaunchTemplateId: lt-0a000000000000001
    VersionNumber: 3
    LaunchTemplateData: {ImageId: ami-0a000000000000001, InstanceType: m6i.large, UserData: IyEvYmluL2Jhc2gKYm9vdHN0cmFwIHNob3AK}
images:
  - ImageId: ami-0a000000000000001
    Name: ubuntu-eks/k8s_1.34/images/hvm-ssd-gp3/ubuntu-noble-24.04-amd64-server-20260612
    OwnerId: "099720109477"
    CreationDate: "2026-06-12T08:00:00.000Z"
  - ImageId: ami-0b000000000000001
    Name: ubuntu-eks/k8s_1.35/images/hvm-ssd-gp3/ubuntu-noble-24.04-amd64-server-20261001
    OwnerId: "099720109477"
    CreationDate: "2026-10-01T08:00:00.000Z"
stacks:
  - StackName: platform
    RoleARN: arn:aws:iam::111122223333:role/deployer
    Capabilities: [CAPABILITY_IAM]
    Tags: [{Key: team, Value: platform}]
    Parameters:
      - {ParameterKey: KubernetesVersion, ParameterValue: "1.34"}
      - {ParameterKey: NodeImage, ParameterValue: ami-0a000000000000001}
      - {ParameterKey: Webhook, ParameterValue: hunter2}
    Resources: {Kubernetes: shop, NodeTemplate: lt-0a000000000000001, Workers: shop/ubuntu}
    TemplateBody: |
      # The shop's platform. Ask the café team before you change it.
      Parameters:
        KubernetesVersion: {Type: String}
        NodeImage: {Type: "AWS::EC2::Image::Id"}
        Webhook: {Type: String, NoEcho: true, Default: none}
      Resources:
        Kubernetes:
          Type: AWS::EKS::Cluster
          Properties:
            Name: shop
            Version: !Ref KubernetesVersion
            ResourcesVpcConfig:
              SubnetIds: [subnet-0a000000000000001, subnet-0b000000000000002, subnet-0c000000000000003]
        Oidc:
          Type: AWS::IAM::OIDCProvider
          Properties:
            Url: !GetAtt Kubernetes.OpenIdConnectIssuerUrl
        Alerts:
          Type: AWS::SNS::Subscription
          Properties:
            Endpoint: !Ref Webhook
        NodeTemplate:
          Type: AWS::EC2::LaunchTemplate
          Properties:
            LaunchTemplateData:
              ImageId: !Ref NodeImage
              InstanceType: m6i.large
              UserData:
                Fn::Base64: !Sub |
                  #!/bin/bash
                  bootstrap ${Kubernetes}
        Workers:
          Type: AWS::EKS::Nodegroup
          Properties:
            ClusterName: !Ref Kubernetes
            LaunchTemplate:
              Id: !Ref NodeTemplate
              Version: !GetAtt NodeTemplate.LatestVersionNumber
