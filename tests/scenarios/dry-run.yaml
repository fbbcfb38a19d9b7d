about: A dry run, typed loosely, shows every hop and writes nothing.
request: {cluster: "arn:aws:eks:us-west-2:111122223333:cluster/alpha", targetVersion: " v1.35 ", dryRun: "true"}
cluster: {name: alpha, version: "1.33"}
nodegroups: [{nodegroupName: general, version: "1.32"}]
