about: A pull-through cache does not list what nobody has pulled yet. That must not be taken for a missing image.
request: {cluster: alpha, targetVersion: "1.35"}
cluster: {name: alpha, version: "1.34"}
nodegroups: [{nodegroupName: general}]
pullThroughCaches: [cache]
kubernetes:
  - kind: DaemonSet
    metadata: {name: kube-proxy, namespace: kube-system}
    spec:
      template:
        spec:
          containers:
            - {name: kube-proxy, image: "111122223333.dkr.ecr.us-west-2.amazonaws.com/cache/eks/kube-proxy:v1.34.6-eksbuild.62"}
