package snapshot

import (
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	storagev1 "k8s.io/api/storage/v1"

	"github.com/autoscale/autoscale/binpack/internal/intern"
	"github.com/autoscale/autoscale/binpack/internal/resources"
	"github.com/autoscale/autoscale/internal/saturate"
)

// NodeInfo is a node with its pods and available resources. A node is absent, and takes part in no
// filter, while pods refer to it but the snapshot has no Node object for it.
type NodeInfo struct {
	available resources.Vector // allocatable minus requests; negative when overcommitted
	nodeState
	name                string
	template            *NodeTemplate // nil unless the node was created from a template
	pods                []*PodInfo
	nominatedPods       []*PodInfo
	attachments         *nodeAttachments // cache of volumeIndex.getNodeAttachments; nil when stale
	revision            uint64
	daemonSetPodCount   int32
	terminatingPodCount int32
	indexed             bool // whether it is in Snapshot.nodes
}

// nodeState is the part of a NodeInfo that comes from its Node object. It is zero for an absent node.
type nodeState struct {
	class       *nodeClass
	object      *corev1.Node // may be a template's; see NodeInfo.Object
	allocatable resources.Vector
	hostname    string
	hasHostname bool

	// What an upcoming node is expected to publish.
	csiNode        *storagev1.CSINode
	resourceSlices []*resourcev1.ResourceSlice
}

// nodeClass is shared by the nodes that differ only in name, hostname and resources, so that a
// nodePredicate is evaluated once for all of them.
type nodeClass struct {
	index      int
	labels     map[string]string // its hostname label is that of an arbitrary node of the class
	isTemplate bool

	// Of topologyIndex.domainSets[:checkedDomainSetCount], those that may include a node of the class.
	domainSets            []*eligibleDomains
	checkedDomainSetCount int
}

// Name returns the node's name.
func (n *NodeInfo) Name() string { return n.name }

// IsPresent reports whether the snapshot has a Node object for the node.
func (n *NodeInfo) IsPresent() bool { return n.class != nil }

// IsCordoned reports whether spec.unschedulable is set on a present node.
func (n *NodeInfo) IsCordoned() bool { return n.object.Spec.Unschedulable }

// Template returns the template from which the node was created, or nil for an existing node.
func (n *NodeInfo) Template() *NodeTemplate { return n.template }

// Object returns the Node. For a node created from a template, the first call builds it.
func (n *NodeInfo) Object() *corev1.Node {
	if n.template != nil && n.object == n.template.state.object {
		n.object = instantiateNode(n.object, n.name)
	}
	return n.object
}

// Label returns the value of one of the node's labels.
func (n *NodeInfo) Label(name string) (value string, found bool) {
	if name == corev1.LabelHostname {
		return n.hostname, n.hasHostname
	}
	value, found = n.class.labels[name]
	return value, found
}

// Zone returns the node's zone label, or "".
func (n *NodeInfo) Zone() string { return n.class.labels[corev1.LabelTopologyZone] }

// AddDomainsToKey appends the node's values for topologyKeys, so that nodes in the same domains have equal keys.
func (n *NodeInfo) AddDomainsToKey(key *intern.Key, topologyKeys []string) {
	for _, topologyKey := range topologyKeys {
		value, found := n.Label(topologyKey)
		key.AddBool(found)
		key.AddString(value)
	}
}

// ClassIndex is equal for nodes that differ only in name, hostname and resources. It is less than
// Snapshot.NodeClassCount.
func (n *NodeInfo) ClassIndex() int { return n.class.index }

// Allocatable returns the node's allocatable resources, which the caller must not modify.
func (n *NodeInfo) Allocatable() resources.Vector { return n.allocatable }

// Available returns Allocatable minus the requests of Pods. The caller must not modify it.
func (n *NodeInfo) Available() resources.Vector { return n.available }

// Pods returns the pods that are bound to the node. The slice is valid until the node changes.
func (n *NodeInfo) Pods() []*PodInfo { return n.pods }

// GrowPods preallocates for count more pods.
func (n *NodeInfo) GrowPods(count int) { n.pods = slices.Grow(n.pods, count) }

// DaemonSetPodCount returns how many of the node's registered pods belong to DaemonSets.
func (n *NodeInfo) DaemonSetPodCount() int { return int(n.daemonSetPodCount) }

// HasTerminatingPods reports whether one of the node's registered pods is being deleted.
func (n *NodeInfo) HasTerminatingPods() bool { return n.terminatingPodCount > 0 }

// HasNominatedPods reports whether a pending pod is nominated to the node.
func (n *NodeInfo) HasNominatedPods() bool { return len(n.nominatedPods) > 0 }

// Revision returns the snapshot's revision at the last change to the node or its pods.
func (n *NodeInfo) Revision() uint64 { return n.revision }

func (n *NodeInfo) recomputeAvailable() {
	n.available = append(n.available[:0], n.allocatable...)
	for _, pod := range n.pods {
		n.subtractRequests(pod.usage.requests)
	}
}

func (n *NodeInfo) subtractRequests(requests resources.Requests) {
	for _, request := range requests {
		for len(n.available) <= request.Resource {
			n.available = append(n.available, 0)
		}
		n.available[request.Resource] = saturate.Sub(n.available[request.Resource], request.Value)
	}
}

// addRequests releases the requests of a pod that is no longer in n.pods.
func (n *NodeInfo) addRequests(requests resources.Requests) {
	if slices.Contains(n.available, math.MinInt64) {
		n.recomputeAvailable() // a saturated subtraction cannot be reversed
		return
	}
	for _, request := range requests {
		n.available[request.Resource] += request.Value
	}
}
