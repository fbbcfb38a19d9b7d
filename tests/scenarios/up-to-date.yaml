about: Nothing is old, so nothing is written.
request: {cluster: alpha, targetVersion: "1.35"}
cluster: {name: alpha, version: "1.35"}
nodegroups: [{nodegroupName: general}]
