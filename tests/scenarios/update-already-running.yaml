about: Someone has just started the very update that is wanted. The run must follow it, start no other, and do the rest.
request: {cluster: alpha, targetVersion: "1.32"}
cluster: {name: alpha, version: "1.31"}
nodegroups: [{nodegroupName: general}]
faults:
  - outsideCall: {second: 0, action: "eks:UpdateClusterVersion", input: {name: alpha, version: "1.32"}}
  - staleApiServer: {servers: 2, seconds: 100}
