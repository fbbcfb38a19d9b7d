about: The reader has an access entry and the operator has none. The run must find that out before any write.
request: {cluster: alpha, targetVersion: "1.35"}
cluster: {name: alpha, version: "1.34"}
nodegroups: [{nodegroupName: general}]
faults:
  - noAccessEntry: operator
