// Package autoscaler runs Cluster Autoscaler's scale-up and removal simulations on a scenario.
package autoscaler

import (
	"context"
	"math"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes/fake"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/cluster-autoscaler/pkg/cloudprovider"
	testprovider "sigs.k8s.io/cluster-autoscaler/pkg/cloudprovider/test"
	"sigs.k8s.io/cluster-autoscaler/pkg/config"
	cacontext "sigs.k8s.io/cluster-autoscaler/pkg/context"
	"sigs.k8s.io/cluster-autoscaler/pkg/core/podlistprocessor"
	"sigs.k8s.io/cluster-autoscaler/pkg/core/scaleup/equivalence"
	"sigs.k8s.io/cluster-autoscaler/pkg/core/scaleup/orchestrator"
	"sigs.k8s.io/cluster-autoscaler/pkg/debuggingsnapshot"
	"sigs.k8s.io/cluster-autoscaler/pkg/estimator"
	"sigs.k8s.io/cluster-autoscaler/pkg/expander"
	"sigs.k8s.io/cluster-autoscaler/pkg/expander/random"
	"sigs.k8s.io/cluster-autoscaler/pkg/expander/waste"
	"sigs.k8s.io/cluster-autoscaler/pkg/processors"
	"sigs.k8s.io/cluster-autoscaler/pkg/processors/binpacking"
	"sigs.k8s.io/cluster-autoscaler/pkg/simulator"
	"sigs.k8s.io/cluster-autoscaler/pkg/simulator/clustersnapshot"
	"sigs.k8s.io/cluster-autoscaler/pkg/simulator/clustersnapshot/predicate"
	"sigs.k8s.io/cluster-autoscaler/pkg/simulator/clustersnapshot/store"
	csisnapshot "sigs.k8s.io/cluster-autoscaler/pkg/simulator/csi/snapshot"
	"sigs.k8s.io/cluster-autoscaler/pkg/simulator/framework"
	"sigs.k8s.io/cluster-autoscaler/pkg/simulator/scheduling"
	"sigs.k8s.io/cluster-autoscaler/pkg/utils/taints"

	"github.com/autoscale/autoscale/internal/peers/packbench/scenario"
)

// The defaults of the flags of the same names.
const (
	maxNodesPerScaleUp              = 1000
	maxNodeGroupBinpackingDuration  = 10 * time.Second
	maxBinpackingTime               = 5 * time.Minute
	predicateParallelism            = 4
	enableDynamicResourceAllocation = true
	enableCSINodeAwareScheduling    = true
)

// setup is what a running autoscaler has before its loop starts.
type setup struct {
	scenario  *scenario.Scenario
	fastpath  bool
	handle    *framework.Handle
	templates map[string]*framework.NodeInfo
	prices    map[string]float64
}

// A simulation is one snapshot, and the scale-ups decided in it.
type simulation struct {
	*setup
	context *cacontext.AutoscalingContext
	groups  []*testprovider.TestNodeGroup
	pending []*corev1.Pod
	// podGroups holds, for each node group, the pending pods that fit its empty template.
	podGroups map[string][]estimator.PodEquivalenceGroup
	outcome   scenario.Outcome
}

// Prepare builds the scheduler framework and the groups' templates. The timed
// work is the first decision: the snapshot, filtering out pods that fit existing
// nodes, grouping, and one estimate for each group.
func Prepare(ctx context.Context, s *scenario.Scenario, fastpath bool) (scenario.Decide, error) {
	handle, err := newHandle(ctx)
	if err != nil {
		return nil, err
	}
	ready := &setup{scenario: s, fastpath: fastpath, handle: handle, templates: map[string]*framework.NodeInfo{}, prices: map[string]float64{}}
	taintConfig := taints.NewTaintConfig(config.AutoscalingOptions{})
	for _, group := range s.Groups {
		empty := framework.NewNodeInfo(group.Template, nil)
		empty.SetCSINode(&storagev1.CSINode{})
		template, err := simulator.SanitizedTemplateNodeInfoFromNodeInfo(ctx, empty, group.Name, s.DaemonSets, true, taintConfig)
		if err != nil {
			return nil, err
		}
		ready.templates[group.Name], ready.prices[group.Name] = template, *group.HourlyPrice
	}
	return ready.decide, nil
}

func newHandle(ctx context.Context) (*framework.Handle, error) {
	// The plugins read only the informers' caches, never this client.
	factory := informers.NewSharedInformerFactory(fake.NewClientset(), 0)
	return framework.NewHandle(ctx, factory, nil, enableDynamicResourceAllocation, enableCSINodeAwareScheduling)
}

func (s *setup) snapshot(ctx context.Context) (clustersnapshot.ClusterSnapshot, error) {
	csiNodes := make(map[string]*storagev1.CSINode, len(s.scenario.Nodes))
	for _, node := range s.scenario.Nodes {
		csiNodes[node.Name] = &storagev1.CSINode{ObjectMeta: metav1.ObjectMeta{Name: node.Name}}
	}
	snapshot := predicate.NewPredicateSnapshot(store.NewDeltaSnapshotStore(), s.handle,
		enableDynamicResourceAllocation, predicateParallelism, enableCSINodeAwareScheduling, 0)
	return snapshot, snapshot.SetClusterState(ctx, s.scenario.Nodes, s.scenario.Running, nil, csisnapshot.NewSnapshot(csiNodes))
}

func (s *setup) decide(ctx context.Context) (scenario.Finish, error) {
	snapshot, err := s.snapshot(ctx)
	if err != nil {
		return nil, err
	}
	sim := &simulation{
		setup:   s,
		context: &cacontext.AutoscalingContext{ClusterSnapshot: snapshot, DebuggingSnapshotter: debuggingsnapshot.NewDebuggingSnapshotter(false)},
		pending: slices.Clone(s.scenario.Pending),
	}
	for _, group := range s.scenario.Groups {
		maxSize := ptr.Deref(group.MaxSize, math.MaxInt32)
		sim.groups = append(sim.groups, testprovider.NewTestNodeGroup(group.Name, maxSize, group.MinSize, group.Size, true, false, "", nil, nil))
	}
	best, err := sim.choose(ctx)
	return func(ctx context.Context) (scenario.Outcome, error) { return sim.finish(ctx, best) }, err
}

// choose is one round. It returns nil when no group can help any pending pod.
func (s *simulation) choose(ctx context.Context) (*expander.Option, error) {
	var err error
	s.pending, err = podlistprocessor.NewFilterOutSchedulablePodListProcessor(scheduling.ScheduleAnywhere).Process(ctx, s.context, s.pending)
	if err != nil || len(s.pending) == 0 {
		return nil, err
	}
	equivalent := equivalence.BuildPodGroups(s.pending)
	limiter := binpacking.NewTimeLimiter(maxBinpackingTime)
	limiter.InitBinpacking(s.context, nil)
	scaleUp := s.orchestrator(nil)
	s.podGroups = map[string][]estimator.PodEquivalenceGroup{}
	for _, group := range s.groups {
		s.podGroups[group.Id()] = scaleUp.SchedulablePodGroups(ctx, equivalent, group, s.templates[group.Id()])
	}
	var options []expander.Option
	for _, group := range s.groups {
		if option := s.estimate(ctx, scaleUp, group); option.NodeCount > 0 {
			options = append(options, option)
		}
		if limiter.StopBinpacking(ctx, s.context, options) {
			break
		}
	}
	return random.NewStrategy().BestOption(ctx, waste.NewFilter().BestOptions(ctx, options, s.templates), s.templates), nil
}

func (s *simulation) estimate(ctx context.Context, scaleUp *orchestrator.ScaleUpOrchestrator, group cloudprovider.NodeGroup) expander.Option {
	nodes := len(s.scenario.Nodes) + len(s.outcome.NewNodeGroups)
	return scaleUp.ComputeExpansionOption(ctx, group, s.podGroups, s.templates, nodes, time.Now(), false)
}

// orchestrator's estimates end by calling inspect, unless it is nil.
func (s *simulation) orchestrator(inspect estimator.EstimationAnalyserFunc) *orchestrator.ScaleUpOrchestrator {
	limiter := estimator.NewThresholdBasedEstimationLimiter([]estimator.Threshold{
		estimator.NewStaticThreshold(maxNodesPerScaleUp, maxNodeGroupBinpackingDuration),
		estimator.NewSngCapacityThreshold(),
		estimator.NewClusterCapacityThreshold(),
	})
	build := func(snapshot clustersnapshot.ClusterSnapshot, limits estimator.EstimationContext) estimator.Estimator {
		return estimator.NewBinpackingNodeEstimator(snapshot, limiter, estimator.NewDecreasingPodOrderer(), limits, inspect, s.fastpath)
	}
	scaleUp := orchestrator.New()
	scaleUp.Initialize(s.context, &processors.AutoscalingProcessors{}, nil, build, taints.TaintConfig{}, nil)
	return scaleUp
}
