package scaleup

import (
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/autoscale/autoscale/binpack"
	"github.com/autoscale/autoscale/internal/sliceutil"
	"github.com/autoscale/autoscale/nodegroup/internal/clusterstate"
	"github.com/autoscale/autoscale/nodegroup/internal/nodetemplate"
	"github.com/autoscale/autoscale/nodegroup/internal/simulation"
)

// The relative differences that similar groups may have. Nodes of one instance type differ slightly in
// memory capacity, and prices differ between zones.
const (
	maxMemoryCapacityDifference = 0.015
	maxPriceDifference          = 0.05
)

// findSimilarGroups returns those of groups that are reference or similar to it.
func (p *Planner) findSimilarGroups(reference *clusterstate.Group, groups []*clusterstate.Group) []*clusterstate.Group {
	return sliceutil.Filter(groups, func(other *clusterstate.Group) bool { return other == reference || p.isSimilar(reference, other) })
}

// isSimilar reports whether other launches the same nodes as reference at about the same price, in any zone.
func (p *Planner) isSimilar(reference, other *clusterstate.Group) bool {
	if reference.Settings.ZeroOrMaxNodeScaling || other.Settings.ZeroOrMaxNodeScaling || other.NeedsCreation() {
		return false
	}
	if (reference.HourlyPrice == nil) != (other.HourlyPrice == nil) || !isClose(reference.Price(), other.Price(), maxPriceDifference) {
		return false
	}
	a, b := reference.NextNodeTemplate(), other.NextNodeTemplate()
	return haveSimilarCapacity(a, b) && simulation.HaveSameSizeAndTaints(a, b) && p.isLabelSubset(a.Labels, b.Labels) && p.isLabelSubset(b.Labels, a.Labels)
}

func isClose(a, b, maxRelativeDifference float64) bool {
	return math.Abs(a-b) <= maxRelativeDifference*max(a, b)
}

// haveSimilarCapacity compares only CPU, memory and GPUs, because a real node lists resources that a
// provider's template does not.
func haveSimilarCapacity(nodeA, nodeB *corev1.Node) bool {
	a, b := binpack.AmountsFromList(nodeA.Status.Capacity), binpack.AmountsFromList(nodeB.Status.Capacity)
	return a.GPUs == b.GPUs && a.MilliCPU == b.MilliCPU && isClose(float64(a.Memory), float64(b.Memory), maxMemoryCapacityDifference)
}

// isLabelSubset reports whether superset has each label of subset that balancing does not ignore.
func (p *Planner) isLabelSubset(subset, superset map[string]string) bool {
	for key, value := range subset {
		if actual, found := superset[key]; found && actual == value {
			continue
		}
		if !isZoneOrPoolLabel(key) && !slices.Contains(p.settings.BalanceIgnores, key) {
			return false
		}
	}
	return true
}

func isZoneOrPoolLabel(key string) bool {
	return nodetemplate.HasAnyPrefix(key, []string{
		corev1.LabelHostname, "topology.", "failure-domain.beta.kubernetes.io/", "pool", "agentpool",
		"eks.amazonaws.com/nodegroup", "eks.amazonaws.com/sourceLaunchTemplate", "alpha.eksctl.io/nodegroup-name",
		"alpha.eksctl.io/instance-id", "k8s.amazonaws.com/eniConfig", "cloud.google.com/gke-nodepool",
		"kubernetes.azure.com/agentpool", "kops.k8s.io/instancegroup", "worker.gardener.cloud/pool", "cluster.x-k8s.io/",
	})
}
