about: >
  Another tool pointed kube-proxy at the API server's patch version, which is no image, and a node is NotReady. The run
  must repair it first, although the real tag is lower, and then upgrade.
request: {cluster: alpha, targetVersion: "1.34"}
cluster: {name: alpha, version: "1.33"}
nodegroups: [{nodegroupName: general}]
registry:
  602401143452.dkr.ecr.us-west-2.amazonaws.com/eks/kube-proxy: [v1.33.10-minimal-eksbuild.62, v1.34.6-eksbuild.62]
kubernetes:
  - kind: DaemonSet
    metadata: {name: kube-proxy, namespace: kube-system}
    spec:
      template:
        spec:
          containers:
            - {name: kube-proxy, image: "602401143452.dkr.ecr.us-west-2.amazonaws.com/eks/kube-proxy:v1.33.11"}
  - kind: Node
    metadata: {name: stuck, labels: {eks.amazonaws.com/nodegroup: general}}
    status: {conditions: [{type: Ready, status: "False"}]}
