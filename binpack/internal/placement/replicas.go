package placement

import (
	"context"

	corev1 "k8s.io/api/core/v1"

	"github.com/autoscale/autoscale/binpack/internal/snapshot"
)

// minReplicaBatchSize is the size of the first batch of CountReplicas. Each later batch doubles the total,
// so the work is proportional to the result and not to the limit.
const minReplicaBatchSize = 64

// CountReplicas returns how many replicas of pod fit on cluster's nodes, at most limit. It leaves them
// bound, so the caller must roll cluster back.
func CountReplicas(ctx context.Context, cluster *snapshot.Snapshot, pod *corev1.Pod, limit int) (int, error) {
	s := New(ctx, cluster, Options{})
	if err := s.ReadPods([]*corev1.Pod{pod}, true); err != nil {
		return 0, err
	}
	class := s.classes[0]
	if count, exact := s.countByResources(class, limit); exact {
		return count, ctx.Err()
	}
	s.computeResourceWeights()
	original := class.SamplePod()
	class.Pods = nil
	for class.placedCount == len(class.Pods) && len(class.Pods) < limit {
		batchSize := min(limit-len(class.Pods), max(len(class.Pods), minReplicaBatchSize))
		replicas, err := cluster.NewReplicas(original, len(class.Pods), batchSize)
		if err != nil {
			return 0, err
		}
		for i := range replicas {
			class.Pods = append(class.Pods, &replicas[i])
		}
		s.PlaceOnCurrentNodes(s.DemandAllPods())
	}
	return class.placedCount, ctx.Err()
}

// countByResources divides each node's available resources by the requests of class. The result, at most
// limit, is exact only if the replicas affect each other through nothing but resources.
func (s *State) countByResources(class *PodClass, limit int) (count int, exact bool) {
	if s.needsRevalidation || s.snapshot.HasUncachedFilters() || class.HasVolumes() || class.HasExclusiveResources() {
		return 0, false
	}
	for node := range s.snapshot.AllNodes {
		if node.HasNominatedPods() {
			return 0, false
		}
		if class.PassesNodePredicates(node) {
			count = min(limit, count+node.Available().CountFitting(class.Requests()))
		}
	}
	return count, true
}
