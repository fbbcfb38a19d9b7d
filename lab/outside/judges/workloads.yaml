# A 1.33 cluster's own add-ons, with enough around their images for a careless patch to lose.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: kube-proxy
  namespace: kube-system
  annotations: {team: platform}
spec:
  selector: {matchLabels: {k8s-app: kube-proxy}}
  template:
    metadata: {labels: {k8s-app: kube-proxy}}
    spec:
      hostNetwork: true
      tolerations: [{operator: Exists}]
      containers:
        - {name: metrics, image: "registry.example/metrics:3"}
        - name: kube-proxy
          image: 602401143452.dkr.ecr.us-west-2.amazonaws.com/eks/kube-proxy:v1.33.10-minimal-eksbuild.62
          command: [kube-proxy, --v=2]
          securityContext: {privileged: true}
          volumeMounts: [{name: log, mountPath: /var/log}]
      volumes: [{name: log, hostPath: {path: /var/log}}]
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: aws-node, namespace: kube-system}
spec:
  selector: {matchLabels: {k8s-app: aws-node}}
  template:
    metadata: {labels: {k8s-app: aws-node}}
    spec:
      hostNetwork: true
      initContainers:
        - name: aws-vpc-cni-init
          image: 602401143452.dkr.ecr.us-west-2.amazonaws.com/amazon-k8s-cni-init:v1.20.1-eksbuild.1
          env: [{name: DISABLE_TCP_EARLY_DEMUX, value: "true"}]
      containers:
        - name: aws-node
          image: 602401143452.dkr.ecr.us-west-2.amazonaws.com/amazon-k8s-cni:v1.20.1-eksbuild.1
          env: [{name: ENABLE_PREFIX_DELEGATION, value: "true"}, {name: WARM_IP_TARGET, value: "2"}]
        - name: aws-eks-nodeagent
          image: 602401143452.dkr.ecr.us-west-2.amazonaws.com/amazon/aws-network-policy-agent:v1.2.7-eksbuild.1
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: coredns, namespace: kube-system}
spec:
  replicas: 2
  selector: {matchLabels: {k8s-app: kube-dns}}
  template:
    metadata: {labels: {k8s-app: kube-dns}}
    spec:
      containers:
        - name: coredns
          image: 602401143452.dkr.ecr.us-west-2.amazonaws.com/eks/coredns:v1.11.4-eksbuild.48
          args: [-conf, /etc/coredns/Corefile]
          resources: {limits: {memory: 400Mi}}
          readinessProbe: {httpGet: {path: /ready, port: 8181}}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: coredns, namespace: kube-system}
data:
  Corefile: ".:53 {\n  ready\n  health\n}\n"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: "system:coredns"}
rules: [{apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [list, watch]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: aws-node}
rules: [{apiGroups: [vpcresources.k8s.aws], resources: [cninodes], verbs: [get, list, watch, patch]}]
