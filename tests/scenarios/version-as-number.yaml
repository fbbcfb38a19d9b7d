about: The bare number 1.30 reads as 1.3. EKS must never see it, and the user must be told to quote it.
request: {cluster: alpha, targetVersion: 1.30}
cluster: {name: alpha, version: "1.29"}
nodegroups: [{nodegroupName: general}]
