package simulation

import (
	"context"
	"errors"

	corev1 "k8s.io/api/core/v1"
	schedulinghelpers "k8s.io/component-helpers/scheduling/corev1"

	"github.com/autoscale/autoscale/binpack"
	"github.com/autoscale/autoscale/nodegroup/internal/clusterstate"
	"github.com/autoscale/autoscale/nodegroup/internal/preference"
)

// Settings holds the resolved settings of this package. nodegroup.ScaleUp documents them.
type Settings struct {
	MinPriority int32
	Gang        func(*corev1.Pod) string
	Effort      float64
	// EnforcePreferences is nodegroup.Config.EnforcePreferences.
	EnforcePreferences bool
}

// Simulation is the simulated cluster of one pass.
type Simulation struct {
	ctx      context.Context
	snapshot *binpack.Cluster
	cluster  *clusterstate.Cluster
	settings *Settings

	queuedPackings    []*binpack.Packing // accepted, but not yet applied to snapshot
	waitingPods       []*corev1.Pod      // see SetWaitingPods
	startingNodeNames map[string]string  // see StartingNodeNames

	preferences preference.Parser
	podIndex    *preference.Index // built on first use, and dropped when a packing adds pods

	// The fields below are written only through cluster.UndoLog.
	nodes             []*clusterstate.Node // the observed nodes, then simulated nodes that count as ready
	upcomingNodes     []*clusterstate.Node // simulated nodes that are not ready yet
	needed            clusterstate.NodeSet
	plannedForRemoval clusterstate.NodeSet
}

// New returns a simulation that modifies snapshot, from which cluster was built. ctx cancels its queries.
func New(ctx context.Context, snapshot *binpack.Cluster, cluster *clusterstate.Cluster, settings *Settings) *Simulation {
	return &Simulation{
		ctx: ctx, snapshot: snapshot, cluster: cluster, settings: settings,
		nodes: cluster.Nodes, needed: cluster.NewNodeSet(), plannedForRemoval: cluster.NewNodeSet(),
	}
}

// RunTransaction calls trial. Unless that returns true and no error, it rolls back the changes to the
// snapshot and those in the cluster state's undo log. Transactions can be nested.
func (s *Simulation) RunTransaction(trial func() (commit bool, err error)) (committed bool, err error) {
	if err := s.applyQueuedPackings(); err != nil {
		return false, err
	}
	mark, savepoint := s.snapshot.Mark(), s.cluster.UndoLog.Savepoint()
	commit, err := trial()
	if commit && err == nil {
		return true, s.snapshot.Commit(mark)
	}
	s.cluster.UndoLog.RollbackTo(savepoint)
	return false, errors.Join(err, s.snapshot.Rollback(mark))
}

// WithRollback calls trial in a transaction that is always rolled back.
func (s *Simulation) WithRollback(trial func() error) error {
	_, err := s.RunTransaction(func() (bool, error) { return false, trial() })
	return err
}

// Nodes returns the observed nodes, followed by those that AddReadyNodes has added.
func (s *Simulation) Nodes() []*clusterstate.Node { return s.nodes }

// IsNeeded reports whether the plan assigns a pod to node, which then cannot be removed.
func (s *Simulation) IsNeeded(node *clusterstate.Node) bool { return s.needed.Contains(node) }

// MarkNeeded records that the plan assigns a pod to node, which must be an observed node.
func (s *Simulation) MarkNeeded(node *clusterstate.Node) {
	if !s.needed[node.Index] {
		s.cluster.UndoLog.Set(&s.needed[node.Index], true)
	}
}

// markDestinationsNeeded calls MarkNeeded for each observed node in placements.
func (s *Simulation) markDestinationsNeeded(placements []binpack.Placement) {
	for i, placement := range placements {
		if i > 0 && placement.Node == placements[i-1].Node {
			continue
		}
		if node := s.cluster.NodeByName(placement.Node); node != nil {
			s.MarkNeeded(node)
		}
	}
}

// IsPlannedForRemoval reports whether the simulation assumes that node is removed.
func (s *Simulation) IsPlannedForRemoval(node *clusterstate.Node) bool {
	return s.plannedForRemoval.Contains(node)
}

// SetPlannedForRemoval sets whether node, which must be an observed node, is assumed to be removed.
func (s *Simulation) SetPlannedForRemoval(node *clusterstate.Node, isPlanned bool) {
	s.cluster.UndoLog.Set(&s.plannedForRemoval[node.Index], isPlanned)
}

// IsDestination reports whether evicted pods can be rescheduled on node now.
func (s *Simulation) IsDestination(node *clusterstate.Node) bool {
	return node.Condition == clusterstate.Ready && !node.IsBeingRemoved() && !s.IsPlannedForRemoval(node) && !node.Object.Spec.Unschedulable
}

// IsExpendable reports whether the priority of pod is too low to trigger a scale-up or keep a node.
func (s *Simulation) IsExpendable(pod *corev1.Pod) bool {
	return schedulinghelpers.PodPriority(pod) < s.settings.MinPriority
}

// MayHaveExpendablePods returns false if no pod in the snapshot is expendable. It reads no pod.
func (s *Simulation) MayHaveExpendablePods() bool {
	return s.snapshot.LowestPriority() < s.settings.MinPriority
}

// ComputeRequests returns the resources that the scheduler would count for pod.
func (s *Simulation) ComputeRequests(pod *corev1.Pod) (binpack.Amounts, error) {
	return s.snapshot.Requests(pod)
}

// PlacePod puts pod on the node with nodeName, whether or not it fits.
func (s *Simulation) PlacePod(pod *corev1.Pod, nodeName string) error {
	if err := s.applyQueuedPackings(); err != nil {
		return err
	}
	return s.snapshot.Place(pod, nodeName)
}

// CheckPodFits runs the scheduler's filters for pod on the node with nodeName.
func (s *Simulation) CheckPodFits(pod *corev1.Pod, nodeName string) (binpack.FilterResult, error) {
	if err := s.applyQueuedPackings(); err != nil {
		return binpack.FilterResult{}, err
	}
	return s.snapshot.Fits(pod, nodeName)
}
