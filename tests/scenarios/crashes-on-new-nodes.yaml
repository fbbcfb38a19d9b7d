about: >
  The new nodes are Ready, and checkout crashes on them. The run must stop after the first group, name the workload and
  give the way back.
request: {cluster: shop, targetVersion: "1.35"}
cluster: {name: shop, version: "1.34"}
nodegroups:
  - {nodegroupName: small, scalingConfig: {desiredSize: 2}}
  - {nodegroupName: big, scalingConfig: {desiredSize: 6}}
kubernetes:
  - kind: Deployment
    metadata: {name: checkout, namespace: shop}
    spec: {replicas: 2}
faults:
  - breaksOnNewNodes: {workload: shop/checkout}
