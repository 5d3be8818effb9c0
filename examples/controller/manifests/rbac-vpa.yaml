# What -vpa-certs needs in addition. These are the rules of vpa/kube.Rules.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: autoscale-vpa}
rules:
  - {apiGroups: [autoscaling.k8s.io], resources: [verticalpodautoscalers], verbs: [list, watch]}
  - {apiGroups: [autoscaling.k8s.io], resources: [verticalpodautoscalers/status], verbs: [patch]}
  - {apiGroups: [autoscaling.k8s.io], resources: [verticalpodautoscalercheckpoints], verbs: [list, create, patch, delete]}
  - {apiGroups: [metrics.k8s.io], resources: [pods], verbs: [list]}
  - {apiGroups: [""], resources: [pods], verbs: [list, watch, patch]}
  - {apiGroups: [""], resources: [pods/resize], verbs: [patch]}
  - {apiGroups: [""], resources: [pods/eviction], verbs: [create]}
  - {apiGroups: [""], resources: [events], verbs: [list, watch, create]}
  - {apiGroups: [""], resources: [limitranges], verbs: [list, watch]}
  - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list, watch]}
  - {apiGroups: [autoscaling], resources: [horizontalpodautoscalers], verbs: [list, watch]}
  - {apiGroups: [""], resources: [replicationcontrollers], verbs: [get, list, watch]}
  - {apiGroups: [apps], resources: [deployments, replicasets, statefulsets, daemonsets], verbs: [get, list, watch]}
  - {apiGroups: [batch], resources: [jobs], verbs: [get, list, watch]}
  - {apiGroups: ["*"], resources: ["*/scale"], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: autoscale-vpa}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: autoscale-vpa}
subjects: [{kind: ServiceAccount, namespace: autoscale, name: autoscale}]
