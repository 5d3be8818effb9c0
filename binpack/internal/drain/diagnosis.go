package drain

import "github.com/autoscale/autoscale/binpack/internal/snapshot"

// cachedRejection records the entry of Diagnosis.Nodes that counts the nodes of one class that lack a resource.
type cachedRejection struct {
	valid          bool
	resourceIndex  int
	rejectionIndex int
}

// diagnose counts why each destination except source rejects pod.
//
// In a full cluster this is most of the time of a scale-down search. So among the nodes of one class that lack
// the same resource, only the first is filtered, and its result is counted for the others.
func (d *Destinations) diagnose(pod *evictedPod, source *snapshot.NodeInfo) *snapshot.Diagnosis {
	diagnosis := &snapshot.Diagnosis{Status: pod.Rejection()}
	if !diagnosis.OK() {
		return diagnosis
	}
	requests, readsNodeName := pod.Requests(), pod.ReadsNodeName()
	d.rejectionCache = append(d.rejectionCache[:0], make([]cachedRejection, d.snapshot.NodeClassCount())...)
	for _, nodes := range [3][]*snapshot.NodeInfo{d.preferred, d.usedFallback, d.unusedFallback} {
		for _, node := range nodes {
			if node == source || !node.IsPresent() {
				continue
			}
			insufficient, cached := node.Available().FirstInsufficient(requests), &d.rejectionCache[node.ClassIndex()]
			cacheable := !readsNodeName && insufficient >= 0 && !node.HasNominatedPods()
			if cacheable && cached.valid && cached.resourceIndex == insufficient {
				diagnosis.Nodes[cached.rejectionIndex].Count++
				continue
			}
			status := d.snapshot.Filter(&pod.Constraints, &pod.replacement, node)
			if status.OK() { // the node is cordoned, and the pod tolerates that
				status.Reason = snapshot.ReasonNodeUnschedulable
			}
			rejectionIndex := diagnosis.Nodes.Add(status, node.Name())
			if cacheable {
				*cached = cachedRejection{true, insufficient, rejectionIndex}
			}
		}
	}
	diagnosis.Summarize()
	return diagnosis
}
