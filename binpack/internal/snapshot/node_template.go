package snapshot

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/autoscale/autoscale/internal/kubeobj"
	"github.com/autoscale/autoscale/internal/sliceutil"
)

// TemplateSpec describes the nodes of one offer. binpack.Offer documents the fields.
type TemplateSpec struct {
	// Index is returned by NodeTemplate.Index, so that the caller can map a node back to its offer.
	Index          int
	Name           string
	Node           *corev1.Node
	CSINode        *storagev1.CSINode
	ResourceSlices []*resourcev1.ResourceSlice
	StaticPods     []*corev1.Pod
}

// NodeTemplate creates identical new nodes, each with its DaemonSet and static pods.
type NodeTemplate struct {
	index      int
	name       string
	state      nodeState
	daemonPods []PodInfo // DaemonSet pods, then static pods
	// sampleNode is a node of the template that is in no snapshot. Its available resources exclude
	// the requests of daemonPods.
	sampleNode *NodeInfo

	sliceTemplates []*resourcev1.ResourceSlice // from the TemplateSpec, or inferred
	sampleSlices   []*resourcev1.ResourceSlice // sliceTemplates as sampleNode would publish them
}

// NewTemplate parses spec. daemonSets comes from ReadDaemonSets.
func (s *Snapshot) NewTemplate(spec TemplateSpec, daemonSets []DaemonSetPod) (*NodeTemplate, error) {
	state, err := s.parseNode(spec.Node, true)
	if err != nil {
		return nil, fmt.Errorf("Template.%w", err)
	}
	if _, found := kubeobj.Allocatable(spec.Node)[corev1.ResourcePods]; !found {
		return nil, errors.New("the Template has no status.allocatable.pods")
	}
	state.csiNode = spec.CSINode
	t := &NodeTemplate{index: spec.Index, name: spec.Name, state: state, sliceTemplates: spec.ResourceSlices}
	t.sampleNode = &NodeInfo{name: s.findUnusedNodeName(t, 1), template: t, nodeState: state}
	t.sampleNode.hostname = t.sampleNode.name
	if s.config.Devices != nil {
		if t.sliceTemplates == nil {
			t.sliceTemplates = s.inferResourceSlices(spec.Node)
		}
		t.sampleSlices = t.NewResourceSlices(t.sampleNode.name)
	}

	for i := range daemonSets {
		if findRejection(daemonSets[i].predicates, t.sampleNode) == nil {
			t.daemonPods = append(t.daemonPods, daemonSets[i].pod)
		}
	}
	for _, pod := range spec.StaticPods {
		usage, err := s.internUsage(pod, false)
		if err != nil {
			return nil, err
		}
		t.daemonPods = append(t.daemonPods, PodInfo{object: pod, usage: usage})
	}
	t.sampleNode.recomputeAvailable()
	for i := range t.daemonPods {
		t.sampleNode.subtractRequests(t.daemonPods[i].usage.requests)
	}
	return t, nil
}

// findUnusedNodeName returns "<template>-new-<n>" for the least n >= ordinal that no node has.
func (s *Snapshot) findUnusedNodeName(t *NodeTemplate, ordinal int) string {
	for ; ; ordinal++ {
		if name := t.name + "-new-" + strconv.Itoa(ordinal); s.nodes[name] == nil {
			return name
		}
	}
}

// AddNodeFromTemplate adds a node of t with its daemon pods. Its name ends in ordinal, or in the next
// unused number.
func (s *Snapshot) AddNodeFromTemplate(t *NodeTemplate, ordinal int) *NodeInfo {
	node := &NodeInfo{name: s.findUnusedNodeName(t, ordinal), template: t}
	state := t.state
	state.hostname = node.name
	s.setNodeState(node, state)
	for i := range t.daemonPods {
		s.MatchSelectors(&t.daemonPods[i]) // cached in the template, so that each copy inherits it
	}
	pods := slices.Clone(t.daemonPods)
	for i := range pods {
		pods[i].volumes = newPodVolumes(pods[i].object, pods[i].usage)
		s.Bind(&pods[i], node)
	}
	return node
}

// Index returns TemplateSpec.Index.
func (t *NodeTemplate) Index() int { return t.index }

// SampleNode returns a node of the template that is in no snapshot, for reading labels and resources.
func (t *NodeTemplate) SampleNode() *NodeInfo { return t.sampleNode }

// DaemonPodCount returns the number of DaemonSet and static pods. They come first in a new node's Pods.
func (t *NodeTemplate) DaemonPodCount() int { return len(t.daemonPods) }

// NewNodeObject returns a deep copy of the Node that the template creates for nodeName.
func (t *NodeTemplate) NewNodeObject(nodeName string) *corev1.Node {
	return instantiateNode(t.state.object, nodeName).DeepCopy()
}

// instantiateNode returns template with name as its name, UID and hostname. It shares template's memory.
func instantiateNode(template *corev1.Node, name string) *corev1.Node {
	nodeLabels := make(map[string]string, len(template.Labels)+1)
	maps.Copy(nodeLabels, template.Labels)
	nodeLabels[corev1.LabelHostname] = name
	return &corev1.Node{
		TypeMeta:   template.TypeMeta,
		ObjectMeta: metav1.ObjectMeta{Name: name, UID: types.UID(name), Labels: nodeLabels, Annotations: template.Annotations},
		Spec:       corev1.NodeSpec{Taints: template.Spec.Taints, Unschedulable: template.Spec.Unschedulable},
		Status:     template.Status,
	}
}

// NewDaemonPods returns copies of the template's DaemonSet and static pods, running on nodeName.
func (t *NodeTemplate) NewDaemonPods(nodeName string) (pods []*corev1.Pod) {
	for i := range t.daemonPods {
		pod := t.daemonPods[i].object.DeepCopy()
		pod.Name += "-" + nodeName
		// Two DaemonSets, or a DaemonSet and a static pod, may have the same name.
		for slices.ContainsFunc(pods, func(other *corev1.Pod) bool { return other.Name == pod.Name && other.Namespace == pod.Namespace }) {
			pod.Name += "-2"
		}
		pod.UID = types.UID(pod.Namespace + "/" + pod.Name)
		pod.Spec.NodeName = nodeName
		pod.Status = corev1.PodStatus{Phase: corev1.PodRunning}
		pods = append(pods, pod)
	}
	return pods
}

// NewCSINode returns a copy of the template's CSINode for nodeName, or nil if it has none.
func (t *NodeTemplate) NewCSINode(nodeName string) *storagev1.CSINode {
	if t.state.csiNode == nil {
		return nil
	}
	csiNode := t.state.csiNode.DeepCopy()
	csiNode.Name = nodeName
	return csiNode
}

// InferCSINodes gives each of templates that has no CSINode the drivers of the existing nodes. A driver's
// attach limit is the minimum among the nodes of the same instance type, or else among all nodes.
func (s *Snapshot) InferCSINodes(templates []*NodeTemplate) {
	templates = sliceutil.Filter(templates, func(t *NodeTemplate) bool { return t.state.csiNode == nil })
	if len(templates) == 0 {
		return
	}
	allDrivers, driversByInstanceType := minLimitDrivers{}, map[string]minLimitDrivers{}
	for _, csiNode := range s.objects.CSINodes {
		allDrivers.add(csiNode)
		node, present := s.FindNode(csiNode.Name)
		if !present {
			continue
		}
		if instanceType, _ := node.Label(corev1.LabelInstanceTypeStable); instanceType != "" {
			if driversByInstanceType[instanceType] == nil {
				driversByInstanceType[instanceType] = minLimitDrivers{}
			}
			driversByInstanceType[instanceType].add(csiNode)
		}
	}
	if len(allDrivers) == 0 {
		return
	}
	for _, t := range templates {
		drivers := maps.Clone(allDrivers)
		maps.Copy(drivers, driversByInstanceType[t.state.object.Labels[corev1.LabelInstanceTypeStable]])
		inferred := &storagev1.CSINode{}
		for _, name := range slices.Sorted(maps.Keys(drivers)) {
			inferred.Spec.Drivers = append(inferred.Spec.Drivers, drivers[name])
		}
		t.state.csiNode, t.sampleNode.csiNode = inferred, inferred
	}
}

// minLimitDrivers holds, by driver name, the entry with the lowest attach limit among some CSINodes.
type minLimitDrivers map[string]storagev1.CSINodeDriver

func (m minLimitDrivers) add(csiNode *storagev1.CSINode) {
	for _, driver := range csiNode.Spec.Drivers {
		if lowest, found := m[driver.Name]; !found || readAttachLimit(&driver) < readAttachLimit(&lowest) {
			m[driver.Name] = storagev1.CSINodeDriver{Name: driver.Name, Allocatable: driver.Allocatable}
		}
	}
}
