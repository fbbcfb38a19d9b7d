# What eks-stepup may do in a cluster. Its two IAM roles join these groups through their access entries.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: stepup-reader
rules:
  - apiGroups: [""]
    resources: [nodes, pods]
    verbs: [list]
  # For watching that applications keep their pods.
  - apiGroups: [apps]
    resources: [daemonsets, deployments, replicasets, statefulsets]
    verbs: [list]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [list]
  - apiGroups: [karpenter.sh]
    resources: [nodeclaims, nodepools]
    verbs: [list]
  - apiGroups: [karpenter.k8s.aws]
    resources: [ec2nodeclasses]
    verbs: [list]
  # For finding webhooks that fail closed and that nothing answers.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    verbs: [list]
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [list]
  - apiGroups: [""]
    resources: [services]
    verbs: [get]
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [list]
  # Only for `drainInto`, which must know the zones of the volumes.
  - apiGroups: [""]
    resources: [persistentvolumes]
    verbs: [list]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterroles]
    resourceNames: [aws-node, "system:coredns"]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: stepup-reader
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: stepup-reader}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "stepup:reader"}
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "stepup:operator"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: stepup-reader
  namespace: kube-system
rules:
  - apiGroups: [apps]
    resources: [daemonsets, deployments]
    resourceNames: [kube-proxy, aws-node, coredns]
    verbs: [get]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [coredns]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: stepup-reader
  namespace: kube-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: stepup-reader}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "stepup:reader"}
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "stepup:operator"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: stepup-operator
  namespace: kube-system
rules:
  - apiGroups: [apps]
    resources: [daemonsets]
    resourceNames: [kube-proxy, aws-node]
    verbs: [patch]
  - apiGroups: [apps]
    resources: [deployments]
    resourceNames: [coredns]
    verbs: [patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: stepup-operator
  namespace: kube-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: stepup-operator}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "stepup:operator"}
---
# For draining canaries and self-managed nodes, holding Karpenter's, and restarting Fargate pods. RBAC cannot narrow these.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: stepup-operator
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [patch]
  - apiGroups: [""]
    resources: [pods/eviction]
    verbs: [create]
  # Only for `pin: move`. It allows any change to a class, its user data included, so remove it if you do not use that.
  - apiGroups: [karpenter.k8s.aws]
    resources: [ec2nodeclasses]
    verbs: [patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: stepup-operator
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: stepup-operator}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "stepup:operator"}
