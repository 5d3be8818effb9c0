package scheduler

import (
	"errors"
	"fmt"
	"slices"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	resourcehelper "k8s.io/component-helpers/resource"
	corev1helpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"github.com/autoscale/autoscale/internal/kubeobj"
)

// The requests that the LeastAllocated score assumes for a container without any.
const (
	defaultMilliCPU    = 100
	defaultMemoryBytes = 200 << 20
)

// Class holds the parsed constraints of pods with equal namespace, labels, controller and spec.
type Class struct {
	pod      *corev1.Pod
	requests []resourceAmount
	// scoredRequests and nonZeroRequests have CPU and memory, without and with the defaults.
	scoredRequests, nonZeroRequests [2]int64
	hostPorts                       []corev1.ContainerPort

	pinnedNodeName        string
	requiredNodeAffinity  nodeaffinity.RequiredNodeAffinity
	preferredNodeAffinity *nodeaffinity.PreferredSchedulingTerms

	requiredSpread, preferredSpread []*spreadConstraint
	affinityTerms                   []*affinityTerm
	// incomingTerms are the terms that select this class, among the scheduler's first checkedTermCount.
	incomingTerms    []*affinityTerm
	checkedTermCount int

	podCounts         map[*Node]podCounts
	infeasibleVersion int
}

// podCounts counts the pods of a class on a node. Topology spread ignores terminating pods, which
// are in total and not in active.
type podCounts struct{ total, active int }

// NewClass parses the constraints of a pod, whose namespace must be set. The class keeps the pointer.
func (s *Scheduler) NewClass(pod *corev1.Pod) (*Class, error) {
	if err := validateSpec(&pod.Spec); err != nil {
		return nil, err
	}
	class := &Class{
		pod:                  pod,
		requiredNodeAffinity: nodeaffinity.GetRequiredNodeAffinity(pod),
		podCounts:            map[*Node]podCounts{},
	}
	if err := errors.Join(class.parseNodeAffinity(), class.parseSpreadConstraints(), class.parseAffinityTerms()); err != nil {
		return nil, err
	}
	requests := resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{})
	class.requests = append(s.indexResources(requests), resourceAmount{podsIndex, 1})
	class.scoredRequests = cpuAndMemory(requests)
	class.nonZeroRequests = cpuAndMemory(resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{
		NonMissingContainerRequests: corev1.ResourceList{
			corev1.ResourceCPU:    *resource.NewMilliQuantity(defaultMilliCPU, resource.DecimalSI),
			corev1.ResourceMemory: *resource.NewQuantity(defaultMemoryBytes, resource.BinarySI),
		},
	}))
	class.hostPorts = listHostPorts(&pod.Spec)
	s.classes = append(s.classes, class)
	s.affinityTerms = append(s.affinityTerms, class.affinityTerms...)
	return class, nil
}

// PinClass returns a class for pods like those of base that accept only the named node.
func (s *Scheduler) PinClass(base *Class, nodeName string) *Class {
	class, _ := s.NewClass(base.pod) // it has been parsed before
	class.pinnedNodeName = nodeName
	return class
}

// validateSpec rejects negative requests, and the constraints that the model cannot evaluate.
func validateSpec(spec *corev1.PodSpec) error {
	if len(spec.ResourceClaims) > 0 {
		return errors.New("spec.resourceClaims: resource claims are not simulated")
	}
	for index, volume := range spec.Volumes {
		if volume.PersistentVolumeClaim != nil || volume.Ephemeral != nil {
			return fmt.Errorf("spec.volumes[%d]: persistent volumes are not simulated", index)
		}
	}
	for _, container := range slices.Concat(spec.InitContainers, spec.Containers) {
		for _, quantity := range container.Resources.Requests {
			if quantity.Sign() < 0 {
				return fmt.Errorf("container %q: resources.requests has a negative quantity", container.Name)
			}
		}
	}
	return nil
}

func cpuAndMemory(list corev1.ResourceList) [2]int64 {
	return [2]int64{
		cpuIndex:    kubeobj.Units(corev1.ResourceCPU, list[corev1.ResourceCPU]),
		memoryIndex: kubeobj.Units(corev1.ResourceMemory, list[corev1.ResourceMemory]),
	}
}

func (c *Class) parseNodeAffinity() error {
	affinity := c.pod.Spec.Affinity
	if affinity == nil || affinity.NodeAffinity == nil {
		return nil
	}
	if required := affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution; required != nil {
		if _, err := nodeaffinity.NewNodeSelector(required); err != nil {
			return fmt.Errorf("spec.affinity.nodeAffinity: %w", err)
		}
	}
	preferred, err := nodeaffinity.NewPreferredSchedulingTerms(affinity.NodeAffinity.PreferredDuringSchedulingIgnoredDuringExecution)
	if err != nil {
		return fmt.Errorf("spec.affinity.nodeAffinity: %w", err)
	}
	c.preferredNodeAffinity = preferred
	return nil
}

// listHostPorts returns the host ports of the containers and sidecars. An empty HostIP means all addresses.
func listHostPorts(spec *corev1.PodSpec) []corev1.ContainerPort {
	containers := slices.Clone(spec.Containers)
	for _, container := range spec.InitContainers {
		if kubeobj.IsSidecar(&container) {
			containers = append(containers, container)
		}
	}
	var ports []corev1.ContainerPort
	for _, container := range containers {
		for _, port := range container.Ports {
			if spec.HostNetwork {
				port.HostPort = port.ContainerPort
			}
			if port.Protocol == "" {
				port.Protocol = corev1.ProtocolTCP
			}
			if port.HostIP == "0.0.0.0" {
				port.HostIP = ""
			}
			if port.HostPort > 0 {
				ports = append(ports, port)
			}
		}
	}
	return ports
}

// dependsOnOtherPods reports whether binding another pod can make a node feasible for the class.
func (c *Class) dependsOnOtherPods() bool {
	return len(c.requiredSpread) > 0 || len(c.affinityTerms) > 0
}

// FitsCapacity reports whether the node has the resources and host ports for one more pod of the class.
func (c *Class) FitsCapacity(node *Node) bool {
	for _, request := range c.requests {
		if request.index >= len(node.allocatable) || request.amount > node.allocatable[request.index]-node.requested[request.index] {
			return false
		}
	}
	for _, port := range c.hostPorts {
		for _, used := range node.hostPorts {
			sameAddress := port.HostIP == used.HostIP || port.HostIP == "" || used.HostIP == ""
			if sameAddress && port.HostPort == used.HostPort && port.Protocol == used.Protocol {
				return false
			}
		}
	}
	return true
}

// MatchesNode reports whether the class accepts the node's labels, taints and cordon.
func (c *Class) MatchesNode(node *corev1.Node) bool {
	if node.Spec.Unschedulable && !c.tolerates(&corev1.Taint{Key: corev1.TaintNodeUnschedulable, Effect: corev1.TaintEffectNoSchedule}) {
		return false
	}
	return c.toleratesHardTaints(node) && c.matchesNodeAffinity(node)
}

func (c *Class) matchesNodeAffinity(node *corev1.Node) bool {
	if c.pinnedNodeName != "" && c.pinnedNodeName != node.Name {
		return false
	}
	matches, _ := c.requiredNodeAffinity.Match(node) // NewClass has rejected terms that do not parse
	return matches
}

func (c *Class) toleratesHardTaints(node *corev1.Node) bool {
	for index := range node.Spec.Taints {
		taint := &node.Spec.Taints[index]
		if taint.Effect != corev1.TaintEffectPreferNoSchedule && !c.tolerates(taint) {
			return false
		}
	}
	return true
}

func (c *Class) tolerates(taint *corev1.Taint) bool {
	return corev1helpers.TolerationsTolerateTaint(logr.Discard(), c.pod.Spec.Tolerations, taint, true)
}
