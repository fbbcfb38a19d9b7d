about: >
  GetTemplate returns the accented letter in a launch template's user data as a question mark, and the version is written
  in the template. The change set must be refused and deleted.
request: {cluster: shop, targetVersion: current}
cluster: {name: shop, version: "1.35"}
nodegroups: [{nodegroupName: general, version: "1.34"}]
stacks:
  - StackName: nodes
    Resources: {Group: shop/general}
    TemplateBody: |
      Resources:
        Bastion:
          Type: AWS::EC2::LaunchTemplate
          Properties:
            LaunchTemplateData: {UserData: !Base64 echo café}
        Group:
          Type: AWS::EKS::Nodegroup
          Properties: {ClusterName: shop, Version: "1.34"}
faults:
  - manglesTemplates: true
