about: Another tool moved the control plane and left everything else. `next` must finish that hop and not start another.
request: {cluster: alpha, targetVersion: next}
cluster: {name: alpha, version: "1.35"}
nodegroups: [{nodegroupName: general, version: "1.34"}]
addons: [{addonName: kube-proxy, addonVersion: v1.34.6-eksbuild.62}]
