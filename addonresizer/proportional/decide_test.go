package proportional_test

import (
	"fmt"
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/labels"
	"pgregory.net/rapid"

	"github.com/autoscale/autoscale/addonresizer/proportional"
)

func readyNodes(n int, cpu string) []*corev1.Node {
	nodes := make([]*corev1.Node, n)
	for i := range nodes {
		nodes[i] = &corev1.Node{Status: corev1.NodeStatus{
			Allocatable: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(cpu)},
			Conditions:  []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}, {Type: corev1.NodeDiskPressure}},
		}}
	}
	return nodes
}

func replicas(t require.TestingT, mode, params string, nodes, cores int64) proportional.Decision {
	policy, err := proportional.ParseConfigMap(map[string]string{mode: params})
	require.NoError(t, err)
	decision, err := proportional.Replicas(proportional.Size{Nodes: nodes, Cores: cores}, policy)
	require.NoError(t, err)
	return decision
}

func TestCapacityStandsInForAllocatable(t *testing.T) {
	nodes := readyNodes(2, "4")
	nodes[0].Status.Capacity, nodes[0].Status.Allocatable = nodes[0].Status.Allocatable, nil
	size, err := proportional.Count(nodes, false, proportional.Config{})
	require.NoError(t, err)
	assert.Equal(t, proportional.Size{Nodes: 2, Cores: 8}, size)
}

func TestReplicas(t *testing.T) {
	const ladder = `{"coresToReplicas": [[64, 3], [8, 1], [512, 5], [8, 1]], "nodesToReplicas": [[1, 1], [2, 2]]}`
	for _, c := range []struct {
		mode, params string
		nodes, cores int64
		expected     string
	}{
		{"linear", `{"nodesPerReplica": 1.4}`, 21, 0, "15 Nodes"},
		{"linear", `{"nodesPerReplica": 0.0007}`, 21, 0, "30000 Nodes"},
		{"linear", `{"nodesPerReplica": 10}`, 0, 0, "1 Minimum"},
		{"linear", `{"nodesPerReplica": 10, "min": 0}`, 0, 0, "0 Nodes"},
		{"linear", `{"nodesPerReplica": 10, "min": 0}`, 1, 0, "1 Nodes"},
		{"linear", `{"nodesPerReplica": 10, "preventSinglePointFailure": true}`, 1, 0, "1 Nodes"},
		{"linear", `{"nodesPerReplica": 10, "preventSinglePointFailure": true}`, 2, 0, "2 SinglePointOfFailure"},
		{"linear", `{"nodesPerReplica": 10, "preventSinglePointFailure": true, "max": 1}`, 2, 0, "1 Maximum"},
		{"linear", `{"coresPerReplica": 1e-300}`, 1, 4, "2147483647 Cores"},
		{"linear", `{"coresPerReplica": 1e300, "min": 0}`, 1, 4, "1 Cores"},
		{"linear", "\ufeff{\r\n\"CoresPerReplica\": 2\r\n}\r\n", 1, math.MaxInt64, "2147483647 Cores"},
		{"ladder", ladder, 0, 0, "1 Nodes"},
		{"ladder", ladder, 2, 63, "2 Nodes"},
		{"ladder", ladder, 2, 64, "3 Cores"},
		{"ladder", ladder, 2, 9999, "5 Cores"},
		{"ladder", `{}`, 2, 8, "0 Nodes"},
	} {
		got := replicas(t, c.mode, c.params, c.nodes, c.cores)
		assert.Equal(t, c.expected, fmt.Sprint(got.Replicas, " ", got.Reason), "%+v", c)
	}
}

func TestDecideCountsNodes(t *testing.T) {
	nodes := readyNodes(6, "1100m")
	nodes[0].Spec.Unschedulable = true
	nodes[1].Status.Conditions[0].Status = corev1.ConditionUnknown
	nodes[2].Status = corev1.NodeStatus{}
	nodes[3].Labels = map[string]string{"virtual": "true"}
	physical, err := labels.Parse("!virtual")
	require.NoError(t, err)
	for _, c := range []struct {
		mode, params string
		selector     labels.Selector
		expected     proportional.Size
	}{
		{"linear", `{"nodesPerReplica": 1}`, nil, proportional.Size{Nodes: 3, Cores: 4}},
		{"linear", `{"nodesPerReplica": 1}`, physical, proportional.Size{Nodes: 2, Cores: 3}},
		{"linear", `{"nodesPerReplica": 1, "includeUnschedulableNodes": true}`, nil, proportional.Size{Nodes: 6, Cores: 6}},
		{"ladder", `{"includeUnschedulableNodes": true}`, physical, proportional.Size{Nodes: 5, Cores: 5}},
	} {
		policy, err := proportional.ParseConfigMap(map[string]string{c.mode: c.params})
		require.NoError(t, err)
		got, err := proportional.Decide(nodes, policy, proportional.Config{NodeSelector: c.selector})
		require.NoError(t, err)
		assert.Equal(t, c.expected, got.Size)
	}
}

func TestBadInput(t *testing.T) {
	parse := func(data map[string]string) error {
		_, err := proportional.ParseConfigMap(data)
		return err
	}
	linear := func(params string) error { return parse(map[string]string{"linear": params}) }
	ladder := func(params string) error { return parse(map[string]string{"ladder": params}) }
	decide := func(nodes []*corev1.Node, linear *proportional.Linear) error {
		_, err := proportional.Decide(nodes, proportional.Policy{Linear: linear}, proportional.Config{})
		return err
	}
	_, negative := proportional.Replicas(proportional.Size{Nodes: -1}, proportional.Policy{})
	for expected, err := range map[string]error{
		"must have one key":             parse(nil),
		`["ladder","linear"]`:           parse(map[string]string{"linear": "{}", "ladder": "{}"}),
		"linear: is empty":              linear(" "),
		"linear: has text after":        linear(`{"nodesPerReplica": 1}}`),
		"linear: Required":              linear(`{}`),
		"linear.nodesPerReplica":        linear(`{"nodesPerReplica": -1}`),
		"linear.min":                    linear(`{"nodesPerReplica": 1, "min": -1}`),
		"linear.max":                    linear(`{"nodesPerReplica": 1, "min": 3, "max": 2}`),
		`unknown field "nodeToReplica"`: ladder(`{"nodeToReplica": [[1, 1]]}`),
		"ladder: coresToReplicas[1]":    ladder(`{"coresToReplicas": [[1, 1], [2]]}`),
		"[8,null]: must be":             ladder(`{"nodesToReplicas": [[8, null]]}`),
		"ladder.nodesToReplicas":        ladder(`{"nodesToReplicas": [[1, -1]]}`),
		"two different replica counts":  ladder(`{"nodesToReplicas": [[1, 1], [1, 2]]}`),
		"policy: Required":              decide(nil, nil),
		"linear.coresPerReplica":        decide(nil, &proportional.Linear{CoresPerReplica: math.NaN()}),
		"nodes[0]":                      decide([]*corev1.Node{nil}, nil),
		"status.allocatable.cpu":        decide(readyNodes(1, "-1"), nil),
		"size: Invalid":                 negative,
	} {
		assert.ErrorContains(t, err, expected)
	}
}

// A policy that is accepted gives a count at any size, within its limits.
func FuzzParseConfigMap(f *testing.F) {
	f.Add("linear", `{"coresPerReplica": 256, "nodesPerReplica": 1.4, "min": 0, "max": 9, "preventSinglePointFailure": true}`, uint64(21))
	f.Add("linear", `{"coresPerReplica": 5e-324, "includeUnschedulableNodes": true}`, uint64(math.MaxUint64))
	f.Add("ladder", `{"coresToReplicas": [[64, 3], [8, 1]], "nodesToReplicas": [[0, 0], [2, 2]]}`, uint64(128))
	f.Fuzz(func(t *testing.T, mode, params string, size uint64) {
		policy, err := proportional.ParseConfigMap(map[string]string{mode: params})
		if err != nil {
			require.Zero(t, policy)
			return
		}
		got, err := proportional.Replicas(proportional.Size{Nodes: int64(size / 8), Cores: int64(size / 2)}, policy)
		require.NoError(t, err)
		require.GreaterOrEqual(t, min(got.Replicas, got.ForNodes, got.ForCores), int32(0))
		if linear := policy.Linear; linear != nil {
			require.True(t, linear.Min == nil || got.Replicas >= *linear.Min)
			require.True(t, linear.Max == 0 || got.Replicas <= linear.Max)
		}
	})
}

// The plain implementation adds replicas until they cover the cluster.
func TestLinearMatchesPlainImplementation(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		between := func(low, high int64, label string) int64 { return rapid.Int64Range(low, high).Draw(t, label) }
		decimals := between(0, 5, "decimals")
		unit := int64(math.Pow10(int(decimals)))
		perNode, perCore := between(1+unit/10, 20*unit, "per node"), between(0, 1, "cores used")*between(1+unit/10, 300*unit, "per core")
		nodes, cores, least, twice := between(0, 300, "nodes"), between(0, 3000, "cores"), between(0, 5, "min"), rapid.Bool().Draw(t, "twice")
		most := between(0, 1, "limited") * between(max(1, least), 500, "max")
		params := fmt.Sprintf(`{"nodesPerReplica": %de-%d, "coresPerReplica": %de-%[2]d, "min": %[4]d, "max": %d, "preventSinglePointFailure": %t}`,
			perNode, decimals, perCore, least, most, twice)

		expected := least
		for (most == 0 || expected < most) && (expected*perNode < nodes*unit || perCore > 0 && expected*perCore < cores*unit || twice && nodes > 1 && expected < 2) {
			expected++
		}
		require.EqualValues(t, expected, replicas(t, "linear", params, nodes, cores).Replicas)
		require.GreaterOrEqual(t, int64(replicas(t, "linear", params, between(nodes, math.MaxInt64, "more"), cores).Replicas), expected)
	})
}

// The plain implementation counts down until it meets a step.
func TestLadderMatchesPlainImplementation(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		table := rapid.MapOfN(rapid.Int64Range(0, 50), rapid.Int32Range(0, 20), 1, 8).Draw(t, "table")
		var steps []proportional.Step
		for threshold := range int64(51) {
			if replicas, ok := table[threshold]; ok {
				steps = append(steps, proportional.Step{Threshold: threshold, Replicas: replicas})
			}
		}
		nodes, expected := rapid.Int64Range(0, 60).Draw(t, "nodes"), steps[0].Replicas
		for n := nodes; n >= 0; n-- {
			if replicas, ok := table[n]; ok {
				expected = replicas
				break
			}
		}
		ladder := &proportional.Ladder{NodesToReplicas: rapid.Permutation(steps).Draw(t, "order")}
		before := fmt.Sprint(ladder)
		got, err := proportional.Replicas(proportional.Size{Nodes: nodes}, proportional.Policy{Ladder: ladder})
		require.NoError(t, err)
		require.Equal(t, expected, got.Replicas)
		require.Equal(t, before, fmt.Sprint(ladder))
	})
}

func BenchmarkDecide(b *testing.B) {
	policy := proportional.Policy{Linear: &proportional.Linear{CoresPerReplica: 256, NodesPerReplica: 1.4}}
	for _, count := range []int{10, 5000, 50_000} {
		nodes := readyNodes(count, "15890m")
		b.Run(fmt.Sprintf("nodes=%d", count), func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				if _, err := proportional.Decide(nodes, policy, proportional.Config{}); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
