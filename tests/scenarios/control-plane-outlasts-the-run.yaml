about: The control plane takes four hours. The run must end by saying that the update is still running, and how to resume.
request: {cluster: alpha, targetVersion: next}
cluster: {name: alpha, version: "1.34"}
nodegroups: [{nodegroupName: general}]
seconds: {controlPlane: 14400}
