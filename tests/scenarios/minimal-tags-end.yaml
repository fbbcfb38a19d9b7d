about: >
  kube-proxy is on a minimal tag, a form that ends at 1.34. It must go a minor at a time to v1.35.0-eksbuild.2, and never
  to a minimal tag that does not exist.
request: {cluster: alpha, targetVersion: "1.35"}
cluster: {name: alpha, version: "1.33"}
nodegroups: [{nodegroupName: general}]
addonVersions:
  kube-proxy:
    "1.34": [v1.34.1-eksbuild.2]
    "1.35": [v1.35.0-eksbuild.2]
registry:
  602401143452.dkr.ecr.us-west-2.amazonaws.com/eks/kube-proxy: [v1.33.5-minimal-eksbuild.2, v1.34.1-eksbuild.2, v1.35.0-eksbuild.2]
kubernetes:
  - kind: DaemonSet
    metadata: {name: kube-proxy, namespace: kube-system}
    spec:
      template:
        spec:
          containers:
            - {name: kube-proxy, image: "602401143452.dkr.ecr.us-west-2.amazonaws.com/eks/kube-proxy:v1.33.5-minimal-eksbuild.2"}
