about: A cluster whose CNI replaces kube-proxy upgrades without one.
request: {cluster: alpha, targetVersion: "1.35"}
cluster: {name: alpha, version: "1.34"}
nodegroups: [{nodegroupName: general}]
absentAddons: [kube-proxy, vpc-cni]
