package disruption

import (
	"cmp"
	"slices"
	"time"

	policyv1 "k8s.io/api/policy/v1"

	"github.com/autoscale/autoscale/internal/pdb"
	"github.com/autoscale/autoscale/nodegroup/internal/clusterstate"
	"github.com/autoscale/autoscale/nodegroup/internal/simulation"
	"github.com/autoscale/autoscale/nodegroup/reason"
)

// Planner plans the disruptions of one pass.
type Planner struct {
	cluster  *clusterstate.Cluster
	sim      *simulation.Simulation
	settings *Settings
	state    *State

	pdbObjects  []*policyv1.PodDisruptionBudget
	pdbIndex    *pdb.Index // read it through loadPDBIndex
	utilization *utilizationChecker

	// Indexed by clusterstate.Node.Index.
	candidates  []*Candidate // nil until loadCandidate
	keptBecause []reason.Cause
}

// NewPlanner returns a planner that records its decisions in cluster, sim and state. A nil pdbs means that
// PodDisruptionBudgets were not supplied.
func NewPlanner(cluster *clusterstate.Cluster, sim *simulation.Simulation, pdbs []*policyv1.PodDisruptionBudget, state *State, settings *Settings) *Planner {
	return &Planner{
		cluster: cluster, sim: sim, settings: settings, state: state,
		pdbObjects: pdbs, utilization: &utilizationChecker{sim: sim, now: cluster.Now},
		candidates: make([]*Candidate, len(cluster.Nodes)), keptBecause: make([]reason.Cause, len(cluster.Nodes)),
	}
}

// Run starts the replacements that are due, finds all nodes whose removal would save cost, and starts those
// removals that need not wait. It returns the commands in the order in which they are valid.
func (p *Planner) Run() ([]Command, error) {
	replacements, err := p.startReplacements()
	if err != nil {
		return nil, err
	}
	scaleDowns, err := p.computeCostSavingCommands()
	if err != nil {
		return nil, err
	}
	if err := p.startCommands(scaleDowns); err != nil {
		return nil, err
	}
	return append(replacements, scaleDowns...), nil
}

// KeptBecause returns why Run neither removes node nor found it removable, or the zero Cause.
func (p *Planner) KeptBecause(node *clusterstate.Node) reason.Cause { return p.keptBecause[node.Index] }

// computeCostSavingCommands runs the search for the cost-saving methods, and updates the unneeded timers.
func (p *Planner) computeCostSavingCommands() ([]Command, error) {
	searchesConsolidations := p.isConsolidationDue()
	candidates, err := p.filterCandidates(p.listCostSavingMethods())
	if err != nil {
		return nil, err
	}
	p.pruneValidationFailures()

	var result searchResult
	if len(candidates) > 0 {
		result, err = p.findBestCommands(candidates)
		if err != nil {
			return nil, err
		}
		if searchesConsolidations && !slices.ContainsFunc(result.commands, Command.consolidates) {
			p.state.LastEmptySearch = p.cluster.Now
		}
	}

	// The search gives no cause for a candidate that it skipped because pods had moved to it.
	for _, candidate := range candidates {
		p.keptBecause[candidate.Index] = cmp.Or(result.keptBecause[candidate], reason.Cause{Reason: reason.Needed})
	}
	unneededSince := map[string]time.Time{}
	for _, command := range result.commands {
		for _, removal := range command.Removals {
			p.keptBecause[removal.Index] = reason.Cause{}
			unneededSince[removal.Name] = cmp.Or(p.state.UnneededSince[removal.Name], p.cluster.Now)
		}
	}
	p.state.UnneededSince = unneededSince
	p.recordSearchCauses(searchesConsolidations)
	return result.commands, nil
}
