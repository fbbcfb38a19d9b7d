about: Quoted, 1.30 is the version after 1.29.
request: {cluster: alpha, targetVersion: "1.30"}
cluster: {name: alpha, version: "1.29"}
nodegroups: [{nodegroupName: general}]
