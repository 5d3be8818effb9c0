package kube

import rbacv1 "k8s.io/api/rbac/v1"

// Rules returns the RBAC permissions that a [Controller] needs, in [Config.Namespace] or else in the
// whole cluster.
func Rules() []rbacv1.PolicyRule {
	allow := func(group string, resources []string, verbs ...string) rbacv1.PolicyRule {
		return rbacv1.PolicyRule{APIGroups: []string{group}, Resources: resources, Verbs: verbs}
	}
	return []rbacv1.PolicyRule{
		allow(apiGroup, []string{autoscalerResource}, "list", "watch"),
		allow(apiGroup, []string{autoscalerResource + "/status"}, "patch"),
		allow(apiGroup, []string{checkpointResource}, "list", "create", "patch", "delete"),
		allow("metrics.k8s.io", []string{"pods"}, "list"),
		allow("", []string{"pods"}, "list", "watch", "patch"), // A patch removes an ended boost's annotation.
		allow("", []string{"pods/resize"}, "patch"),
		allow("", []string{"pods/eviction"}, "create"),
		allow("", []string{"events"}, "list", "watch", "create"),
		allow("", []string{"limitranges"}, "list", "watch"),
		allow("policy", []string{"poddisruptionbudgets"}, "list", "watch"),
		allow("autoscaling", []string{"horizontalpodautoscalers"}, "list", "watch"),
		allow("", []string{"replicationcontrollers"}, "get", "list", "watch"),
		allow("apps", []string{"deployments", "replicasets", "statefulsets", "daemonsets"}, "get", "list", "watch"),
		allow("batch", []string{"jobs"}, "get", "list", "watch"),
		allow("*", []string{"*/scale"}, "get"),
	}
}
