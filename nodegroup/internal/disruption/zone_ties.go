package disruption

import (
	"maps"

	corev1 "k8s.io/api/core/v1"

	"github.com/autoscale/autoscale/binpack"
	"github.com/autoscale/autoscale/nodegroup/internal/simulation"
)

// breakZoneTies returns packing, which replaces batch, or an equally good one whose new nodes are from the tied
// groups that simulation.Simulation.AssignGroups chooses.
func (s *search) breakZoneTies(batch []*Candidate, packing *binpack.Packing) (*binpack.Packing, error) {
	best := packing
	err := s.sim.WithRollback(func() error {
		var pods []*corev1.Pod
		for _, candidate := range batch {
			s.sim.SetPlannedForRemoval(candidate.Node, true)
			pods = append(pods, candidate.reschedulablePods...)
		}
		tiedGroups := s.sim.ListCandidates(packing.NewNodes, s.costs.replacementGroups, simulation.FindTiedGroups)
		assignment, err := s.sim.AssignGroups(packing.NewNodes, simulation.AssignOptions{Candidates: tiedGroups})
		if assignment == nil || maps.Equal(assignment.Counts, s.cluster.CountByGroup(packing.NewNodes)) {
			return err
		}
		rounds := 0
		if s.settings.SchedulerPlacesPods {
			rounds = 1
		}
		other, err := s.sim.RepackOnto(pods, assignment.Counts, rounds)
		if err != nil {
			return err
		}
		// No group of the assignment costs more than the one that it replaces, so the cost needs no check.
		if len(other.Unplaced) == 0 && len(other.NewNodes) > 0 && (other.SchedulerVerified || !packing.SchedulerVerified) {
			best = other
		}
		return nil
	})
	return best, err
}
