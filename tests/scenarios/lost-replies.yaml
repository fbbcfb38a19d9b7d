about: Every kind of write takes effect and loses its reply, and EKS does not honour tokens. No change may be made twice.
request: {cluster: alpha, targetVersion: "1.35"}
cluster: {name: alpha, version: "1.34"}
nodegroups: [{nodegroupName: general}]
addons:
  - addonName: coredns
    addonVersion: v1.13.2-eksbuild.19
    serviceAccountRoleArn: arn:aws:iam::111122223333:role/coredns
    configurationValues: '{"replicaCount": 2}'
faults:
  - ignoreTokens: true
  - lostReply: {action: "eks:UpdateClusterVersion"}
  - lostReply: {action: "eks:UpdateAddon"}
  - lostReply: {action: "eks:UpdateNodegroupVersion"}
  - lostReply: {action: "kubernetes:patch"}
  - lostReply: {action: "s3:PutObject", times: 2}
