about: A node outside every managed group stays old, so the run must not claim success. A skipped group is only named.
request: {cluster: alpha, targetVersion: "1.35", nodegroups: {frozen: {skip: true}}}
cluster: {name: alpha, version: "1.34"}
nodegroups: [{nodegroupName: general}, {nodegroupName: frozen}]
kubernetes:
  - {kind: Node, metadata: {name: workers-1}}
