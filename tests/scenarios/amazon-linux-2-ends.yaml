about: Amazon Linux 2 has no image for the second hop. The run must refuse before the first.
request: {cluster: alpha, targetVersion: "1.33"}
cluster: {name: alpha, version: "1.31"}
nodegroups: [{nodegroupName: legacy, amiType: AL2_x86_64}]
