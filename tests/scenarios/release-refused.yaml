about: >
  SSM recommends a release that EKS no longer accepts. The run must send the version alone, let EKS choose, and report
  its choice.
request: {cluster: alpha, targetVersion: "1.16"}
cluster: {name: alpha, version: "1.15"}
clusterVersions: [{clusterVersion: "1.15"}, {clusterVersion: "1.16"}]
nodegroups: [{nodegroupName: general, amiType: AL2_x86_64, releaseVersion: 1.15.11-20201007}]
parameters:
  /aws/service/eks/optimized-ami/1.16/amazon-linux-2/recommended/release_version: 1.16.13-20201007
releases:
  AL2_x86_64:
    "1.16": [1.16.15-20201107]
