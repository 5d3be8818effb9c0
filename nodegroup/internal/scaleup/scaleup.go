package scaleup

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/autoscale/autoscale/binpack"
	"github.com/autoscale/autoscale/nodegroup/expander"
	"github.com/autoscale/autoscale/nodegroup/internal/clusterstate"
	"github.com/autoscale/autoscale/nodegroup/internal/expectations"
	"github.com/autoscale/autoscale/nodegroup/internal/launches"
	"github.com/autoscale/autoscale/nodegroup/internal/simulation"
	"github.com/autoscale/autoscale/nodegroup/reason"
)

// Settings holds the resolved settings of this package. nodegroup.ScaleUp documents them.
type Settings struct {
	Expander              expander.Expander
	PodDelay, BatchWindow time.Duration
	// IncludeUnmarkedPods also counts pods that the scheduler has not marked as unschedulable.
	IncludeUnmarkedPods bool
	Balance             bool
	BalanceIgnores      []string
	EnforceMinSize      bool
	Buffers             []Buffer
	Rounds              int
}

// Planner plans the scale-ups of one pass.
type Planner struct {
	cluster      *clusterstate.Cluster
	sim          *simulation.Simulation
	expectations *expectations.List
	launches     *launches.List
	settings     *Settings
	ignoredPods  []IgnoredPod
}

// NewPlanner returns a planner that records its decisions in cluster, sim, scaleUpExpectations and launchRecords.
func NewPlanner(cluster *clusterstate.Cluster, sim *simulation.Simulation, scaleUpExpectations *expectations.List, launchRecords *launches.List, settings *Settings) *Planner {
	return &Planner{cluster: cluster, sim: sim, expectations: scaleUpExpectations, launches: launchRecords, settings: settings}
}

// Result holds the packings that Run has accepted.
type Result struct {
	Packing *binpack.Packing
	// BufferPacking is nil if there are no buffer pods.
	BufferPacking *binpack.Packing
}

// Run places the eligible pods and then the buffer pods, and plans growths for those that need new nodes.
// If chosenGroupID is not nil, only that group may grow for the eligible pods.
func (p *Planner) Run(pods PendingPods, chosenGroupID *string) (result Result, err error) {
	if err := p.checkLaunchResults(pods.All()); err != nil {
		return Result{}, err
	}
	all := p.expectations.PartitionPods(slices.Concat(pods.Eligible, pods.Buffers), p.settings.Rounds)
	covered, coveredBuffers := p.splitBufferPods(all.Covered)
	uncovered, uncoveredBuffers := p.splitBufferPods(all.Uncovered)
	p.ignorePods(all.AssumedPlaced, reason.WaitingForUpcomingNodes)
	p.sim.SetWaitingPods(slices.Concat(all.AssumedPlaced, pods.NotYetEligible))

	pending := &request{reason: reason.PendingPods, remainingPods: uncovered, rounds: all.Rounds, chosenGroupID: chosenGroupID}
	result.Packing, err = p.placePods(covered, pending)
	if err != nil || len(pods.Buffers) == 0 {
		return result, err
	}

	// Real pods have the first claim on free capacity.
	if err := p.sim.ReserveForWaitingPods(); err != nil {
		return Result{}, err
	}
	// A buffer gets the tightest packing (0 rounds), since the scheduler never places its pods.
	result.BufferPacking, err = p.placePods(coveredBuffers, &request{reason: reason.CapacityBuffer, remainingPods: uncoveredBuffers})
	return result, err
}

// placePods places coveredPods without a scale-up, and then the pods of req with one if necessary. It
// returns the combined packing.
func (p *Planner) placePods(coveredPods []*corev1.Pod, req *request) (*binpack.Packing, error) {
	covered, err := p.placeCoveredPods(coveredPods)
	if err != nil {
		return nil, err
	}
	if req.reason == reason.PendingPods {
		p.ignorePods(simulation.ListPods(covered.Unplaced), reason.WaitingForUpcomingNodes)
	}
	unrestrictedPods, restrictions := p.launches.PartitionPods(req.remainingPods, p.cluster.Now)
	req.remainingPods = unrestrictedPods
	if err := p.placeUnrestrictedPods(req); err != nil {
		return nil, err
	}
	for _, restriction := range restrictions {
		if err := p.placeRestrictedPods(req, restriction); err != nil {
			return nil, err
		}
	}
	p.expectations.Add(&req.packing, req.rounds, p.cluster.Now)
	if len(covered.Placements) > 0 {
		req.packing.Placements = slices.Concat(covered.Placements, req.packing.Placements)
	}
	return &req.packing, nil
}

// placeUnrestrictedPods places the pods of req, for which no earlier scale-up has failed.
func (p *Planner) placeUnrestrictedPods(req *request) error {
	if len(req.remainingPods) == 0 {
		return nil
	}
	if err := p.selectGroups(req, p.listHealthyGroups()); err != nil {
		return err
	}
	p.recordLaunches(req.packing.NewNodes)
	if err := p.probeZoneCapacity(req); err != nil {
		return err
	}
	if err := p.probeProviderTemplate(req, (*clusterstate.Group).IsTemplateInDoubt); err != nil {
		return err
	}
	return p.explainBlockedGroups(req)
}

// placeCoveredPods places pods, for which nodes were requested earlier, on existing and upcoming nodes.
func (p *Planner) placeCoveredPods(pods []*corev1.Pod) (*binpack.Packing, error) {
	packing, err := p.sim.PackWithoutScaleUp(pods)
	if err != nil {
		return nil, err
	}
	p.sim.AcceptPacking(packing)
	return packing, nil
}

// acceptPacking commits to packing, which is for the remaining pods of req, and plans its growths.
func (p *Planner) acceptPacking(req *request, packing *binpack.Packing) {
	p.sim.AcceptPacking(packing)
	p.PlanGrowths(packing.NewNodes, req.reason)
	req.merge(packing)
}

// PlanGrowths plans a growth for each group that the offers of newNodes name.
func (p *Planner) PlanGrowths(newNodes []binpack.NewNode, growthReason reason.Code) {
	counts := p.cluster.CountByGroup(newNodes)
	for _, group := range p.cluster.Groups {
		count := counts[group]
		if count == 0 {
			continue
		}
		if group.Settings.ZeroOrMaxNodeScaling {
			count = max(count, group.NodesUntilMaxSize())
		}
		group.PlanGrowth(count, growthReason)
	}
}

// growWithinLimits plans up to nodeCount more nodes for group, as far as it can scale up.
func growWithinLimits(group *clusterstate.Group, nodeCount int, growthReason reason.Code) {
	if nodeCount > 0 && group.CheckCanScaleUp().OK() {
		headroom, _ := group.Headroom()
		group.PlanGrowth(min(nodeCount, headroom), growthReason)
	}
}
