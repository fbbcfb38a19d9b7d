about: >
  kube-proxy comes from a mirror outside ECR, on a port of its own. The run must warn, keep the mirror, and use the tag
  that EKS publishes.
request: {cluster: alpha, targetVersion: "1.34"}
cluster: {name: alpha, version: "1.33"}
nodegroups: [{nodegroupName: general}]
kubernetes:
  - kind: DaemonSet
    metadata: {name: kube-proxy, namespace: kube-system}
    spec:
      template:
        spec:
          containers:
            - {name: kube-proxy, image: "mirror.example:5000/eks/kube-proxy:v1.33.10-minimal-eksbuild.62"}
