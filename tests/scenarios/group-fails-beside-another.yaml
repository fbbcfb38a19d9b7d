about: >
  One group's nodes never join while another is rolling. The other must be followed to its end, the third must not start,
  and the result must say what is left.
request: {cluster: alpha, targetVersion: "1.35", firstGroupAlone: false, maxConcurrentGroups: 2}
cluster: {name: alpha, version: "1.34"}
nodegroups:
  - {nodegroupName: cpu, scalingConfig: {desiredSize: 6}}
  - {nodegroupName: rocket, amiType: BOTTLEROCKET_x86_64_NVIDIA, releaseVersion: 1.50.0-3c8e11f4, scalingConfig: {desiredSize: 3}}
  - {nodegroupName: later}
faults:
  - neverJoins: {image: 1.52.0-b7ac6e1a}
