package simulator_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/autoscale/autoscale/binpack"
	"github.com/autoscale/autoscale/nodegroup/simulator"
)

// The module binpack/kubescheduler compares these filters and scores with the real plugins.
func TestScheduler_FiltersAndScores(t *testing.T) {
	selector := &metav1.LabelSelector{MatchLabels: map[string]string{"app": "web"}}
	hostTerms := []corev1.PodAffinityTerm{{TopologyKey: corev1.LabelHostname, LabelSelector: selector}}
	zoneSpread := corev1.TopologySpreadConstraint{MaxSkew: 1, TopologyKey: corev1.LabelTopologyZone, WhenUnsatisfiable: corev1.DoNotSchedule, LabelSelector: selector}
	// Each count is that of the pods on pool-1 (zone-a), pool-2 (zone-a) and pool-3 (zone-b, PreferNoSchedule).
	for name, test := range map[string]struct {
		edit           func(*corev1.PodSpec)
		expectedCounts [3]int
	}{
		"avoids PreferNoSchedule": {func(*corev1.PodSpec) {}, [3]int{2, 2, 0}},
		"node selector": {func(spec *corev1.PodSpec) {
			spec.NodeSelector = map[string]string{corev1.LabelTopologyZone: "zone-b"}
		}, [3]int{0, 0, 4}},
		"extended resource with only a limit": {func(spec *corev1.PodSpec) {
			spec.Containers[0].Resources.Limits = corev1.ResourceList{"example.com/gpu": resource.MustParse("1")}
		}, [3]int{}},
		"host port": {func(spec *corev1.PodSpec) {
			spec.Containers[0].Ports = []corev1.ContainerPort{{HostPort: 80}}
		}, [3]int{1, 1, 1}},
		"anti-affinity": {func(spec *corev1.PodSpec) {
			spec.Affinity = &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{RequiredDuringSchedulingIgnoredDuringExecution: hostTerms}}
		}, [3]int{1, 1, 1}},
		"zone spread": {func(spec *corev1.PodSpec) {
			spec.TopologySpreadConstraints = []corev1.TopologySpreadConstraint{zoneSpread}
		}, [3]int{1, 1, 2}},
		"minDomains": {func(spec *corev1.PodSpec) {
			spec.TopologySpreadConstraints = []corev1.TopologySpreadConstraint{zoneSpread}
			spec.TopologySpreadConstraints[0].MinDomains, spec.TopologySpreadConstraints[0].MaxSkew = new(int32(3)), 2
			spec.NodeSelector = map[string]string{corev1.LabelTopologyZone: "zone-a"}
		}, [3]int{1, 1, 0}},
		"scheduling gate": {func(spec *corev1.PodSpec) { spec.SchedulingGates = []corev1.PodSchedulingGate{{Name: "gate"}} }, [3]int{}},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, 3, simulator.Config{})
			for index, zone := range []string{"zone-a", "zone-a", "zone-b"} {
				require.NoError(t, f.UpdateNode(fmt.Sprint("pool-", index+1), func(node *corev1.Node) {
					node.Labels[corev1.LabelTopologyZone] = zone
					if zone == "zone-b" {
						node.Spec.Taints = []corev1.Taint{{Key: "candidate", Effect: corev1.TaintEffectPreferNoSchedule}}
					}
				}))
			}
			web := newWorkload("web", 4)
			test.edit(&web.Template.Spec)
			pods := f.start(web)
			var counts [3]int
			for index := range counts {
				counts[index] = countPods(pods, func(pod *corev1.Pod) bool { return pod.Spec.NodeName == fmt.Sprint("pool-", index+1) })
			}
			assert.Equal(t, test.expectedCounts, counts)
		})
	}
}

func TestScheduler_HigherPriorityGoesFirst(t *testing.T) {
	f := newFixture(t, 1, simulator.Config{})
	require.NoError(t, f.SetWorkload(newWorkload("low", 4)))
	high := newWorkload("high", 4)
	high.Template.Spec.Priority = new(int32(1))
	assert.Equal(t, 4, countPods(f.start(high), isHealthy))
}

// singleNodeScheduler places the first pending pod on one node.
type singleNodeScheduler struct {
	nodeName  string
	callCount int
}

func (s *singleNodeScheduler) Schedule(_ context.Context, _ binpack.Objects, pending []*corev1.Pod) ([]binpack.Placement, error) {
	s.callCount++
	if s.nodeName == "" {
		return nil, nil
	}
	return []binpack.Placement{{Pod: pending[0], Node: s.nodeName}}, nil
}

func TestConfigScheduler_ReplacesTheBuiltInOne(t *testing.T) {
	scheduler := &singleNodeScheduler{}
	f := newFixture(t, 2, simulator.Config{Scheduler: scheduler})
	f.start(newWorkload("web", 1))
	callCount := scheduler.callCount
	f.advance(time.Hour)
	assert.Len(t, f.PendingPods(), 1)
	assert.Equal(t, callCount, scheduler.callCount, "nothing has changed")

	scheduler.nodeName = "pool-2"
	pods := f.start(newWorkload("web", 3))
	assert.Equal(t, 3, countPods(pods, func(pod *corev1.Pod) bool { return pod.Spec.NodeName == "pool-2" }))

	scheduler.nodeName = "missing"
	require.NoError(t, f.Scale("web", 4))
	assert.ErrorContains(t, f.Advance(t.Context(), 0), `Config.Scheduler: placement 0: nodes "missing" not found`)
}
