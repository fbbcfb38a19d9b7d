about: EKS refuses a release that the user pinned. The run must not choose another.
request: {cluster: alpha, targetVersion: current, nodegroups: {general: {releaseVersion: 1.34.9-20261130}}}
cluster: {name: alpha, version: "1.34"}
nodegroups: [{nodegroupName: general}]
