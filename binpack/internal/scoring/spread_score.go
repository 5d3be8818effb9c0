package scoring

import (
	"math"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/autoscale/autoscale/binpack/internal/placement"
)

const (
	// maxSpreadScore is PodTopologySpread's maximum, with its default weight of 2.
	maxSpreadScore = 2 * maxNodeScore
	// defaultSkewOffset is what the default constraints add to every node's raw score: maxSkew-1, for a
	// maxSkew of 3 on the hostname and of 5 on the zone.
	defaultSkewOffset = (3 - 1) + (5 - 1)
)

// defaultSpreadState counts the pods of one workload that the current ScheduleAll has placed. Unless a pod has
// spread constraints of its own, kube-scheduler prefers the nodes and zones with the fewest of them.
type defaultSpreadState struct {
	workloadID               int32
	countByNode              []uint16
	countByZone              []int32
	placedCount              int
	nodeWeight, zoneWeight   float64
	nodePenalty, zonePenalty float64 // in points for each counted pod
}

// findWorkloadIDs numbers the workloads of demand's pods from 1, with 0 for a pod that the default spread
// score does not apply to. It returns nil if the score can affect none of them.
func (s *Scheduler) findWorkloadIDs(demand *placement.Demand) []int32 {
	if demand.TargetCount <= 1 || demand.HasSpread() {
		return nil
	}
	if ids := s.workloadIDs[demand.PodClass]; ids != nil {
		return ids
	}
	// The pods are in ID order, so those of one owner are consecutive.
	ids, lastID, lastOwner := make([]int32, len(demand.Pods)), int32(0), ""
	for i, pod := range demand.Pods {
		if owner, found := findDefaultSpreadOwner(pod.Object()); found {
			if lastID == 0 || owner != lastOwner {
				lastID, lastOwner = lastID+1, owner
			}
			ids[i] = lastID
		}
	}
	s.workloadIDs[demand.PodClass] = ids
	return ids
}

// findDefaultSpreadOwner returns the name of pod's controller, if kube-scheduler's default constraints apply to pod.
func findDefaultSpreadOwner(pod *corev1.Pod) (name string, found bool) {
	owner := metav1.GetControllerOfNoCopy(pod)
	if owner == nil || len(pod.Spec.TopologySpreadConstraints) > 0 {
		return "", false
	}
	return owner.Name, owner.Kind == "ReplicaSet" || owner.Kind == "StatefulSet" || owner.Kind == "ReplicationController"
}

// prepareSpreadScore returns the state for the next pod of class, or nil if the score does not apply to it.
func (s *Scheduler) prepareSpreadScore(class *queuedClass) *defaultSpreadState {
	if class.workloadIDs == nil || class.workloadIDs[class.PlacedCount()] == 0 {
		return nil
	}
	// kube-scheduler weights a count by log(domain count + 2), adds defaultSkewOffset, and normalizes to
	// maxSpreadScore by the worst node. This estimates the worst node as one with the average counts.
	nodeCount, zoneCount := float64(len(s.nodes)), float64(len(s.zoneIndex))
	if class.spread == nil {
		class.spread = &defaultSpreadState{
			countByNode: make([]uint16, len(s.nodes)),
			countByZone: make([]int32, len(s.zoneIndex)),
			nodeWeight:  math.Log(min(nodeCount, numFeasibleNodesToFind) + 2),
			zoneWeight:  math.Log(zoneCount + 2),
		}
	}
	spread, workloadID := class.spread, class.workloadIDs[class.PlacedCount()]
	if spread.workloadID != workloadID && spread.placedCount > 0 {
		clear(spread.countByNode)
		clear(spread.countByZone)
		spread.placedCount = 0
	}
	spread.workloadID = workloadID
	placedCount := float64(spread.placedCount)
	worstRawScore := defaultSkewOffset + spread.nodeWeight*math.Ceil(placedCount/nodeCount) + spread.zoneWeight*math.Ceil(placedCount/zoneCount)
	spread.nodePenalty = maxSpreadScore * spread.nodeWeight / worstRawScore
	spread.zonePenalty = maxSpreadScore * spread.zoneWeight / worstRawScore
	return spread
}

// penalty returns the points to subtract from a node's score. It is 0 if d is nil.
func (d *defaultSpreadState) penalty(nodeIndex, zoneIndex int) int {
	if d == nil {
		return 0
	}
	return int(d.nodePenalty*float64(d.countByNode[nodeIndex]) + d.zonePenalty*float64(d.countByZone[zoneIndex]))
}

// addPod counts a placed pod. It does nothing if d is nil.
func (d *defaultSpreadState) addPod(nodeIndex, zoneIndex int) {
	if d != nil {
		d.countByNode[nodeIndex]++
		d.countByZone[zoneIndex]++
		d.placedCount++
	}
}
