about: The new kube-proxy image exists and crashes. The old one must go back, and no node may be touched.
request: {cluster: alpha, targetVersion: "1.35"}
cluster: {name: alpha, version: "1.34"}
nodegroups: [{nodegroupName: general}]
faults:
  - crashLoop: {tag: v1.35.3-eksbuild.62}
