package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/autoscale/autoscale/binpack"
	"github.com/autoscale/autoscale/binpack/kubescheduler"
	"github.com/autoscale/autoscale/internal/peers/packbench/scenario"
)

func TestMain(m *testing.M) {
	serveIfChild()
	m.Run()
}

func output(t *testing.T, args ...string) string {
	var out strings.Builder
	require.NoError(t, run(t.Context(), args, &out))
	return out.String()
}

func generated(t *testing.T, name string, scale float64) *scenario.Scenario {
	dir := t.TempDir()
	require.NoError(t, scenario.MadeUp().Write(dir, name, 1, scale))
	s, err := scenario.Read(dir)
	require.NoError(t, err)
	return s
}

// 63 of the 200 pods fit a node of $0.784, so everyone needs four.
func TestAllContendersAgreeOnIdenticalPods(t *testing.T) {
	got := output(t, "-scenarios", "uniform", "-scale", "0.02", "-tables", "peers")
	for _, contender := range []string{us, "ca", "ca-fastpath", "karpenter"} {
		assert.Regexp(t, `\| uniform × 0.02 \| `+contender+` \| [\d.]+ m?s \| [\d.]+ MB \| 3.14 \| 4 \| 0 \|`, got)
	}
	assert.Regexp(t, `\| uniform × 0.02 \| [\d.]+× \| [\d.]+× \| equal \|`, got)
}

// A peer that was set up wrongly leaves pods over, or pays less than is possible.
func TestEveryContenderPlacesEveryPod(t *testing.T) {
	for name, scale := range map[string]float64{"services": 0.004, "gpu": 0.004, "spread": 0.006, "busy": 0.012, "distinct": 0.002} {
		s, bound := generated(t, name, scale), 0.0
		for _, contender := range []string{us, "ca", "ca-fastpath", "karpenter"} {
			decide, err := prepare(t.Context(), contender, s)
			require.NoError(t, err)
			finish, err := decide(t.Context())
			require.NoError(t, err)
			outcome, err := finish(t.Context())
			require.NoError(t, err, "%s on %s", contender, name)
			assert.Zero(t, outcome.UnplacedCount, "%s on %s", contender, name)
			bound = max(bound, outcome.LowerBound)
			assert.GreaterOrEqual(t, outcome.Cost, bound-1e-6, "%s on %s", contender, name)
		}
	}
}

func TestSlowPeerIsStopped(t *testing.T) {
	got := output(t, "-scenarios", "catalogue", "-scale", "0.05", "-tables", "peers", "-contenders", "binpack,ca", "-cap", "20ms")
	assert.Regexp(t, `\| ca \| over 20.0 ms \| over [\d.]+ MB \| stopped \|`, got)
	assert.Regexp(t, `\| over [\d.]+× \| over [\d.]+× \| – \|`, got)
}

func TestRefusedPlanIsAnError(t *testing.T) {
	s := generated(t, "uniform", 0.02)
	finish, err := prepareBinpack(s, binpack.Config{})(t.Context())
	require.NoError(t, err)
	for _, pod := range s.Pending {
		pod.Spec.NodeSelector = map[string]string{"no": "such label"}
	}
	_, err = finish(t.Context())
	assert.ErrorAs(t, err, new(*kubescheduler.Refusal))
}

func TestKeptFoldersCanBeRunAgain(t *testing.T) {
	dir := t.TempDir()
	got := output(t, "-scenarios", "uniform", "-scale", "0.002", "-seeds", "2-3", "-tables", "growth", "-keep", dir)
	assert.Contains(t, got, "| uniform × 0.002, seed 3 |")
	assert.Contains(t, output(t, "-contenders", us, filepath.Join(dir, "uniform-0.02-2")), "| 3.14 | 4 | 0 |")
}

func TestOptima(t *testing.T) {
	var out strings.Builder
	b := &bench{out: &out, data: t.TempDir(), effort: 2, contenders: []string{us}}
	for name, text := range map[string]string{
		"vbp3_instances.csv": "id,name,items,cap1,cap2,cap3,optimum,best_heuristic\n1,pairs,4,10,10,10,2,3\n2,open,1,10,10,10,,1\n3,one,1,10,10,10,1,1\n",
		"vbp3_items.csv":     "id,w1,w2,w3\n1,1,1,6\n1,1,1,6\n1,1,6,4\n1,1,6,4\n2,1,1,1\n3,1,1,1\n",
	} {
		require.NoError(t, os.WriteFile(filepath.Join(b.data, name), []byte(text), 0o600))
	}
	require.NoError(t, b.optima(t.Context()))
	assert.Contains(t, out.String(), "| best of the paper's heuristics | 4 | +33.33% | +25.00% | 1 |")
	assert.Contains(t, out.String(), "| binpack, Effort 2 | 3 | equal | equal | 2 |")
}

func TestRatiosTakeEachPeersBest(t *testing.T) {
	ours := result{Time: time.Second, Bytes: 10, Outcome: &scenario.Outcome{Cost: 90, LowerBound: 80}}
	peers := []result{
		{Time: 9 * time.Second, Bytes: 200, Over: true},
		{Time: 4 * time.Second, Bytes: 300, Outcome: &scenario.Outcome{Cost: 100}},
		{Time: 5 * time.Second, Bytes: 400, Outcome: &scenario.Outcome{Cost: 50, UnplacedCount: 1}},
	}
	assert.Equal(t, []string{"4.00×", "over 20.0×", "-10.00%", "80.00", "+12.50%"}, ratios(ours, peers))
}
