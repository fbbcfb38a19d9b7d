about: The control plane takes 50 minutes. The run must keep following the update, and do the rest afterwards.
request: {cluster: alpha, targetVersion: "1.35"}
cluster: {name: alpha, version: "1.34"}
nodegroups: [{nodegroupName: general}]
seconds: {controlPlane: 3000}
