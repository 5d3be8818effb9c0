package main

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func simulateScenario(t testing.TB, text string, start time.Time) *record {
	var spec scenario
	require.NoError(t, spec.read(strings.NewReader(text)))
	r, err := simulate(t.Context(), &spec, spec.Load.generate(start, ticksIn(spec.Days)), 1, func(string, ...any) {})
	require.NoError(t, err)
	return r
}

func (s series) at(elapsed time.Duration) float32 { return s[elapsed/tick] }

func (s series) between(from, until time.Duration) series { return s[from/tick : until/tick] }

func (r *record) reasons(by string) (reasons []string) {
	for _, d := range r.Decisions {
		if d.By == by {
			reasons = append(reasons, d.Reason)
		}
	}
	return reasons
}

func TestSimulate_SteadyLoadChangesNothing(t *testing.T) {
	r := simulateScenario(t, small, sampleStart)
	assert.InDelta(t, 100, r.PeakPods, 10)
	assert.InDelta(t, 0.7, r.spotPods[0]/float32(r.PeakPods), 0.02)
	assert.Equal(t, 5000*6*3600.0, r.Requests)
	assert.Zero(t, r.DroppedRequests)
	steady, cheap := float64(r.nodes["steady"].at(0)), float64(r.nodes["cheap"].at(0))
	assert.InDelta(t, 6*(steady+0.25*cheap), r.Cost, 1e-6)
	assert.InDelta(t, float64(r.PeakPods)/10.5/(steady+cheap), r.CPURequestedShare, 0.01)
	assert.Greater(t, r.CPURequestedShare, 0.8)
	assert.Empty(t, slices.Concat(r.reasons(byHPA), r.reasons(byBalancer), r.reasons(byNodeGroup)))
}

func TestSimulate_SpikeScalesUpAndDown(t *testing.T) {
	r := simulateScenario(t, editScenario("high: 5000", "high: 5000, spikes: [{after: 1h, lasts: 1h, factor: 3}]"), sampleStart)
	assert.Positive(t, r.DroppedRequests, "nodes take time")
	assert.Zero(t, sum(r.dropped.between(70*time.Minute, 6*time.Hour)))
	assert.InDelta(t, 300, r.PeakPods, 30)
	assert.LessOrEqual(t, r.LongestWaitSeconds, 120.0)
	assert.Less(t, r.allocatableCPU.at(4*time.Hour), 1.6*r.allocatableCPU.at(0))
	assert.Subset(t, r.reasons(byAddonResizer), []string{"ScaleUp", "ScaleDown"})
}

// Load doubles in mid-outage, which hpa would not follow if it saw the stuck pods.
func TestSimulate_SpotOutageFallsBackToOnDemand(t *testing.T) {
	r := simulateScenario(t, editScenario("high: 5000", "high: 5000, spikes: [{after: 2h, lasts: 9h, factor: 2}]")+"spotOutages: [{after: 1h, lasts: 2h}]", sampleStart)
	assert.Zero(t, sum(r.spotPods.between(71*time.Minute, 3*time.Hour)))
	assert.InDelta(t, 200, r.onDemandPods.at(170*time.Minute), 30)
	assert.Zero(t, sum(r.dropped.between(130*time.Minute, 6*time.Hour)))
	assert.InDelta(t, 140, r.spotPods.at(5*time.Hour), 20)
	assert.InDelta(t, 60, r.onDemandPods.at(5*time.Hour), 10)
	assert.Less(t, r.onDemandCost.at(5*time.Hour), 0.6*r.onDemandCost.at(170*time.Minute))
	assert.Contains(t, r.reasons(byBalancer), "Fallback")
	assert.Contains(t, r.reasons(byNodeGroup), "OutOfStock")
	assert.Equal(t, []string{"OutageBegan", "OutageEnded"}, r.reasons(byScenario))
}

func TestSimulate_LongerWindowReducesScaling(t *testing.T) {
	noisy := editScenario("high: 5000", "high: 5000, noise: 0.3")
	usual, calm := simulateScenario(t, noisy, sampleStart), simulateScenario(t, noisy+"scaleDownWindow: 1h", sampleStart)
	assert.Less(t, 2*len(calm.reasons(byHPA)), len(usual.reasons(byHPA)))
	assert.Greater(t, calm.Cost, usual.Cost)
}

func TestSimulate_ConsolidationIsOptional(t *testing.T) {
	for text, expected := range map[string]bool{string(sample): false, consolidating: true} {
		r := simulateScenario(t, strings.Replace(text, "days: 7", "days: 0.35", 1), sampleStart)
		assert.Equal(t, expected, slices.Contains(r.reasons(byNodeGroup), "Consolidated"))
	}
}

func TestSimulate_ResizingHonorsTheBudget(t *testing.T) {
	r := simulateScenario(t, editScenario("memoryMiB: 2000", "memoryMiB: 500"), sampleStart)
	assert.InDelta(t, 500, r.memory[0].at(0), 0)
	assert.InDelta(t, 1700*0.9*1.15, r.memory[0].at(2*time.Hour), 150)
	assert.GreaterOrEqual(t, r.ResizeEvictions, r.PeakPods*9/10)
	for i := range r.load {
		require.GreaterOrEqual(t, r.spotPods[i]+r.onDemandPods[i], 0.88*(r.spotPods[0]+r.onDemandPods[0]))
	}
}

func TestSimulate_CountsPodsThatStayPending(t *testing.T) {
	r := simulateScenario(t, editScenario("maxSize: 50", "maxSize: 1"), sampleStart)
	assert.Equal(t, 21, r.PeakPods)
	assert.InDelta(t, 0.6, r.DroppedRequests/r.Requests, 1e-6)
	assert.Greater(t, r.LongestWaitSeconds, 3600.0)
}
