package snapshot

import (
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	declaredtypes "k8s.io/component-helpers/nodedeclaredfeatures/types"

	"github.com/autoscale/autoscale/binpack/internal/intern"
	"github.com/autoscale/autoscale/binpack/internal/resources"
)

// Config holds a Snapshot's settings. binpack.ClusterConfig documents them.
type Config struct {
	FeatureGates resources.FeatureGates
	Filters      []CustomFilter
	Devices      DeviceAllocator          // optional
	PodID        func(*corev1.Pod) string // optional
}

// Snapshot is a mutable model of a cluster. It is not safe for concurrent use, even by queries,
// because they fill its caches.
type Snapshot struct {
	config  Config
	objects Objects // all kinds except Nodes and Pods

	nodes         map[string]*NodeInfo // includes absent nodes that pods refer to
	existingNodes []*NodeInfo          // cache of ExistingNodes; nil when stale
	newNodes      []*NodeInfo          // added by AddNodeFromTemplate

	pods           map[ObjectID]*PodInfo
	podList        []*PodInfo // the values of pods; iterating in insertion order has better locality
	lowestPriority int32

	namespaceLabels map[string]labels.Set
	volumes         *volumeIndex            // cache of volumeIndex
	localVolumes    localVolumeIndex        // cache of FindLocalVolume
	podsByClaim     map[ObjectID][]*PodInfo // only pods on present nodes
	podsByDaemonSet map[ObjectID][]*PodInfo

	resourceIndex resources.Index
	nodeClasses   intern.Table[nodeClass]
	podUsages     intern.Table[podUsage]
	rules         intern.Table[schedulingRules]
	predicates    intern.Table[nodePredicate]
	topology      topologyIndex

	undoLog  undoLog
	revision uint64

	// Scratch space, so that reading a pod allocates nothing.
	key          intern.Key
	featureInput declaredtypes.PodInfo
}

// New builds a snapshot of objects.
func New(objects Objects, config Config) (*Snapshot, error) {
	s := &Snapshot{config: config}
	merged, err := s.objects.merge(objects)
	if err != nil {
		return nil, err
	}
	if err := s.rebuild(merged); err != nil {
		return nil, err
	}
	return s, nil
}

// Refresh replaces each kind that is not nil in objects. No transaction may be open.
func (s *Snapshot) Refresh(objects Objects) error {
	if s.undoLog.isRecording() {
		return errors.New("cannot refresh a cluster while a mark is open")
	}
	merged, err := s.objects.merge(objects)
	if err != nil {
		return err
	}
	if objects.Nodes != nil || objects.Pods != nil || objects.Namespaces != nil {
		return s.rebuild(merged)
	}
	s.objects, s.volumes = merged, nil
	s.revision++
	return nil
}

// rebuild recreates every index from objects. If objects.Nodes or objects.Pods is nil, the current
// ones are kept. On an error the snapshot is unchanged.
func (s *Snapshot) rebuild(objects Objects) error {
	previous := *s
	*s = Snapshot{
		config:          previous.config,
		objects:         objects,
		nodes:           make(map[string]*NodeInfo, len(objects.Nodes)),
		pods:            make(map[ObjectID]*PodInfo, len(objects.Pods)),
		podList:         make([]*PodInfo, 0, len(objects.Pods)),
		namespaceLabels: make(map[string]labels.Set, len(objects.Namespaces)),
		podsByClaim:     map[ObjectID][]*PodInfo{},
		podsByDaemonSet: map[ObjectID][]*PodInfo{},
		resourceIndex:   resources.NewIndex(),
		undoLog:         undoLog{lastID: previous.undoLog.lastID},
		revision:        previous.revision + 1,
	}
	s.objects.Nodes, s.objects.Pods = nil, nil
	for _, namespace := range objects.Namespaces {
		s.namespaceLabels[namespace.Name] = labels.Merge(namespace.Labels, labels.Set{corev1.LabelMetadataName: namespace.Name})
	}
	err := s.loadNodes(objects.Nodes, &previous)
	if err == nil {
		err = s.loadPods(objects.Pods, &previous)
	}
	if err != nil {
		*s = previous
	}
	return err
}

// loadNodes adds nodes, or the nodes of previous if nodes is nil.
func (s *Snapshot) loadNodes(nodes []*corev1.Node, previous *Snapshot) error {
	if nodes == nil {
		for _, node := range previous.ExistingNodes() {
			if err := s.AddUpcomingNode(node.object, node.csiNode, node.resourceSlices); err != nil {
				return err
			}
		}
	}
	for _, object := range nodes {
		if s.nodes[object.Name] != nil {
			return fmt.Errorf("node %s is listed twice", object.Name)
		}
		if err := s.putNode(object, nil); err != nil {
			return err
		}
	}
	return nil
}

// podSlabSize is the number of PodInfos in one allocation. A slab is freed only with its last pod.
const podSlabSize = 128

// loadPods adds the bound and nominated pods among pods, or the pods of previous if pods is nil.
func (s *Snapshot) loadPods(pods []*corev1.Pod, previous *Snapshot) error {
	if pods == nil {
		for _, pod := range previous.podList {
			if err := s.insertPod(&PodInfo{object: pod.object, id: pod.id, nominated: pod.nominated}, pod.node.name); err != nil {
				return err
			}
		}
	}
	var slab []PodInfo
	usages := make([]*podUsage, len(pods))
	for i, firstEquivalent := range deduplicateUsage(pods) {
		if len(slab) == 0 {
			slab = make([]PodInfo, min(len(pods)-i, podSlabSize))
		}
		pod := &slab[0]
		slab = slab[1:]
		nodeName, nominated := assignedNodeName(pods[i])
		*pod = PodInfo{object: pods[i], id: s.PodID(pods[i]), nominated: nominated, usage: usages[firstEquivalent]}
		countBefore := len(s.pods)
		if err := s.insertPod(pod, nodeName); err != nil {
			return err
		}
		if len(s.pods) == countBefore {
			return fmt.Errorf("pod %s is listed twice", pod.id)
		}
		usages[i] = pod.usage
	}
	return nil
}

// Compact rebuilds the snapshot once most interned values belong to removed pods and nodes. That
// invalidates every NodeInfo and PodInfo. It does nothing while a transaction is open.
func (s *Snapshot) Compact() error {
	// Far above what live objects intern, so that the cost of a rebuild is amortized.
	const minInternedCount, maxInternedPerObject = 4096, 8
	internedCount := s.nodeClasses.Len() + s.podUsages.Len() + s.rules.Len() + s.predicates.Len() + s.topology.size()
	if s.undoLog.isRecording() || internedCount < minInternedCount+maxInternedPerObject*(len(s.nodes)+len(s.pods)) {
		return nil
	}
	return s.rebuild(s.objects)
}

// Revision increases with every change, including a rollback.
func (s *Snapshot) Revision() uint64 { return s.revision }

// ResourceIndex returns the index of the snapshot's resource vectors and requests.
func (s *Snapshot) ResourceIndex() *resources.Index { return &s.resourceIndex }

// LowestPriority returns a lower bound on the priorities of the snapshot's pods.
func (s *Snapshot) LowestPriority() int32 { return s.lowestPriority }
