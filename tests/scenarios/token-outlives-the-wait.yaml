about: >
  The control plane takes 30 minutes, twice a token's life, and the first Kubernetes write after it gets a 401 all the
  same. Each step must make its own token, and the 401 must be retried once.
request: {cluster: alpha, targetVersion: "1.35"}
cluster: {name: alpha, version: "1.34"}
nodegroups: [{nodegroupName: general}]
seconds: {controlPlane: 1800}
faults:
  - error: {action: "kubernetes:patch", code: Unauthorized, times: 1}
