about: The other way round. The add-on version v1.25.16-eksbuild.1 runs the image v1.25.16-minimal-eksbuild.1.
request: {cluster: alpha, targetVersion: "1.25"}
cluster: {name: alpha, version: "1.24"}
clusterVersions: [{clusterVersion: "1.24"}, {clusterVersion: "1.25"}]
nodegroups: [{nodegroupName: general}]
addonVersions:
  kube-proxy:
    "1.25": [v1.25.16-eksbuild.1]
registry:
  602401143452.dkr.ecr.us-west-2.amazonaws.com/eks/kube-proxy: [v1.24.7-eksbuild.2, v1.25.16-minimal-eksbuild.1]
kubernetes:
  - kind: DaemonSet
    metadata: {name: kube-proxy, namespace: kube-system}
    spec:
      template:
        spec:
          containers:
            - {name: kube-proxy, image: "602401143452.dkr.ecr.us-west-2.amazonaws.com/eks/kube-proxy:v1.24.7-eksbuild.2"}
