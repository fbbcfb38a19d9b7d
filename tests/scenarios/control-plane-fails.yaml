about: The update fails and the cluster returns to ACTIVE. The result must carry EKS's error, and nothing else may change.
request: {cluster: alpha, targetVersion: "1.35"}
cluster: {name: alpha, version: "1.34"}
nodegroups: [{nodegroupName: general}]
faults:
  - updateFails: {code: EniLimitReached, message: The network interface limit has been reached}
