about: The mirror lacks the new tag and cannot say so. The watched rollout must find out, and put the old image back.
request: {cluster: alpha, targetVersion: "1.35"}
cluster: {name: alpha, version: "1.34"}
nodegroups: [{nodegroupName: general}]
registry:
  mirror.example/kube-proxy: [v1.34.6-eksbuild.62]
kubernetes:
  - kind: DaemonSet
    metadata: {name: kube-proxy, namespace: kube-system}
    spec:
      template:
        spec:
          containers:
            - {name: kube-proxy, image: "mirror.example/kube-proxy:v1.34.6-eksbuild.62"}
