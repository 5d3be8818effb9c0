package kube

import rbacv1 "k8s.io/api/rbac/v1"

// ClusterRules returns the cluster-wide RBAC rules that a Cluster and an Observer need.
func ClusterRules() []rbacv1.PolicyRule {
	listAndWatch := func(group string, resources ...string) rbacv1.PolicyRule {
		return rbacv1.PolicyRule{APIGroups: []string{group}, Resources: resources, Verbs: []string{"list", "watch"}}
	}
	return []rbacv1.PolicyRule{
		{APIGroups: []string{""}, Resources: []string{"nodes"}, Verbs: []string{"get", "list", "watch", "patch"}},
		{APIGroups: []string{""}, Resources: []string{"pods/eviction"}, Verbs: []string{"create"}},
		listAndWatch("", "pods", "namespaces", "limitranges", "persistentvolumeclaims", "persistentvolumes"),
		listAndWatch("apps", "daemonsets"),
		listAndWatch("node.k8s.io", "runtimeclasses"),
		listAndWatch("policy", "poddisruptionbudgets"),
		listAndWatch("storage.k8s.io", "storageclasses", "csinodes", "csidrivers", "csistoragecapacities", "volumeattachments"),
	}
}

// DeviceRules returns the additional RBAC rules that an Observer needs for dynamic resource
// allocation (DRA), if its config sets Devices.
func DeviceRules() []rbacv1.PolicyRule {
	return []rbacv1.PolicyRule{{
		APIGroups: []string{"resource.k8s.io"}, Verbs: []string{"list", "watch"},
		Resources: []string{"resourceclaims", "resourceclaimtemplates", "resourceslices", "deviceclasses", "devicetaintrules"},
	}}
}

// StoreRules returns the RBAC rules that a Store needs in its namespace. The argument name is the name
// of its ConfigMap.
func StoreRules(name string) []rbacv1.PolicyRule {
	return []rbacv1.PolicyRule{
		// RBAC cannot restrict the verb create by resource name.
		{APIGroups: []string{""}, Resources: []string{"configmaps"}, Verbs: []string{"create"}},
		{APIGroups: []string{""}, Resources: []string{"configmaps"}, ResourceNames: []string{name}, Verbs: []string{"get", "update"}},
	}
}
