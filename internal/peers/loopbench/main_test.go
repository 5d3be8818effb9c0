package main

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/autoscale/autoscale/internal/peers/childprocess"
	"github.com/autoscale/autoscale/internal/peers/loopbench/karpenter"
	"github.com/autoscale/autoscale/nodegroup/simulator"
)

// stepScenario scales a Deployment from 12 pods to 3 after five minutes. A node holds 4 pods and costs
// $1 an hour, and a budget allows one eviction at a time.
var stepScenario = scenario{Directory: "testdata/step"}

func TestMain(m *testing.M) {
	serveIfChild()
	m.Run()
}

func TestContenders_ScaleUpAndDown(t *testing.T) {
	for _, name := range listContenderNames() {
		t.Run(name, func(t *testing.T) {
			actual, err := childprocess.Run[result](t.Context(), job{Scenario: stepScenario, Contender: name})
			require.NoError(t, err)
			assert.Equal(t, 3, actual.PeakNodeCount)
			assert.Equal(t, 3, actual.NodesLaunched)
			assert.Equal(t, 1, actual.FinalNodeCount)
			assert.LessOrEqual(t, actual.Evictions, 3)
			assert.Zero(t, actual.FinalPendingPodCount)
			assert.Zero(t, actual.ViolationCount)
			assert.Less(t, actual.Cost, 2.0, "the cost of 3 nodes for all 40 minutes")
			assert.Positive(t, actual.CPUSeconds)
		})
	}
}

// The default budget of 10% lets Karpenter rank one of the three nodes.
func TestKarpenter_SetsDeletionCostsOnlyIfEnabled(t *testing.T) {
	for enabled, expectedNodeCount := range map[bool]int{false: 0, true: 1} {
		timeline, err := stepScenario.loadTimeline()
		require.NoError(t, err)
		cluster, err := timeline.NewCluster(simulator.Config{Tick: tick})
		require.NoError(t, err)
		autoscaler, err := karpenter.New(t.Context(), cluster, karpenter.Config{Balanced: true, DeletionCosts: enabled})
		require.NoError(t, err)
		require.NoError(t, cluster.Run(t.Context(), autoscaler, 4*time.Minute))

		costsByNode := map[string]string{}
		for _, pod := range cluster.WorkloadPods("web") {
			if cost, ok := pod.Annotations[corev1.PodDeletionCost]; ok {
				costsByNode[pod.Spec.NodeName] = cost
			}
		}
		assert.Equal(t, slices.Repeat([]string{"-1"}, expectedNodeCount), slices.AppendSeq([]string{}, maps.Values(costsByNode)))
	}
}

func TestRun_MergesResultsFile(t *testing.T) {
	path := filepath.Join(t.TempDir(), "results.jsonl")
	require.NoError(t, appendResult(path, result{Scenario: "step", Contender: "ca", Cost: 3, LowerBound: 2, Evictions: 7, ViolationCount: 5}))
	require.NoError(t, appendResult(path, result{Scenario: "step", Contender: "nodegroup", Cost: 999}))

	var afterRun, fromFile strings.Builder
	require.NoError(t, run(t.Context(), []string{"-results", path, "-contenders", "nodegroup", stepScenario.Directory}, &afterRun))
	assert.Regexp(t, `(?m)^\| step \| nodegroup \| 1\.\d\d \|.*\n\| step \| ca \| 3\.00 \| \+50\.00% \| 7 \|`, afterRun.String())
	assert.NotContains(t, afterRun.String(), "999.00")
	assert.Contains(t, afterRun.String(), `"ca" on "step": 5 violated invariants`)

	require.NoError(t, run(t.Context(), []string{"-results", path, "-contenders="}, &fromFile))
	assert.Equal(t, afterRun.String(), fromFile.String())
}

func TestRun_RejectsInvalidInput(t *testing.T) {
	corruptPath := filepath.Join(t.TempDir(), "results.jsonl")
	require.NoError(t, os.WriteFile(corruptPath, []byte("{}\n{"), 0o600))
	for expected, args := range map[string][]string{
		`unknown contender "keda"`: {"-contenders", "keda"},
		"expected NAME:SCALE":      {"-scenarios", "diurnal"},
		"weekly":                   {"-scenarios", "diurnal:1,weekly:1"},
		"spot interruptions":       {"-scenarios", "spot:0.1"},
		"no-such-directory":        {"no-such-directory"},
		"results.jsonl: result 2":  {"-results", corruptPath},
	} {
		assert.ErrorContains(t, run(t.Context(), args, &strings.Builder{}), expected)
	}
}
