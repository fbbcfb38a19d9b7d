about: >
  Four clusters in two accounts go from 1.34 to 1.35 in three stages. Development passes and bakes for six hours. The same
  node image then crashes the checkout service, which only staging and production run, so production is never touched.
fleet:
  targetVersion: "1.35"
  stages:
    - {name: dev, clusters: [dev-a, dev-b], bakeMinutes: 360}
    - {name: staging, clusters: [staging], bakeMinutes: 1440}
    - {name: prod, clusters: ["arn:aws:eks:eu-west-1:444455556666:cluster/prod"], approval: true}
clusters:
  - cluster: {name: dev-a, version: "1.34"}
    nodegroups: [{nodegroupName: general}]
  - cluster: {name: dev-b, version: "1.34"}
    nodegroups: [{nodegroupName: general}]
  - cluster: {name: staging, version: "1.34"}
    nodegroups: [{nodegroupName: general}]
    kubernetes: &checkout
      - {kind: Deployment, metadata: {name: checkout, namespace: shop}, spec: {replicas: 3}}
    faults: &bad-image
      - breaksOnNewNodes: {workload: shop/checkout}
  - cluster: {name: prod, version: "1.34", resourcesVpcConfig: {endpointPublicAccess: false, endpointPrivateAccess: true}}
    account: "444455556666"
    region: eu-west-1
    relay: true
    nodegroups: [{nodegroupName: general}]
    kubernetes: *checkout
    faults: *bad-image
