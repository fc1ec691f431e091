# Roles for the account that gemma-sre uses. They grant nothing until they are bound: see docs/kubernetes.md.
---
# To read `k8s:` logs, pods' state and rollouts. Bind it in each service's namespace.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: gemma-sre-logs}
rules:
  - {apiGroups: [""], resources: [pods, events], verbs: [list]}
  - {apiGroups: [""], resources: [pods/log, namespaces], verbs: [get]}
  - {apiGroups: [apps], resources: [replicasets, controllerrevisions], verbs: [list]}
  - {apiGroups: [apps], resources: [deployments, statefulsets, daemonsets], verbs: [get, list]}
  - {apiGroups: [batch], resources: [jobs], verbs: [get]}
---
# To run a model server, and read its logs. Bind it in that namespace alone.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: gemma-sre-deploy}
rules:
  - {apiGroups: [""], resources: [pods, events], verbs: [list]}
  - {apiGroups: [""], resources: [pods/log, namespaces], verbs: [get]}
  - {apiGroups: [""], resources: [pods/portforward], verbs: [get, create]}
  - {apiGroups: [""], resources: [secrets], verbs: [get, create, delete]}
  - {apiGroups: [""], resources: [services], verbs: [get, create, patch, delete]}
  - {apiGroups: [apps], resources: [deployments], verbs: [get, create, patch, delete]}
  - {apiGroups: [apps], resources: [replicasets], verbs: [get, list]}
---
# For nodes = "karpenter". These objects have no namespace, so it takes a ClusterRoleBinding.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: gemma-sre-karpenter}
rules:
  - {apiGroups: [karpenter.sh], resources: [nodepools], verbs: [get, create, patch, delete]}
  - {apiGroups: [karpenter.k8s.aws], resources: [ec2nodeclasses], verbs: [get, create, patch, delete]}
