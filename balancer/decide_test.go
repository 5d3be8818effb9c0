package balancer_test

import (
	"fmt"
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/autoscale/autoscale/balancer"
)

func count(n int32) *int32 { return &n }

func weights(a, b int32) balancer.Policy {
	return balancer.Policy{Proportions: map[string]int32{"a": a, "b": b}}
}

func order(names ...string) balancer.Policy { return balancer.Policy{Priorities: names} }

func describe(d balancer.Decision) string {
	var text string
	for _, p := range d.Targets {
		text += fmt.Sprintf("%d %s, ", p.Replicas, p.Reason)
	}
	return text + fmt.Sprintf("missing %d, overflow %d", d.Missing, d.Overflow)
}

func TestDecide(t *testing.T) {
	type target = balancer.Target
	stuck := func(n int) []*corev1.Pod { return pendingPods(n, start.Add(-time.Hour)) }
	unready := func(n int) []*corev1.Pod {
		pods := readyPods(n)
		for _, pod := range pods {
			pod.Status.Conditions = nil
		}
		return pods
	}
	onLostNodes := readyPods(7)
	for _, pod := range onLostNodes {
		pod.DeletionTimestamp = new(ago(time.Hour))
	}
	for name, c := range map[string]struct {
		replicas int32
		a, b     target
		policy   balancer.Policy
		ease     bool
		expected string
	}{
		"70/30":           {10, target{}, target{}, weights(70, 30), false, "7 Policy, 3 Policy, missing 0, overflow 0"},
		"tie":             {3, target{}, target{}, weights(1, 1), false, "2 Policy, 1 Policy, missing 0, overflow 0"},
		"no weight":       {5, target{MinReplicas: 1}, target{MaxReplicas: count(2)}, weights(0, 1), false, "1 Minimum, 2 Maximum, missing 0, overflow 2"},
		"minimums win":    {3, target{MinReplicas: 4}, target{MinReplicas: 2}, order("a", "b"), false, "4 Minimum, 2 Minimum, missing 3, overflow 0"},
		"priority":        {10, target{}, target{MaxReplicas: count(4)}, order("b", "a"), false, "6 Policy, 4 Maximum, missing 0, overflow 0"},
		"seven stuck":     {10, target{Pods: stuck(7)}, target{Pods: readyPods(3)}, weights(70, 30), false, "7 Policy, 10 Fallback, missing 0, overflow 0"},
		"partly back":     {10, target{Pods: append(stuck(2), readyPods(5)...)}, target{}, weights(70, 30), false, "7 Policy, 5 Fallback, missing 0, overflow 0"},
		"all back":        {10, target{Pods: readyPods(7)}, target{Pods: readyPods(10)}, weights(70, 30), false, "7 Policy, 3 Policy, missing 0, overflow 0"},
		"all stuck":       {10, target{Pods: stuck(7)}, target{Pods: stuck(3)}, weights(70, 30), false, "7 Policy, 3 Policy, missing 0, overflow 10"},
		"uncreated spill": {10, target{Pods: stuck(1)}, target{MaxReplicas: count(8)}, order("a", "b"), false, "10 Policy, 8 Fallback, missing 0, overflow 2"},
		"lost zone":       {10, target{Pods: append(stuck(7), onLostNodes...)}, target{}, weights(70, 30), false, "7 Policy, 10 Fallback, missing 0, overflow 0"},
		"most replicas":   {math.MaxInt32, target{}, target{}, weights(math.MaxInt32-1, 1), false, "2147483646 Policy, 1 Policy, missing 0, overflow 0"},
		"lightest weight": {math.MaxInt32, target{}, target{}, weights(1, 0), false, "2147483647 Maximum, 0 Policy, missing 0, overflow 0"},
		"huge minimums": {
			0, target{MinReplicas: 2e9}, target{MinReplicas: 2e9}, weights(1, 1), false,
			"2000000000 Minimum, 2000000000 Minimum, missing 4000000000, overflow 0",
		},
		"eased flip": {
			100, target{CurrentReplicas: count(100), Pods: readyPods(100)}, target{CurrentReplicas: count(0)}, order("b", "a"), true,
			"100 Easing, 100 Policy, missing 0, overflow 0",
		},
		"eased flip with an unready source": {
			10, target{CurrentReplicas: count(10), Pods: unready(10)}, target{CurrentReplicas: count(10), Pods: readyPods(4)}, order("b", "a"), true,
			"6 Easing, 10 Policy, missing 0, overflow 0",
		},
		"eased flip with a stuck source": {
			10, target{CurrentReplicas: count(10), Pods: append(stuck(8), readyPods(2)...)}, target{CurrentReplicas: count(0)}, order("b", "a"), true,
			"2 Easing, 10 Policy, missing 0, overflow 0",
		},
		"eased flip while scaling down": {
			5, target{CurrentReplicas: count(10), Pods: readyPods(10)}, target{CurrentReplicas: count(6), Pods: unready(6)}, order("b", "a"), true,
			"5 Easing, 5 Policy, missing 0, overflow 0",
		},
		"eased way back": {
			10, target{CurrentReplicas: count(7), Pods: append(unready(5), readyPods(2)...)}, target{CurrentReplicas: count(10), Pods: readyPods(10)}, weights(70, 30), true,
			"7 Policy, 8 Easing, missing 0, overflow 0",
		},
		"a scale-down is no move": {
			4, target{CurrentReplicas: count(5), Pods: unready(5)}, target{CurrentReplicas: count(5), Pods: unready(5)}, weights(1, 1), true,
			"2 Policy, 2 Policy, missing 0, overflow 0",
		},
	} {
		t.Run(name, func(t *testing.T) {
			c.a.Name, c.b.Name = "a", "b"
			config := balancer.Config{StartupTimeout: new(time.Minute), Ease: c.ease}
			decision, err := balancer.Decide(start, c.replicas, []target{c.b, c.a}, c.policy, config)
			require.NoError(t, err)
			assert.Equal(t, c.expected, describe(decision))
			b, found := decision.Target("b")
			assert.True(t, found)
			assert.Equal(t, decision.Targets[1], b)
			_, found = decision.Target("c")
			assert.False(t, found)
		})
	}
}

func TestBadInput(t *testing.T) {
	type targets = []balancer.Target
	two := targets{{Name: "a"}, {Name: "b"}}
	decide := func(replicas int32, targets targets, policy balancer.Policy, config balancer.Config) error {
		_, err := balancer.Decide(start, replicas, targets, policy, config)
		return err
	}
	withTargets := func(targets targets) error { return decide(1, targets, order("a"), balancer.Config{}) }
	withPolicy := func(policy balancer.Policy) error { return decide(1, two, policy, balancer.Config{}) }
	withConfig := func(config balancer.Config) error { return decide(1, two, order("a"), config) }
	withSummary := func(name string, summary balancer.Summary) error {
		_, err := balancer.Place(1, two, order("a"), map[string]balancer.Summary{name: summary})
		return err
	}
	_, otherTargets := balancer.Ease(balancer.Decision{}, two)
	_, noTime := balancer.Decide(time.Time{}, 1, two, order("a"), balancer.Config{StartupTimeout: new(time.Minute)})
	for expected, err := range map[string]error{
		"now: Required":                        noTime,
		"replicas: Invalid":                    decide(-1, two, order("a"), balancer.Config{}),
		"targets: Required":                    withTargets(nil),
		"targets[1].Name: Required":            withTargets(targets{{Name: "a"}, {}}),
		`targets: Duplicate value: "a"`:        withTargets(targets{{Name: "a"}, {Name: "a"}}),
		"targets[a].MinReplicas":               withTargets(targets{{Name: "a", MinReplicas: -1}}),
		"targets[a].MaxReplicas":               withTargets(targets{{Name: "a", MinReplicas: 3, MaxReplicas: count(2)}}),
		"targets[a].CurrentReplicas: Invalid":  withTargets(targets{{Name: "a", CurrentReplicas: count(-1)}}),
		"targets[a].Pods[0]":                   withTargets(targets{{Name: "a", Pods: []*corev1.Pod{nil}}}),
		"policy: Required":                     withPolicy(balancer.Policy{}),
		"exactly one":                          withPolicy(balancer.Policy{Priorities: []string{"a"}, Proportions: map[string]int32{"a": 1}}),
		`policy.Priorities[1]: Not found: "c"`: withPolicy(order("a", "c")),
		"policy.Priorities[1]: Duplicate":      withPolicy(order("a", "a")),
		"policy.Proportions[b]: Invalid":       withPolicy(weights(1, -1)),
		`policy.Proportions: Not found: "c"`:   withPolicy(balancer.Policy{Proportions: map[string]int32{"a": 1, "d": 1, "c": 1}}),
		"Config.StartupTimeout: Invalid":       withConfig(balancer.Config{StartupTimeout: new(-time.Second)}),
		"Config.StartupTimeout: Required":      withConfig(balancer.Config{CrashLoopFallback: true}),
		"Config.MinReady":                      withConfig(balancer.Config{MinReady: -1}),
		"targets[a].CurrentReplicas: Required": withConfig(balancer.Config{Ease: true}),
		`summaries: Not found: "c"`:            withSummary("c", balancer.Summary{}),
		"summaries[a]: Invalid":                withSummary("a", balancer.Summary{Stuck: 1}),
		"decision.Targets":                     otherTargets,
	} {
		assert.ErrorContains(t, err, expected)
	}
}
