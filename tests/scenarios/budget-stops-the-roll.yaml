about: >
  A pod with one replica has a budget that allows no disruption. The result must name the node, the pod and the budget.
request: {cluster: shop, targetVersion: "1.35"}
cluster: {name: shop, version: "1.34"}
nodegroups: [{nodegroupName: general}]
kubernetes:
  - {kind: Deployment, metadata: {name: ledger, namespace: shop}}
  - kind: PodDisruptionBudget
    metadata: {name: keep-ledger, namespace: shop}
    spec: {minAvailable: 1, selector: {matchLabels: {app: ledger}}}
