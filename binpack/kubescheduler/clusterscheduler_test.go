package kubescheduler_test

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/autoscale/autoscale/binpack"
	"github.com/autoscale/autoscale/binpack/kubescheduler"
	"github.com/autoscale/autoscale/nodegroup"
	"github.com/autoscale/autoscale/nodegroup/actuator"
	"github.com/autoscale/autoscale/nodegroup/simulator"
	"github.com/autoscale/autoscale/nodegroup/simulator/timeline"
)

// Random ties alone move the cost of one run by about 1%, so each scheduler runs with two seeds.
func TestClusterScheduler_CostMatchesBuiltInScheduler(t *testing.T) {
	scenario, err := timeline.Generate(timeline.Diurnal, 1, 0.05)
	require.NoError(t, err)
	scenario.Warmup, scenario.Duration = 8*time.Hour, 22*time.Hour // the peak and most of the decline
	replayCost := func(scheduler simulator.Scheduler, seed uint64) float64 {
		cluster, err := scenario.NewCluster(simulator.Config{Tick: time.Minute, Scheduler: scheduler, Seed: seed})
		require.NoError(t, err)
		autoscaler, err := simulator.NewNodeGroupAutoscaler(cluster, nodegroup.Config{}, actuator.Config{})
		require.NoError(t, err)
		report, err := scenario.Replay(t.Context(), cluster, autoscaler)
		require.NoError(t, err)
		require.Empty(t, report.Violations)
		require.Positive(t, report.Evictions)
		return report.Cost
	}
	var realCost, modelCost float64
	for seed := range uint64(2) {
		realCost += replayCost(&kubescheduler.ClusterScheduler{Seed: seed}, seed)
		modelCost += replayCost(nil, seed)
	}
	t.Logf("cost with the real plugins %.2f, with the model %.2f", realCost, modelCost)
	assert.InEpsilon(t, realCost, modelCost, 0.03)
}

// Each decision of the simulator's built-in scheduler must be one that the real plugins can make.
func TestClusterScheduler_AgreesWithEachBuiltInDecision(t *testing.T) {
	const clusterCount, nodeCount, workloadCount, podCount = 10, 7, 6, 30
	boundCount := 0
	for seed := range uint64(clusterCount) {
		random := rand.New(rand.NewPCG(seed, 0))
		cluster, err := simulator.New(simulator.Config{Seed: seed})
		require.NoError(t, err)
		for index := range nodeCount {
			require.NoError(t, cluster.AddNode(drawSimulatedNode(random, index)))
		}
		replicas := map[string]int{}
		for index := range workloadCount {
			require.NoError(t, cluster.SetWorkload(simulator.Workload{Name: fmt.Sprint("app", index), Template: drawSimulatedTemplate(random, index)}))
		}
		for range podCount {
			name := fmt.Sprint("app", random.IntN(workloadCount))
			before := cluster.Objects()
			pod, err := cluster.CreateReplica(name, nil)
			require.NoError(t, err)
			replicas[name]++
			require.NoError(t, cluster.Scale(name, replicas[name]))
			require.NoError(t, cluster.Advance(t.Context(), 0))

			nodeName := cluster.Pod(pod.Namespace, pod.Name).Spec.NodeName
			require.True(t, realPluginsCanSelect(t, before, pod, nodeName), "seed %d: pod %s on node %q", seed, pod.Name, nodeName)
			if nodeName != "" {
				boundCount++
			}
			// Remove a pending pod, so that it cannot bind later. Remove some others, to leave terminating pods.
			if nodeName == "" || random.IntN(8) == 0 {
				replicas[name]--
				require.NoError(t, cluster.Scale(name, replicas[name]))
				require.NoError(t, cluster.Advance(t.Context(), 0))
			}
		}
	}
	assert.Greater(t, boundCount, clusterCount*podCount/2)
	assert.Less(t, boundCount, clusterCount*podCount)
}

// realPluginsCanSelect repeats the scheduling cycle, since the plugins break ties at random. An empty
// nodeName means that the pod fits no node.
func realPluginsCanSelect(t *testing.T, objects binpack.Objects, pod *corev1.Pod, nodeName string) bool {
	const maxAttempts = 100
	var scheduler kubescheduler.ClusterScheduler
	for range maxAttempts {
		placements, err := scheduler.Schedule(t.Context(), objects, []*corev1.Pod{pod})
		require.NoError(t, err)
		if len(placements) == 0 {
			return nodeName == ""
		}
		if placements[0].Node == nodeName {
			return true
		}
	}
	return false
}

func drawSimulatedNode(random *rand.Rand, index int) *corev1.Node {
	cpus := int64(2 << random.IntN(3))
	node := simulator.NewGroup("type", cpus, cpus<<(1+random.IntN(3)), 1).Template
	node.Name = fmt.Sprint("node", index)
	node.Labels["disk"] = fmt.Sprint("disk", random.IntN(2))
	if random.IntN(10) > 0 {
		node.Labels[corev1.LabelTopologyZone] = fmt.Sprint("zone", random.IntN(3))
	}
	switch random.IntN(8) {
	case 0:
		node.Spec.Unschedulable = true
	case 1:
		node.Spec.Taints = []corev1.Taint{{Key: "dedicated", Effect: corev1.TaintEffectNoSchedule}}
	case 2, 3:
		node.Spec.Taints = []corev1.Taint{{Key: "dedicated", Effect: corev1.TaintEffectPreferNoSchedule}}
	}
	return node
}

// drawSimulatedTemplate returns a template with two constraints, which may select other workloads' pods.
func drawSimulatedTemplate(random *rand.Rand, index int) corev1.PodTemplateSpec {
	template := simulator.NewPodTemplate(int64(100+random.IntN(1000)), int64(100+random.IntN(4000)))
	spec := &template.Spec
	affinity, antiAffinity, nodeAffinity := &corev1.PodAffinity{}, &corev1.PodAntiAffinity{}, &corev1.NodeAffinity{}
	spec.Affinity = &corev1.Affinity{PodAffinity: affinity, PodAntiAffinity: antiAffinity, NodeAffinity: nodeAffinity}
	for _, key := range []string{corev1.LabelHostname, corev1.LabelTopologyZone} {
		selector := &metav1.LabelSelector{MatchLabels: map[string]string{"app": fmt.Sprint("app", max(0, index-random.IntN(2)))}}
		term := corev1.PodAffinityTerm{TopologyKey: key, LabelSelector: selector}
		weighted := []corev1.WeightedPodAffinityTerm{{Weight: int32(1 + random.IntN(100)), PodAffinityTerm: term}}
		spread := corev1.TopologySpreadConstraint{MaxSkew: int32(1 + random.IntN(2)), TopologyKey: key, LabelSelector: selector}
		switch random.IntN(12) {
		case 0:
			affinity.RequiredDuringSchedulingIgnoredDuringExecution = append(affinity.RequiredDuringSchedulingIgnoredDuringExecution, term)
		case 1:
			antiAffinity.RequiredDuringSchedulingIgnoredDuringExecution = []corev1.PodAffinityTerm{term}
		case 2:
			affinity.PreferredDuringSchedulingIgnoredDuringExecution = weighted
		case 3:
			antiAffinity.PreferredDuringSchedulingIgnoredDuringExecution = weighted
		case 4:
			spread.WhenUnsatisfiable = corev1.DoNotSchedule
			spec.TopologySpreadConstraints = append(spec.TopologySpreadConstraints, spread)
		case 5:
			spread.WhenUnsatisfiable = corev1.ScheduleAnyway
			spec.TopologySpreadConstraints = append(spec.TopologySpreadConstraints, spread)
		case 6:
			spec.NodeSelector = map[string]string{"disk": "disk0"}
		case 7:
			requirements := []corev1.NodeSelectorRequirement{{Key: "disk", Operator: corev1.NodeSelectorOpIn, Values: []string{"disk1"}}}
			nodeAffinity.PreferredDuringSchedulingIgnoredDuringExecution = []corev1.PreferredSchedulingTerm{
				{Weight: 10, Preference: corev1.NodeSelectorTerm{MatchExpressions: requirements}},
			}
		case 8:
			spec.Tolerations = []corev1.Toleration{{Key: "dedicated", Operator: corev1.TolerationOpExists}}
		case 9:
			spec.Containers[0].Ports = []corev1.ContainerPort{{ContainerPort: 80, HostPort: 80}}
		case 10:
			spec.Containers[0].Resources.Requests = nil
		}
	}
	return template
}
