package snapshot

import (
	"fmt"
	"strconv"

	corev1 "k8s.io/api/core/v1"

	"github.com/autoscale/autoscale/binpack/internal/resources"
	"github.com/autoscale/autoscale/internal/kubeobj"
)

// PodInfo is a pod with the data that the snapshot caches for it. The pod is bound to a node,
// nominated to one, or pending.
type PodInfo struct {
	object       *corev1.Pod
	id           ObjectID
	usage        *podUsage
	volumes      *podVolumes      // nil without attachable volumes and resource claims
	matches      *SelectorMatches // cache of Snapshot.MatchSelectors
	node         *NodeInfo
	listIndex    int32 // in Snapshot.podList
	nominated    bool
	terminating  bool
	hasDaemonSet bool // set by registerPod
}

// NewPodInfo returns the PodInfo of a pending pod, which ReadPod completes. It returns a value so that
// callers can allocate many at once.
func (s *Snapshot) NewPodInfo(pod *corev1.Pod) PodInfo { return PodInfo{object: pod, id: s.PodID(pod)} }

// NewReplicas returns count pending copies of original, which ReadPod has completed. Each copy has
// its own ephemeral volumes, named by an ordinal that starts at firstOrdinal.
func (s *Snapshot) NewReplicas(original *PodInfo, firstOrdinal, count int) ([]PodInfo, error) {
	replicas := make([]PodInfo, count)
	for i := range replicas {
		replicas[i] = PodInfo{object: original.object, usage: original.usage, matches: original.matches}
		if original.volumes != nil {
			replicas[i].id = ObjectID{"copy", strconv.Itoa(firstOrdinal + i)}
			if _, err := s.ReadPod(&replicas[i], true); err != nil {
				return nil, err
			}
		}
	}
	return replicas, nil
}

// PodID returns the identity of pod: that of Config.PodID, or else its namespace and name.
func (s *Snapshot) PodID(pod *corev1.Pod) ObjectID {
	if s.config.PodID != nil {
		return ObjectID{Name: s.config.PodID(pod)}
	}
	return newObjectID(&pod.ObjectMeta)
}

// Object returns the Pod.
func (p *PodInfo) Object() *corev1.Pod { return p.object }

// ID returns the pod's identity.
func (p *PodInfo) ID() ObjectID { return p.id }

// Node returns the node that the pod is bound or nominated to, or nil.
func (p *PodInfo) Node() *NodeInfo { return p.node }

// IsNominated reports whether the pod is nominated to Node, as opposed to bound.
func (p *PodInfo) IsNominated() bool { return p.nominated }

// IsTerminating reports whether a registered pod is being deleted.
func (p *PodInfo) IsTerminating() bool { return p.terminating }

// Requests returns the resources that the pod uses on its node.
func (p *PodInfo) Requests() resources.Requests { return p.usage.requests }

// assignedNodeName returns the node on which pod reserves resources, or "".
func assignedNodeName(pod *corev1.Pod) (nodeName string, nominated bool) {
	switch {
	case kubeobj.Finished(pod):
		return "", false
	case pod.Spec.NodeName != "":
		return pod.Spec.NodeName, false
	default:
		return pod.Status.NominatedNodeName, true
	}
}

func (s *Snapshot) wrapPodError(pod *corev1.Pod, err error) error {
	return fmt.Errorf("pod %s: %w", s.PodID(pod), err)
}
