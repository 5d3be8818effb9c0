package timeline_test

import (
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/autoscale/autoscale/cloud/memory"
	"github.com/autoscale/autoscale/nodegroup"
	"github.com/autoscale/autoscale/nodegroup/actuator"
	"github.com/autoscale/autoscale/nodegroup/simulator"
	"github.com/autoscale/autoscale/nodegroup/simulator/timeline"
)

// newTimeline has one group of 4-CPU nodes that cost 1 an hour, and 1-CPU pods: 4 of them, and 8 from 2 hours on.
func newTimeline() *timeline.Timeline {
	return &timeline.Timeline{
		Warmup: time.Hour, Duration: 3*time.Hour + 15*time.Minute,
		Groups: []memory.GroupSpec{simulator.NewGroup("pool", 4, 16, 1)},
		Workloads: []timeline.Workload{{
			Name: "web", Spec: simulator.NewPodTemplate(1000, 1024).Spec,
			Replicas: []timeline.ReplicaChange{{At: 0, Count: 4}, {At: 2 * time.Hour, Count: 8}},
		}},
	}
}

func generateShort(t *testing.T, scenario timeline.Scenario, scale float64) *timeline.Timeline {
	generated, err := timeline.Generate(scenario, 1, scale)
	require.NoError(t, err)
	generated.Warmup, generated.Duration = time.Hour, 4*time.Hour
	return generated
}

func newClusterWithAutoscaler(t testing.TB, scenario *timeline.Timeline) (*simulator.Cluster, simulator.Autoscaler) {
	cluster, err := scenario.NewCluster(simulator.Config{})
	require.NoError(t, err)
	autoscaler, err := simulator.NewNodeGroupAutoscaler(cluster, nodegroup.Config{}, actuator.Config{})
	require.NoError(t, err)
	return cluster, autoscaler
}

func replay(t *testing.T, scenario *timeline.Timeline) *timeline.Report {
	cluster, autoscaler := newClusterWithAutoscaler(t, scenario)
	report, err := scenario.Replay(t.Context(), cluster, autoscaler)
	require.NoError(t, err)
	return report
}

func TestReplay_LeavesOutTheWarmup(t *testing.T) {
	report := replay(t, newTimeline())
	assert.Equal(t, 1, report.NodesLaunched)
	assert.InDelta(t, 2.25+1.25, report.Cost, 0.02)
	require.Len(t, report.Samples, 5)
	assert.InDelta(t, 0.5, report.Samples[0].Cost, 1e-9)
	assert.Equal(t, timeline.Interval{Start: 3 * time.Hour, End: 3*time.Hour + 15*time.Minute}, report.Samples[4].Interval)
}

func TestLowerBound_CountsDesiredPodsAndDaemonSets(t *testing.T) {
	scenario := newTimeline()
	bound, err := scenario.LowerBound(t.Context())
	require.NoError(t, err)
	assert.InDeltaSlice(t, []float64{1, 1, 2, 2, 2}, bound.HourlyCosts, 1e-6)
	assert.InDelta(t, 2.25+1.25, bound.Total, 1e-6)

	agent := &appsv1.DaemonSet{Spec: appsv1.DaemonSetSpec{Template: simulator.NewPodTemplate(2000, 1024)}}
	agent.Name = "agent"
	scenario.DaemonSets = []*appsv1.DaemonSet{agent}
	scenario.Workloads = append(scenario.Workloads, timeline.Workload{
		Name: "job", Kind: simulator.Job, Spec: simulator.NewPodTemplate(2000, 1024).Spec,
		Replicas: []timeline.ReplicaChange{{At: 90 * time.Minute, Count: 1}}, RunTime: time.Hour,
	})
	bound, err = scenario.LowerBound(t.Context())
	require.NoError(t, err)
	assert.InDeltaSlice(t, []float64{2, 3, 5, 4, 4}, bound.HourlyCosts, 1e-6)
}

func TestNewCluster_AppliesRolloutsAndBudgets(t *testing.T) {
	scenario := newTimeline()
	scenario.Workloads[0].Rollouts = []time.Duration{70 * time.Minute}
	scenario.Workloads[0].MaxUnavailable = new(intstr.FromInt32(1))
	cluster, autoscaler := newClusterWithAutoscaler(t, scenario)
	require.NoError(t, cluster.Run(t.Context(), autoscaler, 79*time.Minute))
	for _, pod := range cluster.WorkloadPods("web") {
		assert.Equal(t, "web-2", pod.OwnerReferences[0].Name)
	}
	assert.Zero(t, cluster.Results().UnavailablePodHours)
	budgets, err := cluster.Budgets(t.Context(), "")
	require.NoError(t, err)
	assert.EqualValues(t, 1, budgets[0].Status.DisruptionsAllowed)
}

func TestNewCluster_InterruptsOnlySpotNodes(t *testing.T) {
	const nodeCount = 200
	scenario := newTimeline()
	spot := simulator.NewGroup("spot", 4, 16, 0.3)
	spot.Template.Labels["karpenter.sh/capacity-type"] = "spot"
	scenario.Groups, scenario.Workloads, scenario.Warmup = append(scenario.Groups, spot), nil, 0
	scenario.SpotInterruptionsPerHour = 0.1
	scenario.SpotOutages = []timeline.Interval{{Start: 2 * time.Hour, End: 3 * time.Hour}}
	cluster, err := scenario.NewCluster(simulator.Config{})
	require.NoError(t, err)
	require.NoError(t, cluster.Cloud().Resize("pool", 10))
	require.NoError(t, cluster.Cloud().Resize("spot", nodeCount))

	require.NoError(t, cluster.Advance(t.Context(), 2*time.Hour))
	assert.InDelta(t, 10+nodeCount+0.1*2*nodeCount, cluster.Results().NodesLaunched, 20)
	require.NoError(t, cluster.Advance(t.Context(), 59*time.Minute))
	assert.InDelta(t, 10+nodeCount*math.Exp(-0.1*20), len(cluster.Objects().Nodes), 15)
	assert.Equal(t, "pool-1", cluster.Objects().Nodes[0].Name)
	require.NoError(t, cluster.Advance(t.Context(), 10*time.Minute))
	assert.InDelta(t, 10+nodeCount, len(cluster.Objects().Nodes), 5)
}

func TestNewCluster_RejectsInvalidFields(t *testing.T) {
	for expected, edit := range map[string]func(*timeline.Timeline){
		"Duration: Invalid":            func(s *timeline.Timeline) { s.Duration = timeline.MaxDuration + 1 },
		"Warmup: Invalid":              func(s *timeline.Timeline) { s.Warmup = s.Duration },
		"SpotInterruptionsPerHour":     func(s *timeline.Timeline) { s.SpotInterruptionsPerHour = math.NaN() },
		"SpotOutages[0].Start":         func(s *timeline.Timeline) { s.SpotOutages = []timeline.Interval{{Start: 2, End: 1}} },
		"Groups[0]: Required":          func(s *timeline.Timeline) { s.Groups[0].HourlyPrice = nil },
		"DaemonSets[0] is nil":         func(s *timeline.Timeline) { s.DaemonSets = []*appsv1.DaemonSet{nil} },
		"Workloads[1].Name: Duplicate": func(s *timeline.Timeline) { s.Workloads = append(s.Workloads, s.Workloads[0]) },
		"Workloads[0].Kind":            func(s *timeline.Timeline) { s.Workloads[0].Kind = simulator.DaemonSet },
		"Workloads[0].len(Replicas)":   func(s *timeline.Timeline) { s.Workloads[0].Kind = simulator.Job },
		"Workloads[0].Replicas[1].At":  func(s *timeline.Timeline) { s.Workloads[0].Replicas[0].At = s.Duration },
		"at most 150000":               func(s *timeline.Timeline) { s.Workloads[0].Replicas[1].Count = 150_001 },
		"spec.maxUnavailable":          func(s *timeline.Timeline) { s.Workloads[0].MaxUnavailable = new(intstr.FromString("one")) },
	} {
		scenario := newTimeline()
		edit(scenario)
		_, err := scenario.NewCluster(simulator.Config{})
		assert.ErrorContains(t, err, expected)
	}
}

func TestGenerate_DependsOnlyOnItsArguments(t *testing.T) {
	for _, scenario := range []timeline.Scenario{timeline.Diurnal, timeline.Spot, timeline.Jobs} {
		generate := func(seed uint64) *timeline.Timeline {
			generated, err := timeline.Generate(scenario, seed, 0.05)
			require.NoError(t, err)
			return generated
		}
		assert.Equal(t, generate(1), generate(1))
		assert.NotEqual(t, generate(1), generate(2))
	}
	_, err := timeline.Generate("weekly", 1, 11)
	assert.ErrorContains(t, err, "scenario: Unsupported")
	assert.ErrorContains(t, err, "scale: Invalid")
}

func TestGenerate_EveryPodGetsANode(t *testing.T) {
	for _, scenario := range []timeline.Scenario{timeline.Diurnal, timeline.Jobs} {
		generated := generateShort(t, scenario, 0.1)
		generated.Warmup = 0
		report := replay(t, generated)
		assert.Positive(t, report.PodWaits.Count)
		assert.Less(t, report.PodWaits.Max, 15*time.Minute)
		assert.Empty(t, report.Violations)
	}
}
