package proportional

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/autoscale/autoscale/internal/kubeobj"
	"github.com/autoscale/autoscale/internal/saturate"
)

const notNegative = "must not be negative"

// A Policy maps a cluster's size to replicas. Set exactly one of Linear and Ladder.
type Policy struct {
	Linear *Linear
	Ladder *Ladder
	// IncludeUnschedulableNodes also counts nodes that are cordoned or not Ready.
	IncludeUnschedulableNodes bool
}

// Config holds the optional settings.
type Config struct {
	// NodeSelector limits the nodes that count. Nil selects them all.
	NodeSelector labels.Selector
}

// A Size is what was counted of a cluster.
type Size struct {
	Nodes int64
	// Cores is the sum of the nodes' allocatable CPU, rounded up.
	Cores int64
}

// A Reason says what set the replica count.
type Reason string

const (
	// ReasonNodes means that the nodes ask for at least as many replicas as the cores.
	ReasonNodes Reason = "Nodes"
	// ReasonCores means that the cores ask for more replicas than the nodes.
	ReasonCores Reason = "Cores"
	// ReasonSinglePointOfFailure means that the count was raised to two.
	ReasonSinglePointOfFailure Reason = "SinglePointOfFailure"
	// ReasonMinimum means that the count was raised to the minimum.
	ReasonMinimum Reason = "Minimum"
	// ReasonMaximum means that the count was cut to the maximum.
	ReasonMaximum Reason = "Maximum"
)

// A Decision is a replica count and how it came about.
type Decision struct {
	Replicas int32
	Reason   Reason
	Size     Size
	// ForNodes and ForCores are what each measure asks for, before any limit.
	ForNodes, ForCores int32
}

// Decide returns the replicas for a cluster of these nodes. No nodes is a size
// like any other, so call it only once the cache that lists them has synced.
func Decide(nodes []*corev1.Node, policy Policy, config Config) (Decision, error) {
	size, err := Count(nodes, policy.IncludeUnschedulableNodes, config)
	if err != nil {
		return Decision{}, err
	}
	return Replicas(size, policy)
}

// Count measures the selected nodes that are Ready and not cordoned, or with
// includeUnschedulable all of the selected nodes.
func Count(nodes []*corev1.Node, includeUnschedulable bool, config Config) (Size, error) {
	var count, millicores int64
	for i, node := range nodes {
		if node == nil {
			return Size{}, field.Required(field.NewPath("nodes").Index(i), "must not be nil")
		}
		if !includeUnschedulable && !isSchedulable(node) {
			continue
		}
		if config.NodeSelector != nil && !config.NodeSelector.Matches(labels.Set(node.Labels)) {
			continue
		}
		allocatable := kubeobj.Allocatable(node)
		cpu := saturate.Milli(allocatable[corev1.ResourceCPU])
		if cpu < 0 {
			path := field.NewPath("nodes").Key(node.Name).Child("status", "allocatable", "cpu")
			return Size{}, field.Invalid(path, allocatable.Cpu().String(), notNegative)
		}
		count, millicores = count+1, saturate.Add(millicores, cpu)
	}
	return Size{Nodes: count, Cores: saturate.MulDivCeil(millicores, 1, 1000)}, nil
}

// Replicas applies a policy to a size that has been counted already.
func Replicas(size Size, policy Policy) (Decision, error) {
	switch {
	case size.Nodes < 0 || size.Cores < 0:
		return Decision{}, field.Invalid(field.NewPath("size"), size, notNegative)
	case (policy.Linear == nil) == (policy.Ladder == nil):
		return Decision{}, field.Required(field.NewPath("policy"), "exactly one of Linear and Ladder")
	case policy.Linear != nil:
		return policy.Linear.decide(size)
	}
	return policy.Ladder.decide(size)
}

func isSchedulable(node *corev1.Node) bool {
	return !node.Spec.Unschedulable && kubeobj.IsNodeReady(node)
}

func selectLarger(size Size, forNodes, forCores int32) Decision {
	decision := Decision{Replicas: forNodes, Reason: ReasonNodes, Size: size, ForNodes: forNodes, ForCores: forCores}
	if forCores > forNodes {
		decision.Replicas, decision.Reason = forCores, ReasonCores
	}
	return decision
}
