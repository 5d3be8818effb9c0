package expander_test

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/autoscale/autoscale/binpack"
	"github.com/autoscale/autoscale/nodegroup/expander"
)

// newOption returns an option whose pods request one core each.
func newOption(group string, nodes int, cores int64, pods int, price float64) expander.Option {
	o := expander.Option{
		Group: group, Nodes: nodes, Pods: make([]*corev1.Pod, pods),
		Requested: binpack.Amounts{MilliCPU: 1000 * int64(pods)}, Allocatable: binpack.Amounts{MilliCPU: 1000 * cores},
	}
	if price > 0 {
		o.HourlyPrice = &price
	}
	return o
}

func newOptions() []expander.Option {
	return []expander.Option{newOption("large", 1, 16, 12, 0), newOption("small", 3, 4, 12, 0.2), newOption("spot-small", 2, 4, 7, 0.1)}
}

func listGroups(options []expander.Option) (names []string) {
	for _, o := range options {
		names = append(names, o.Group)
	}
	return names
}

func TestExpanders_KeepBestOptions(t *testing.T) {
	for name, test := range map[string]struct {
		expander expander.Expander
		expected []string
	}{
		"most pods":   {expander.MostPods, []string{"large", "small"}},
		"least nodes": {expander.LeastNodes, []string{"large"}},
		"least waste": {expander.LeastWaste, []string{"small"}},
		"price":       {expander.Price, []string{"spot-small"}},
		"chain":       {expander.Chain(expander.MostPods, nil, expander.Price), []string{"small"}},
	} {
		given := newOptions()
		assert.Equal(t, test.expected, listGroups(test.expander(given)), name)
		assert.Equal(t, newOptions(), given, name)
		assert.Empty(t, test.expander(nil), name)
	}
	assert.Len(t, expander.Price(newOptions()[:1]), 1, "with no price at all, none is dropped")
}

func TestRandom_ReachesEveryOption(t *testing.T) {
	random, chosen := expander.Random(rand.NewPCG(1, 2)), map[string]bool{}
	for range 50 {
		chosen[fmt.Sprint(listGroups(random(newOptions())))] = true
	}
	assert.Equal(t, map[string]bool{"[large]": true, "[small]": true, "[spot-small]": true}, chosen)
}

func parsePriorities(text string) (expander.Expander, error) {
	return expander.PriorityFromConfigMap(&corev1.ConfigMap{Data: map[string]string{"priorities": text}})
}

func TestPriorityFromConfigMap_ParsesPriorities(t *testing.T) {
	for text, expected := range map[string][]string{
		"10:\n  - .*\n50:\n  - .*small.*\n":               {"small", "spot-small"},
		"\ufeff9:\r\n- large\r\n10:\r\n- ^small$\r\n":     {"small"},
		"100: [none]\n-5: [large]\n":                      {"large"},
		"# nothing matches\n1:\n  - none\n":               {"large", "small", "spot-small"},
		`{"10": ["large"], "20": ["spot", "^no-other$"]}`: {"spot-small"},
	} {
		priority, err := parsePriorities(text)
		require.NoError(t, err, text)
		assert.Equal(t, expected, listGroups(priority(newOptions())), text)
	}
	for text, expected := range map[string]string{
		"":                 "missing or empty",
		"high: [a]":        "high",
		"1: ['(']":         "priority 1",
		"1: [a]\n1: [b]\n": "already set",
	} {
		_, err := parsePriorities(text)
		require.ErrorContains(t, err, "data.priorities")
		assert.ErrorContains(t, err, expected)
	}
}

func FuzzPriorityFromConfigMap(f *testing.F) {
	f.Add("10:\n  - .*\n50:\n  - .*small.*\n")
	f.Add("1: &a [x, 2]\n2: *a\n3:\n")
	f.Fuzz(func(t *testing.T, text string) {
		if priority, err := parsePriorities(text); err == nil {
			chosen := priority(newOptions())
			require.NotEmpty(t, chosen)
			assert.Subset(t, listGroups(newOptions()), listGroups(chosen))
		}
	})
}

func ExampleChain() {
	spotFirst, _ := expander.Priority(map[int][]string{10: {"^spot-"}})
	choose := expander.Chain(spotFirst, expander.LeastWaste)
	fmt.Println(choose(newOptions())[0].Group)
	// Output: spot-small
}

func BenchmarkExpanders(b *testing.B) {
	var many []expander.Option
	patterns := map[int][]string{}
	for i := range 500 {
		many = append(many, newOption(fmt.Sprint("pool-", i), 1+i%7, 16, 10+i%5, 1+float64(i%11)))
		patterns[i%50] = append(patterns[i%50], fmt.Sprintf(".*team-%d.*", i))
	}
	priority, err := expander.Priority(patterns)
	require.NoError(b, err)
	for name, choose := range map[string]expander.Expander{
		"Priority": priority,
		"Chain":    expander.Chain(expander.MostPods, expander.LeastNodes, expander.LeastWaste, expander.Price, expander.Random(rand.NewPCG(1, 2))),
	} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				choose(many)
			}
		})
	}
}
