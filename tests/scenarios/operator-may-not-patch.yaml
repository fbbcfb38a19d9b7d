about: RBAC does not let the operator patch kube-proxy. The run must find that out before the control plane moves.
request: {cluster: alpha, targetVersion: "1.35"}
cluster: {name: alpha, version: "1.34"}
nodegroups: [{nodegroupName: general}]
faults:
  - readOnly: operator
