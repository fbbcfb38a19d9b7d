about: >
  A small production cluster goes from 1.34 to 1.35 past five traps. EKS is busy although the cluster is ACTIVE. It calls
  the update Successful while an API server still answers 1.34. Neither the API servers' patch version nor the catalogue's
  newest build is a kube-proxy image. SSM recommends a release that EKS refuses. And Bottlerocket has the same release for
  both versions, which Amazon Linux's must not replace. Its checkout service is watched throughout.
request: {cluster: shop, targetVersion: "1.35"}
cluster:
  name: shop
  version: "1.34"
  patchVersions: {"1.35": v1.35.7}
nodegroups:
  - nodegroupName: general
    amiType: AL2023_x86_64_STANDARD
    releaseVersion: 1.34.2-20260610
    scalingConfig: {minSize: 2, maxSize: 6, desiredSize: 3}
  - nodegroupName: rocket
    amiType: BOTTLEROCKET_ARM_64
    releaseVersion: 1.52.0-b7ac6e1a
    scalingConfig: {minSize: 1, maxSize: 4, desiredSize: 2}
addons:
  - {addonName: coredns, addonVersion: v1.13.2-eksbuild.19}
  - {addonName: vpc-cni, addonVersion: v1.21.1-eksbuild.1}
addonVersions:
  kube-proxy:
    "1.35": [v1.35.0-eksbuild.2, v1.35.3-eksbuild.63, v1.35.3-eksbuild.62]
registry:
  602401143452.dkr.ecr.us-west-2.amazonaws.com/eks/kube-proxy: [v1.34.6-eksbuild.62, v1.35.0-eksbuild.2, v1.35.3-eksbuild.62]
parameters:
  /aws/service/eks/optimized-ami/1.35/amazon-linux-2023/x86_64/standard/recommended/release_version: 1.35.2-20261007
releases:
  AL2023_x86_64_STANDARD:
    "1.35": [1.35.3-20261107]
kubernetes:
  - kind: Deployment
    metadata: {name: checkout, namespace: shop}
    spec:
      replicas: 3
      template:
        spec:
          affinity: {podAntiAffinity: {}}
          containers: [{name: app, image: "registry.example/checkout:7", readinessProbe: {tcpSocket: {port: 8080}}}]
  - kind: PodDisruptionBudget
    metadata: {name: checkout, namespace: shop}
    spec: {maxUnavailable: 1, selector: {matchLabels: {app: checkout}}}
faults:
  - error: {action: "eks:UpdateClusterVersion", code: ResourceInUseException, times: 2}
  - staleApiServer: {servers: 3, seconds: 180}
