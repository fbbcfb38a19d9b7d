about: >
  A group of twelve nodes has EKS's default width of one. With `auto` the run must roll a third of it at a time, and give
  the group its own setting back.
request: {cluster: shop, targetVersion: "1.35", nodegroups: {"*": {maxUnavailable: auto}}}
cluster: {name: shop, version: "1.34"}
nodegroups: [{nodegroupName: general, scalingConfig: {maxSize: 20, desiredSize: 12}}]
