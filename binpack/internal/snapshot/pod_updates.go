package snapshot

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	schedulinghelpers "k8s.io/component-helpers/scheduling/corev1"
)

// FindPod returns the registered pod with the given id, or nil.
func (s *Snapshot) FindPod(id ObjectID) *PodInfo { return s.pods[id] }

// AddPod adds or updates pod on the node that it is bound or nominated to. If it has finished or has
// no node, AddPod removes it. It calls Compact.
func (s *Snapshot) AddPod(pod *corev1.Pod) error {
	nodeName, nominated := assignedNodeName(pod)
	if nodeName == "" {
		s.RemovePod(pod)
		return nil
	}
	if err := s.Compact(); err != nil {
		return err
	}
	return s.replacePod(pod, nodeName, nominated)
}

// AddPodToNode adds pod to node, or moves it there, regardless of spec.nodeName and of the filters.
func (s *Snapshot) AddPodToNode(pod *corev1.Pod, node *NodeInfo) error {
	return s.replacePod(pod, node.name, false)
}

// SyncNomination records the status.nominatedNodeName of a pending pod, if it has one. It returns the
// snapshot's nominated copy of the pod, which may come from an earlier AddPod, or nil.
func (s *Snapshot) SyncNomination(pod *PodInfo) (*PodInfo, error) {
	if nodeName, nominated := assignedNodeName(pod.object); nominated && nodeName != "" {
		if err := s.replacePod(pod.object, nodeName, true); err != nil {
			return nil, err
		}
	}
	return s.pods[pod.id], nil
}

// RemovePod removes the pod that has pod's identity, if there is one.
func (s *Snapshot) RemovePod(pod *corev1.Pod) {
	if registered := s.pods[s.PodID(pod)]; registered != nil {
		s.Unbind(registered)
		s.unregisterPod(registered)
	}
}

func (s *Snapshot) replacePod(pod *corev1.Pod, nodeName string, nominated bool) error {
	// Parse first, so that an invalid update leaves the previous pod in place.
	usage, err := s.internUsage(pod, true)
	if err != nil {
		return err
	}
	s.RemovePod(pod)
	return s.insertPod(&PodInfo{object: pod, id: s.PodID(pod), nominated: nominated, usage: usage}, nodeName)
}

// insertPod completes, registers and binds pod, whose usage may be nil.
func (s *Snapshot) insertPod(pod *PodInfo, nodeName string) error {
	if pod.usage == nil {
		usage, err := s.internUsage(pod.object, true)
		if err != nil {
			return err
		}
		pod.usage = usage
	}
	pod.terminating = pod.object.DeletionTimestamp != nil
	pod.volumes = newPodVolumes(pod.object, pod.usage)
	s.lowestPriority = min(s.lowestPriority, schedulinghelpers.PodPriority(pod.object))
	s.registerPod(pod)
	s.Bind(pod, s.findOrCreateNode(nodeName))
	return nil
}

// registerPod indexes pod by identity, labels and DaemonSet. Pods that a packing binds
// temporarily are not registered.
func (s *Snapshot) registerPod(pod *PodInfo) {
	s.undoLog.record(undoEntry{operation: opRegisterPod, pod: pod})
	s.pods[pod.id] = pod
	pod.listIndex = int32(len(s.podList))
	s.podList = append(s.podList, pod)
	s.topology.indexPod(pod)
	if daemonSet, found := findDaemonSet(pod.object); found {
		pod.hasDaemonSet = true
		s.podsByDaemonSet[daemonSet] = append(s.podsByDaemonSet[daemonSet], pod)
	}
}

func (s *Snapshot) unregisterPod(pod *PodInfo) {
	s.undoLog.record(undoEntry{operation: opUnregisterPod, pod: pod})
	delete(s.pods, pod.id)
	lastIndex := len(s.podList) - 1
	lastPod := s.podList[lastIndex]
	lastPod.listIndex = pod.listIndex
	s.podList[pod.listIndex] = lastPod
	s.podList = slices.Delete(s.podList, lastIndex, lastIndex+1)
	s.topology.unindexPod(pod)
	if daemonSet, found := findDaemonSet(pod.object); found {
		removeFromIndex(s.podsByDaemonSet, daemonSet, pod)
	}
}

// Bind assigns pod, which must have no node, to node without running the filters.
func (s *Snapshot) Bind(pod *PodInfo, node *NodeInfo) {
	s.undoLog.record(undoEntry{operation: opBind, pod: pod})
	pod.node = node
	if pod.nominated {
		node.nominatedPods = append(node.nominatedPods, pod)
	} else {
		s.attachPod(pod, node)
	}
	s.markNodeChanged(node)
}

// Unbind removes pod from its node. A registered pod stays registered.
func (s *Snapshot) Unbind(pod *PodInfo) {
	node := pod.node
	s.undoLog.record(undoEntry{operation: opUnbind, pod: pod, node: node})
	if pod.nominated {
		node.nominatedPods = swapRemove(node.nominatedPods, pod)
	} else {
		s.detachPod(pod, node)
	}
	pod.node = nil
	s.markNodeChanged(node)
}

// BindReplacement binds replacement, which ReadPod has completed, to node, and registers it in place of
// the unbound pod evicted. If the two are equivalent, as is usual, it binds evicted again, which is faster.
func (s *Snapshot) BindReplacement(evicted, replacement *PodInfo, node *NodeInfo) {
	equivalent := evicted.volumes == nil && !evicted.terminating && evicted.object == replacement.object &&
		slices.Equal(evicted.usage.requests, replacement.usage.requests)
	if equivalent {
		s.Bind(evicted, node)
		return
	}
	s.unregisterPod(evicted)
	s.registerPod(replacement)
	s.Bind(replacement, node)
}

// attachPod makes pod use resources on node and count in the topology. It writes no undo entry.
func (s *Snapshot) attachPod(pod *PodInfo, node *NodeInfo) {
	node.pods = append(node.pods, pod)
	if pod.hasDaemonSet {
		node.daemonSetPodCount++
	}
	if pod.terminating {
		node.terminatingPodCount++
	}
	if node.IsPresent() {
		node.subtractRequests(pod.usage.requests)
		s.updatePodCounts(pod, node, +1)
	}
}

// detachPod reverses attachPod.
func (s *Snapshot) detachPod(pod *PodInfo, node *NodeInfo) {
	node.pods = swapRemove(node.pods, pod)
	if pod.hasDaemonSet {
		node.daemonSetPodCount--
	}
	if pod.terminating {
		node.terminatingPodCount--
	}
	if node.IsPresent() {
		node.addRequests(pod.usage.requests)
		s.updatePodCounts(pod, node, -1)
	}
}

// updatePodCounts adds pod to the topology, claim and attachment counters (delta +1), or removes it (-1).
func (s *Snapshot) updatePodCounts(pod *PodInfo, node *NodeInfo, delta int) {
	s.updateTopologyCounts(pod, node, delta)
	if pod.volumes == nil {
		return
	}
	s.updateDeviceAllocations(pod, delta)
	for _, claim := range pod.volumes.claims {
		if delta > 0 {
			s.podsByClaim[claim] = append(s.podsByClaim[claim], pod)
		} else {
			removeFromIndex(s.podsByClaim, claim, pod)
		}
	}
	if delta > 0 && node.attachments != nil && node.attachments.resolvedBy == s.volumes {
		node.attachments.addPod(pod)
	} else {
		node.attachments = nil
	}
}
