about: >
  A stale request names the version that the cluster has just left. EKS would roll back, so it must never be asked.
request: {cluster: alpha, targetVersion: "1.34"}
cluster: {name: alpha, version: "1.34"}
nodegroups: [{nodegroupName: general}]
seconds: {controlPlane: 0}
faults:
  - outsideCall: {second: 0, action: "eks:UpdateClusterVersion", input: {name: alpha, version: "1.35"}}
