package main

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/autoscale/autoscale/binpack"
	"github.com/autoscale/autoscale/internal/peers/packbench/scenario"
	"github.com/autoscale/autoscale/nodegroup"
)

// The run fails if a plan does not verify, or if a kept cluster gives another plan than a fresh one.
func TestSmallRun(t *testing.T) {
	var out strings.Builder
	require.NoError(t, run(t.Context(), []string{"-scale", "0.02"}, &out))
	for _, contender := range []string{"nodegroup", "nodegroup, consolidating", "ca"} {
		assert.Regexp(t, `\| shrink \| `+contender+` \|.* MB \| [1-9]`, out.String())
	}
	assert.Contains(t, out.String(), "| busy × 5 | 100 |")
}

func TestVerifyRefusesBadPlans(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, scenario.MadeUp().Write(dir, "shrink", 1, 0.02))
	s, err := scenario.Read(dir)
	require.NoError(t, err)
	planner, err := nodegroup.New(nodegroup.Config{})
	require.NoError(t, err)
	for want, spoil := range map[string]func(*nodegroup.Observation, *nodegroup.NodeToRemove){
		"left behind":   func(_ *nodegroup.Observation, d *nodegroup.NodeToRemove) { d.Moves = d.Moves[:len(d.Moves)-1] },
		"unschedulable": func(_ *nodegroup.Observation, d *nodegroup.NodeToRemove) { d.Moves[0].Node = d.Node },
		"NodeResourcesFit refuses": func(seen *nodegroup.Observation, d *nodegroup.NodeToRemove) {
			seen.Objects.Nodes = slices.Clone(seen.Objects.Nodes)
			i := slices.IndexFunc(seen.Objects.Nodes, func(node *corev1.Node) bool { return node.Name == d.Moves[0].Node })
			seen.Objects.Nodes[i] = seen.Objects.Nodes[i].DeepCopy()
			seen.Objects.Nodes[i].Status.Allocatable[corev1.ResourceCPU] = resource.MustParse("1m")
		},
		"overdrawn": func(seen *nodegroup.Observation, d *nodegroup.NodeToRemove) {
			budget := seen.Budgets[0].DeepCopy()
			budget.Spec.Selector.MatchLabels, budget.Status.DisruptionsAllowed = d.Moves[0].Pod.Labels, 0
			seen.Budgets = append(seen.Budgets[:0:0], budget)
		},
	} {
		seen := s.Observe(time.Now())
		plan, _, err := planner.Plan(t.Context(), seen, nodegroup.State{})
		require.NoError(t, err)
		spoil(&seen, &plan.Shrinks[len(plan.Shrinks)-1].Nodes[0])
		assert.ErrorContains(t, verify(t.Context(), seen, plan), want)
	}
}

func TestConsumeBudgets_OnlyLastDrainEvictsInTurns(t *testing.T) {
	budgets := []*policyv1.PodDisruptionBudget{{
		Spec:   policyv1.PodDisruptionBudgetSpec{Selector: &metav1.LabelSelector{}},
		Status: policyv1.PodDisruptionBudgetStatus{DisruptionsAllowed: 3},
	}}
	twoPods := nodegroup.NodeToRemove{Moves: []binpack.Placement{{Pod: &corev1.Pod{}}, {Pod: &corev1.Pod{}}}}
	evictionCounts := []int32{0}
	require.NoError(t, consumeBudgets(budgets, evictionCounts, twoPods))
	require.NoError(t, consumeBudgets(budgets, evictionCounts, twoPods))
	assert.ErrorContains(t, consumeBudgets(budgets, evictionCounts, twoPods), "overdrawn")
}
