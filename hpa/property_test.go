package hpa_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/autoscale/autoscale/hpa"
	"github.com/autoscale/autoscale/hpa/hpatest"
)

func forEachSync(t *testing.T, check func(hpatest.Sync)) {
	rapid.Check(t, func(t *rapid.T) { hpatest.RunSyncs(t, (*hpa.Autoscaler).Decide, check) })
}

func TestDecide_StaysInBounds(t *testing.T) { forEachSync(t, hpatest.Sync.CheckBounds) }

func TestDecide_IsMonotonicInLoad(t *testing.T) { forEachSync(t, hpatest.Sync.CheckMonotonic) }

func TestDecide_FailedMetricPreventsScaleDown(t *testing.T) {
	forEachSync(t, hpatest.Sync.CheckFailedMetric)
}

func TestDecide_IgnoresOrderAndFinishedPods(t *testing.T) {
	forEachSync(t, hpatest.Sync.CheckOrderIndependent)
}

func TestDecide_DoesNotModifyInputs(t *testing.T) {
	forEachSync(t, func(s hpatest.Sync) {
		s.CheckInputUnchanged()
		original := s.Spec.DeepCopy()
		decision := decide(s.T, newAutoscaler(s.T, s.Spec, s.Config), s.Observation, nil)
		require.Equal(s.T, decision.Current, decision.Status(status{}, 1, nil).CurrentReplicas)
		require.Equal(s.T, *original, s.Spec)
	})
}

func TestHistory_RestoreChangesNoDecision(t *testing.T) {
	// One history is restored before every sync, and the other never is.
	rapid.Check(t, func(t *rapid.T) {
		setup := hpatest.Setups().Draw(t, "setup")
		autoscaler, kept, restored := newAutoscaler(t, setup.Spec, setup.Config), &hpa.History{}, &hpa.History{}
		now, replicas := noon, int32(4)
		for range 30 {
			now = now.Add(time.Duration(rapid.Int64Range(-20e9, 90e9).Draw(t, "wait")))
			observation := hpatest.Observations(setup.Spec, now, replicas).Draw(t, "observation")
			restored = roundTripHistory(t, restored)
			d := decide(t, autoscaler, observation, kept)
			require.Equal(t, d, decide(t, autoscaler, observation, restored))
			restored = roundTripHistory(t, restored)
			kept.RecordScale(now, replicas, d.Desired)
			restored.RecordScale(now, replicas, d.Desired)
			replicas = d.Desired
			require.Equal(t, marshalHistory(t, kept), marshalHistory(t, restored))
		}
	})
}

func TestStages_ComposeToDecide(t *testing.T) {
	forEachSync(t, func(s hpatest.Sync) {
		a, observation, expected := s.Autoscaler, s.Observation, s.Decide(s.Observation)
		history := s.CopyHistory()
		proposals, err := a.ProposeAll(observation, history)
		require.NoError(s.T, err)
		concluded, err := a.Conclude(observation, proposals, history)
		require.NoError(s.T, err)
		require.Equal(s.T, expected, concluded)
		if expected.Limited.Reason == "" {
			return
		}

		history, proposals = s.CopyHistory(), nil
		for _, metric := range a.Metrics() {
			verdicts, err := metric.Verdicts(observation)
			require.NoError(s.T, err)
			var census hpa.Census
			for _, verdict := range verdicts {
				census.Add(verdict)
			}
			p := metric.Propose(observation, census)
			require.Equal(s.T, metric.Propose(observation, metric.Classify(observation)).String(), p.String())
			proposals = append(proposals, metric.FallBack(observation, metric.Smooth(observation, p, history), history))
		}
		step := a.Stabilize(observation.Now, observation.Replicas, hpa.Combine(observation.Replicas, proposals).Replicas, history)
		step = a.Activate(observation.Now, observation.Replicas, step.Replicas, proposals, history)
		require.Equal(s.T, expected.Limited, a.Limit(observation.Now, observation.Replicas, step.Replicas, history))
	})
}
