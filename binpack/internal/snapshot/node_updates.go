package snapshot

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	storagev1 "k8s.io/api/storage/v1"

	"github.com/autoscale/autoscale/binpack/internal/resources"
	"github.com/autoscale/autoscale/internal/kubeobj"
)

// FindNode returns the node called name, and whether it is present.
func (s *Snapshot) FindNode(name string) (node *NodeInfo, present bool) {
	node = s.nodes[name]
	return node, node != nil && node.IsPresent()
}

// RequireNode returns the present node called name, or an error.
func (s *Snapshot) RequireNode(name string) (*NodeInfo, error) {
	if node, present := s.FindNode(name); present {
		return node, nil
	}
	return nil, fmt.Errorf("node %q is not in the cluster", name)
}

// findOrCreateNode returns the node called name, which is absent if it is new.
func (s *Snapshot) findOrCreateNode(name string) *NodeInfo {
	if node := s.nodes[name]; node != nil {
		return node
	}
	return &NodeInfo{name: name}
}

// ExistingNodes returns the present nodes in name order, except those created from a template.
func (s *Snapshot) ExistingNodes() []*NodeInfo {
	if s.existingNodes == nil {
		s.existingNodes = make([]*NodeInfo, 0, len(s.nodes))
		for _, node := range s.nodes {
			if node.IsPresent() && node.template == nil {
				s.existingNodes = append(s.existingNodes, node)
			}
		}
		slices.SortFunc(s.existingNodes, func(a, b *NodeInfo) int { return cmp.Compare(a.name, b.name) })
	}
	return s.existingNodes
}

// AllNodes yields ExistingNodes, and then the nodes created from templates.
func (s *Snapshot) AllNodes(yield func(*NodeInfo) bool) {
	for _, nodes := range [2][]*NodeInfo{s.ExistingNodes(), s.newNodes} {
		for _, node := range nodes {
			if !yield(node) {
				return
			}
		}
	}
}

// NodeClassCount returns the exclusive upper bound of NodeInfo.ClassIndex.
func (s *Snapshot) NodeClassCount() int { return s.nodeClasses.Len() }

// AddNode adds a node, or updates the one with the same name.
func (s *Snapshot) AddNode(object *corev1.Node) error { return s.putNode(object, nil) }

// AddUpcomingNode is AddNode for a node that has not registered yet. csiNode and resourceSlices,
// which may be nil, apply until the snapshot's objects have the node's own.
func (s *Snapshot) AddUpcomingNode(object *corev1.Node, csiNode *storagev1.CSINode, resourceSlices []*resourcev1.ResourceSlice) error {
	if err := s.putNode(object, csiNode); err != nil {
		return err
	}
	s.nodes[object.Name].resourceSlices = resourceSlices
	return nil
}

// RemoveNode makes a present node absent. Its pods stay bound to it.
func (s *Snapshot) RemoveNode(node *NodeInfo) { s.setNodeState(node, nodeState{}) }

// Cordon sets spec.unschedulable on node. It also adds the matching taint, which the node lifecycle
// controller adds only after a delay.
func (s *Snapshot) Cordon(node *NodeInfo) error {
	taint := unschedulableTaint()
	tainted := slices.ContainsFunc(node.object.Spec.Taints, func(other corev1.Taint) bool { return other.MatchTaint(&taint) })
	if tainted && node.IsCordoned() {
		return nil
	}
	cordoned := *node.object
	cordoned.Spec.Unschedulable = true
	if !tainted {
		cordoned.Spec.Taints = append(slices.Clip(cordoned.Spec.Taints), taint)
	}
	return s.putNode(&cordoned, node.csiNode)
}

// ExcludeNode sets node's allocatable pod count to zero, so that it accepts no pod. A taint would not
// do: pods may tolerate it, and it can change the domains of topology spread.
func (s *Snapshot) ExcludeNode(node *NodeInfo) {
	if state := node.nodeState; state.allocatable[resources.Pods] > 0 {
		state.allocatable = slices.Clone(state.allocatable)
		state.allocatable[resources.Pods] = 0
		s.setNodeState(node, state)
	}
}

func (s *Snapshot) putNode(object *corev1.Node, csiNode *storagev1.CSINode) error {
	if object.Name == "" {
		return errors.New("a node has no metadata.name")
	}
	state, err := s.parseNode(object, false)
	if err != nil {
		return fmt.Errorf("node %s: %w", object.Name, err)
	}
	node := s.findOrCreateNode(object.Name)
	state.csiNode, state.resourceSlices = csiNode, node.resourceSlices
	s.setNodeState(node, state)
	return nil
}

// parseNode converts object and interns its nodeClass. A template always has a hostname label.
func (s *Snapshot) parseNode(object *corev1.Node, isTemplate bool) (nodeState, error) {
	allocatable, err := s.resourceIndex.NewVector(kubeobj.Allocatable(object))
	if err != nil {
		return nodeState{}, fmt.Errorf("status.allocatable: %w", err)
	}
	hostname, hasHostname := object.Labels[corev1.LabelHostname]
	state := nodeState{object: object, allocatable: allocatable, hostname: hostname, hasHostname: hasHostname || isTemplate}

	key := &s.key
	key.Reset()
	key.AddBool(isTemplate)
	key.AddBool(state.hasHostname)
	key.AddBool(object.Spec.Unschedulable)
	key.AddLabels(object.Labels, corev1.LabelHostname)
	key.AddStrings(object.Status.DeclaredFeatures...)
	for i := range object.Spec.Taints {
		taint := &object.Spec.Taints[i]
		key.AddStrings(taint.Key, taint.Value, string(taint.Effect))
	}
	state.class = s.nodeClasses.Intern(*key, func() *nodeClass {
		return &nodeClass{index: s.nodeClasses.Len(), labels: maps.Clone(object.Labels), isTemplate: isTemplate}
	})
	return state, nil
}

// setNodeState adds, updates or, with a zero state, removes node. Its pods stay bound.
func (s *Snapshot) setNodeState(node *NodeInfo, state nodeState) {
	entry := undoEntry{operation: opSetNodeState, node: node}
	if node.IsPresent() && s.undoLog.isRecording() {
		entry.previousState = new(node.nodeState)
	}
	s.undoLog.record(entry)

	domainsChange := node.class != state.class || node.hostname != state.hostname
	if domainsChange && node.IsPresent() {
		s.updateNodeCounts(node, -1)
	}
	presenceChanges := node.IsPresent() != (state.class != nil)
	switch {
	case !presenceChanges:
	case node.template == nil:
		s.existingNodes = nil
	case node.IsPresent():
		s.newNodes = swapRemove(s.newNodes, node)
	default:
		s.newNodes = append(s.newNodes, node)
	}
	node.nodeState, node.attachments = state, nil
	node.recomputeAvailable()
	if domainsChange && node.IsPresent() {
		s.updateNodeCounts(node, +1)
	}
	s.markNodeChanged(node)
}

// updateNodeCounts adds node and its pods to the cluster-wide counters (delta +1), or removes them (-1).
func (s *Snapshot) updateNodeCounts(node *NodeInfo, delta int) {
	s.topology.updateEligibleDomains(node, delta)
	for _, pod := range node.pods {
		s.updatePodCounts(pod, node, delta)
	}
}

// markNodeChanged advances the revisions, and drops node from s.nodes once nothing refers to it.
func (s *Snapshot) markNodeChanged(node *NodeInfo) {
	s.revision++
	node.revision = s.revision
	referenced := node.IsPresent() || len(node.pods) > 0 || len(node.nominatedPods) > 0
	if referenced && !node.indexed {
		s.nodes[node.name] = node
	} else if !referenced && node.indexed {
		delete(s.nodes, node.name)
	}
	node.indexed = referenced
}
