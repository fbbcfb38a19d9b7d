about: >
  CDK's stack is never edited. The cluster and the group move by API, and the result gives the values for the app.
request: {cluster: shop, targetVersion: "1.35"}
cluster: {name: shop, version: "1.34"}
nodegroups: [{nodegroupName: general}]
stacks:
  - StackName: ShopStack
    Resources: {Cluster9EE0221C: shop, Nodes1A2B3C4D: shop/general}
    TemplateBody: |
      {"Resources": {
        "Cluster9EE0221C": {"Type": "Custom::AWSCDK-EKS-Cluster", "Properties": {"Config": {"version": "1.34"}}},
        "Nodes1A2B3C4D": {"Type": "AWS::EKS::Nodegroup", "Properties": {"ClusterName": {"Ref": "Cluster9EE0221C"}}},
        "CDKMetadata": {"Type": "AWS::CDK::Metadata", "Properties": {"Analytics": "v2"}}
      }}
