about: >
  The group `old` runs Amazon Linux 2, for which there is no image of 1.33. Its owner has made the empty group `new`. The
  run must grow that, drain the old nodes within the budget, and empty the old group, all before the hop.
request: {cluster: shop, targetVersion: "1.33", nodegroups: {old: {drainInto: new}}}
cluster: {name: shop, version: "1.32"}
nodegroups:
  - nodegroupName: old
    amiType: AL2_x86_64
    instanceTypes: [m6i.large]
    scalingConfig: {minSize: 1, maxSize: 6, desiredSize: 3}
  - nodegroupName: new
    instanceTypes: [m6i.large]
    scalingConfig: {minSize: 0, maxSize: 6, desiredSize: 0}
kubernetes:
  - {kind: Deployment, metadata: {name: web, namespace: shop}, spec: {replicas: 3}}
  - kind: PodDisruptionBudget
    metadata: {name: web, namespace: shop}
    spec: {maxUnavailable: 1, selector: {matchLabels: {app: web}}}
