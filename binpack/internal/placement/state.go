package placement

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/autoscale/autoscale/binpack/internal/snapshot"
)

// Options holds the settings of one packing. binpack.Config documents the first three.
type Options struct {
	Limits   corev1.ResourceList
	MaxNodes *int
	Gang     func(*corev1.Pod) string
	// ExcludedNode is an existing node that takes no pods, or nil.
	ExcludedNode *snapshot.NodeInfo
}

// State is one packing under construction. Its methods do less work once its context is canceled, and
// the result must then be discarded.
type State struct {
	ctx      context.Context
	snapshot *snapshot.Snapshot
	options  Options

	// Set by ReadOffers.
	offers    []*Offer // in name order
	hasPrices bool
	limits    Limits

	// Set by ReadPods and Prepare.
	classes           []*PodClass
	skippedPods       []SkippedPod
	nominations       map[*snapshot.PodInfo]*snapshot.PodInfo // from a pending pod to its nominated copy in the snapshot
	nodesWithCapacity []*snapshot.NodeInfo                    // cache of NodesWithCapacity
	resourceWeights   []float64                               // by resource: one unit as a fraction of all requests
	claimSpecs        []*snapshot.ClaimSpec
	needsRevalidation bool
	emptySavepoint    Savepoint

	// The current plan.
	newNodes            []*snapshot.NodeInfo
	bindings            []Binding
	hasUnderfilledNodes bool

	// Used by findCandidates.
	nextSearchIndex int
	candidateBuffer []Candidate
}

// Binding is the placement of one pod of Class on Node.
type Binding struct {
	Class *PodClass
	Pod   *snapshot.PodInfo
	Node  *snapshot.NodeInfo
}

// New returns a State with no offers and no pods.
func New(ctx context.Context, cluster *snapshot.Snapshot, options Options) *State {
	return &State{ctx: ctx, snapshot: cluster, options: options}
}

// Canceled reports whether the context is done.
func (s *State) Canceled() bool { return s.ctx.Err() != nil }

// Snapshot returns the snapshot that the State changes.
func (s *State) Snapshot() *snapshot.Snapshot { return s.snapshot }

// NewNodes returns the added nodes in order of addition. The slice is valid until the next change.
func (s *State) NewNodes() []*snapshot.NodeInfo { return s.newNodes }

// Bindings returns the bindings in the order in which they were made. The slice is valid until the next change.
func (s *State) Bindings() []Binding { return s.bindings }

// UsableNodes returns the existing nodes, except Options.ExcludedNode, and then the new nodes.
func (s *State) UsableNodes() []*snapshot.NodeInfo {
	nodes := slices.Concat(s.snapshot.ExistingNodes(), s.newNodes)
	return slices.DeleteFunc(nodes, func(node *snapshot.NodeInfo) bool { return node == s.options.ExcludedNode })
}

// NeedsRevalidation reports whether adding a node can invalidate earlier bindings.
func (s *State) NeedsRevalidation() bool { return s.needsRevalidation }

// HasUnderfilledNodes reports whether the filters have rejected an assigned or bound pod at any time, so
// that a new node may be larger than its pods need.
func (s *State) HasUnderfilledNodes() bool { return s.hasUnderfilledNodes }

// Cost returns the sum of the prices of the new nodes.
func (s *State) Cost() (cost float64) {
	for _, node := range s.newNodes {
		cost += s.OfferFor(node).Price
	}
	return cost
}

// Filter runs all filters for the next unplaced pod of class on node.
func (s *State) Filter(class *PodClass, node *snapshot.NodeInfo) snapshot.Status {
	return s.snapshot.Filter(&class.Constraints, class.nextPod(), node)
}

// Place binds the next unplaced pod of class to node, which Filter must have accepted.
func (s *State) Place(class *PodClass, node *snapshot.NodeInfo) {
	pod := class.nextPod()
	if nominated := s.nominations[pod]; nominated != nil {
		s.snapshot.Unbind(nominated)
	}
	s.snapshot.Bind(pod, node)
	s.bindings = append(s.bindings, Binding{class, pod, node})
	class.placedCount++
}

// AddNode adds a node of offer with its daemon pods. It consumes the limits without checking them.
func (s *State) AddNode(offer *Offer) *snapshot.NodeInfo {
	node := s.snapshot.AddNodeFromTemplate(offer.Template, offer.nodeCount+1)
	s.updateNodeCount(offer, +1)
	s.newNodes = append(s.newNodes, node)
	return node
}

func (s *State) updateNodeCount(offer *Offer, delta int) {
	offer.nodeCount += delta
	s.limits.Consume(offer, delta)
}

// ForEachOffer calls visit with a new node of each offer in turn, and rolls back after each call.
func (s *State) ForEachOffer(visit func(offer *Offer, node *snapshot.NodeInfo)) {
	for _, offer := range s.offers {
		if s.Canceled() {
			return
		}
		savepoint := s.Savepoint()
		visit(offer, s.AddNode(offer))
		s.RollbackTo(savepoint)
	}
}

// PlacedPods returns the pods on a new node, except its daemon pods.
func PlacedPods(newNode *snapshot.NodeInfo) []*snapshot.PodInfo {
	return newNode.Pods()[newNode.Template().DaemonPodCount():]
}

func isEmpty(newNode *snapshot.NodeInfo) bool { return len(PlacedPods(newNode)) == 0 }

// RemoveEmptyNodes removes the nodes that were added after since and have only daemon pods.
func (s *State) RemoveEmptyNodes(since Savepoint) {
	keptNodes := s.newNodes[:since.nodeCount]
	for _, node := range s.newNodes[since.nodeCount:] {
		if !isEmpty(node) {
			keptNodes = append(keptNodes, node)
			continue
		}
		for _, pod := range slices.Backward(node.Pods()) {
			s.snapshot.Unbind(pod)
		}
		s.snapshot.RemoveNode(node)
		s.updateNodeCount(s.OfferFor(node), -1)
	}
	s.newNodes = keptNodes
}

// Savepoint is a position in a State's history.
type Savepoint struct{ snapshotSavepoint, nodeCount, bindingCount int }

// Savepoint returns the current position.
func (s *State) Savepoint() Savepoint {
	return Savepoint{s.snapshot.Savepoint(), len(s.newNodes), len(s.bindings)}
}

// EmptySavepoint returns the position after Prepare, with no new nodes and no bindings.
func (s *State) EmptySavepoint() Savepoint { return s.emptySavepoint }

// BindingsSince returns the suffix of Bindings that was made after savepoint.
func (s *State) BindingsSince(savepoint Savepoint) []Binding {
	return s.bindings[savepoint.bindingCount:]
}

// RollbackTo undoes the nodes and bindings added after savepoint.
func (s *State) RollbackTo(savepoint Savepoint) {
	s.snapshot.RollbackTo(savepoint.snapshotSavepoint)
	for _, node := range s.newNodes[savepoint.nodeCount:] {
		s.updateNodeCount(s.OfferFor(node), -1)
	}
	for _, binding := range s.BindingsSince(savepoint) {
		binding.Class.placedCount--
	}
	s.newNodes, s.bindings = s.newNodes[:savepoint.nodeCount], s.bindings[:savepoint.bindingCount]
}

// Reset undoes all nodes and bindings, and then adds an empty node for each element of nodeOffers.
func (s *State) Reset(nodeOffers []*Offer) {
	s.RollbackTo(s.emptySavepoint)
	for _, offer := range nodeOffers {
		s.AddNode(offer)
	}
}
