about: >
  The cluster has just reached 1.31. It is ACTIVE and lists no running update, yet EKS answers 409 three times. The run
  must wait, and end with exactly one accepted control-plane update.
request: {cluster: alpha, targetVersion: "1.32"}
cluster: {name: alpha, version: "1.31"}
nodegroups: [{nodegroupName: general}]
faults:
  - error: {action: "eks:UpdateClusterVersion", code: ResourceInUseException, times: 3}
