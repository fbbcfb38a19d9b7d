about: One API server stays old for a day. The run must give up, with add-ons and nodes untouched.
request: {cluster: alpha, targetVersion: "1.35"}
cluster: {name: alpha, version: "1.34"}
nodegroups: [{nodegroupName: general}]
faults:
  - staleApiServer: {servers: 2, seconds: 86400}
