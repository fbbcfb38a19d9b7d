about: >
  Terraform reads this cluster's versions from SSM. The run must write each as its update begins, and leave the
  parameters as the cluster is.
request: {cluster: shop, targetVersion: "1.35", publishVersions: true}
cluster: {name: shop, version: "1.34"}
nodegroups: [{nodegroupName: system}]
addons: [{addonName: coredns}, {addonName: kube-proxy}, {addonName: vpc-cni}]
