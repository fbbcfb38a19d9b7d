about: >
  The group is in a nested stack, whose version comes from its root's parameter. It must change through the root.
request: {cluster: shop, targetVersion: "1.35"}
cluster: {name: shop, version: "1.34"}
nodegroups: [{nodegroupName: general}]
stacks:
  - StackName: platform
    Parameters: [{ParameterKey: NodeVersion, ParameterValue: "1.34"}]
    Resources: {Nodes: platform-Nodes-1}
    TemplateBody: |
      Parameters:
        NodeVersion: {Type: String}
      Resources:
        Nodes:
          Type: AWS::CloudFormation::Stack
          Properties:
            TemplateURL: https://templates.example/nodes.yaml
            Parameters: {Version: !Ref NodeVersion}
  - StackName: platform-Nodes-1
    Parameters: [{ParameterKey: Version, ParameterValue: "1.34"}]
    Resources: {Group: shop/general}
    TemplateBody: |
      Parameters:
        Version: {Type: String}
      Resources:
        Group:
          Type: AWS::EKS::Nodegroup
          Properties: {ClusterName: shop, Version: !Ref Version}
