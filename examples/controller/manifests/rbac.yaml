# What every setup needs. Add the file for your cloud, if it has one.
apiVersion: v1
kind: Namespace
metadata: {name: autoscale}
---
apiVersion: v1
kind: ServiceAccount
metadata: {namespace: autoscale, name: autoscale}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: autoscale}
rules:
  # Nodes. These are kube.ClusterRules.
  - {apiGroups: [""], resources: [nodes], verbs: [get, list, watch, patch]}
  - {apiGroups: [""], resources: [pods/eviction], verbs: [create]}
  - {apiGroups: [""], resources: [pods, namespaces, limitranges, persistentvolumeclaims, persistentvolumes], verbs: [list, watch]}
  - {apiGroups: [apps], resources: [daemonsets], verbs: [list, watch]}
  - {apiGroups: [node.k8s.io], resources: [runtimeclasses], verbs: [list, watch]}
  - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list, watch]}
  - {apiGroups: [storage.k8s.io], resources: [storageclasses, csinodes, csidrivers, csistoragecapacities, volumeattachments], verbs: [list, watch]}
  # Workloads. Whoever may patch a Deployment may change its images too, so consider granting that
  # verb only in the namespaces that opt in.
  - {apiGroups: [apps], resources: [deployments], verbs: [list, watch, patch]}
  - {apiGroups: [autoscaling], resources: [horizontalpodautoscalers], verbs: [list, watch]}
  - {apiGroups: [metrics.k8s.io], resources: [pods], verbs: [list]}
  # Both.
  - {apiGroups: [events.k8s.io], resources: [events], verbs: [create, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: autoscale}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: autoscale}
subjects: [{kind: ServiceAccount, namespace: autoscale, name: autoscale}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {namespace: autoscale, name: autoscale}
rules:
  # The saved state.
  - {apiGroups: [""], resources: [configmaps], verbs: [get, list, create, update, delete]}
  # Leader election. Creation cannot be limited to a name.
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [autoscale], verbs: [get, update]}
  - {apiGroups: [""], resources: [events], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {namespace: autoscale, name: autoscale}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: autoscale}
subjects: [{kind: ServiceAccount, namespace: autoscale, name: autoscale}]
