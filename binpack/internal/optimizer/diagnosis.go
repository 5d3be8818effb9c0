package optimizer

import (
	"slices"

	"github.com/autoscale/autoscale/binpack/internal/placement"
	"github.com/autoscale/autoscale/binpack/internal/snapshot"
)

// diagnosisBatchSize is the number of classes that are filtered together on each node, so that both the
// classes and the node stay in the CPU cache.
const diagnosisBatchSize = 32

// Diagnose explains each class that has unplaced pods in the current plan of state.
func Diagnose(state *placement.State) map[*placement.PodClass]*snapshot.Diagnosis {
	diagnoses := map[*placement.PodClass]*snapshot.Diagnosis{}
	var undiagnosed []classDiagnosis
	for _, class := range state.Classes() {
		if class.PlacedCount() == len(class.Pods) {
			continue
		}
		diagnoses[class] = &snapshot.Diagnosis{Status: class.Rejection()}
		if class.Rejection().OK() {
			undiagnosed = append(undiagnosed, classDiagnosis{class, diagnoses[class]})
		}
	}
	if len(undiagnosed) == 0 {
		return diagnoses
	}

	limits := state.Limits()
	state.ForEachOffer(func(offer *placement.Offer, node *snapshot.NodeInfo) {
		limitStatus := limits.Check(offer)
		for _, d := range undiagnosed {
			status := state.Filter(d.class, node)
			if status.OK() {
				status = limitStatus
			}
			d.record(&d.Offers, status, offer.Name)
		}
	})
	nodes := state.UsableNodes()
	for batch := range slices.Chunk(undiagnosed, diagnosisBatchSize) {
		if state.Canceled() {
			break
		}
		for _, node := range nodes {
			for _, d := range batch {
				d.record(&d.Nodes, state.Filter(d.class, node), node.Name())
			}
		}
	}
	for _, d := range undiagnosed {
		if d.class.ReadsNodeName() {
			d.SummarizePinned()
		} else {
			d.Summarize()
		}
	}
	return diagnoses
}

type classDiagnosis struct {
	class *placement.PodClass
	*snapshot.Diagnosis
}

// record adds to rejections the status of the node or offer called name. If that accepts the pod, the pod is
// unplaced because of other pods: the rest of its gang, or those whose constraints it would break.
func (d classDiagnosis) record(rejections *snapshot.Rejections, status snapshot.Status, name string) {
	switch {
	case !status.OK():
		rejections.Add(status, name)
	case d.class.Gang != "":
		d.Status = snapshot.Status{Reason: snapshot.ReasonGangIncomplete, Subject: d.class.Gang}
	default:
		rejections.Add(snapshot.Status{Reason: snapshot.ReasonConflictsWithPlacedPods}, name)
	}
}
