about: >
  Two development clusters go first, and bake for half an hour under an alarm. Production is private, in another account
  and region, and follows once a person has approved it.
fleet:
  targetVersion: next
  stages:
    - {name: dev, clusters: [dev-a, dev-b], bakeMinutes: 30, defaults: {alarms: [errors]}}
    - {name: prod, clusters: ["arn:aws:eks:eu-west-1:444455556666:cluster/prod"], approval: true}
people: [{does: approve}]
seconds: {controlPlane: 100, addon: 30, nodegroupSetup: 30, node: 30}
clusters:
  - cluster: {name: dev-a, version: "1.34"}
    nodegroups: [{nodegroupName: general}]
    alarms: [{AlarmName: errors}]
    faults:
      - alarmChanges: {second: 1000, name: errors, state: INSUFFICIENT_DATA}
      - alarmChanges: {second: 1100, name: errors, state: OK}
  - cluster: {name: dev-b, version: "1.34"}
    nodegroups: [{nodegroupName: general}]
  - cluster: {name: prod, version: "1.34", resourcesVpcConfig: {endpointPublicAccess: false}}
    account: "444455556666"
    region: eu-west-1
    relay: true
    nodegroups: [{nodegroupName: general}]
