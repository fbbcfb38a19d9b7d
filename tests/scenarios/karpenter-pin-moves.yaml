about: >
  The class's dated alias is not published for 1.35. With `pin: move` the pool stays on 1.34 until its turn, gets the
  recommended date, and proves that on one node before the others go.
request: {cluster: shop, targetVersion: "1.35", nodepools: {"*": {pin: move}}}
cluster: {name: shop, version: "1.34"}
nodegroups: [{nodegroupName: system}]
kubernetes:
  - kind: NodePool
    metadata: {name: default}
    spec: {template: {spec: {nodeClassRef: {kind: EC2NodeClass, name: default}}}}
  - {kind: EC2NodeClass, metadata: {name: default}, spec: {amiSelectorTerms: [{alias: al2023@v20251001}]}}
  - {kind: Node, metadata: {name: karpenter-a, labels: {karpenter.sh/nodepool: default}}}
  - {kind: Node, metadata: {name: karpenter-b, labels: {karpenter.sh/nodepool: default}}}
