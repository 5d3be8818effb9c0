package nodetemplate

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/autoscale/autoscale/internal/sliceutil"
)

// The taints that mark a scale-down. The keys are Cluster Autoscaler's.
const (
	ToBeDeletedTaint       = "ToBeDeletedByClusterAutoscaler"
	DeletionCandidateTaint = "DeletionCandidateOfClusterAutoscaler"
)

// WellKnownStartupTaints returns the key prefixes of taints that are removed from a node as it starts.
func WellKnownStartupTaints() []string {
	return []string{
		corev1.TaintNodeNotReady, corev1.TaintNodeUnreachable, corev1.TaintNodeNetworkUnavailable,
		"node.cloudprovider.kubernetes.io/uninitialized", "node.cluster.x-k8s.io/uninitialized", "karpenter.sh/unregistered",
		"startup-taint.cluster-autoscaler.kubernetes.io/", "ignore-taint.cluster-autoscaler.kubernetes.io/", "readiness.k8s.io/",
		"node.cilium.io/agent-not-ready", "ebs.csi.aws.com/agent-not-ready", "efs.csi.aws.com/agent-not-ready",
	}
}

// isStatusTaint reports whether the taint key describes the present state of one node, which a new
// node will not share.
func isStatusTaint(key string) bool {
	return HasAnyPrefix(key, []string{
		ToBeDeletedTaint, DeletionCandidateTaint, "node.kubernetes.io/", "node.cloudprovider.kubernetes.io/",
		"status-taint.cluster-autoscaler.kubernetes.io/", "karpenter.sh/disrupt", "node.cluster.x-k8s.io/",
		"cloud.google.com/impending-node-termination", "aws-node-termination-handler/",
	})
}

// ListPermanentTaints returns the taints of node, except status taints and those with a key prefix in startupTaints.
func ListPermanentTaints(node *corev1.Node, startupTaints []string) []corev1.Taint {
	return sliceutil.Filter(node.Spec.Taints, func(taint corev1.Taint) bool {
		return !HasAnyPrefix(taint.Key, startupTaints) && !isStatusTaint(taint.Key)
	})
}

// HasAnyPrefix reports whether a taint or label key starts with one of prefixes.
func HasAnyPrefix(key string, prefixes []string) bool {
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(key, prefix) })
}
