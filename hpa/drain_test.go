package hpa_test

import (
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/autoscale/autoscale/hpa"
	"github.com/autoscale/autoscale/hpa/hpatest"
)

// A replica handles a message a second, and takes 100 of the 600 seconds to start.
func TestProposeDrain(t *testing.T) {
	starting := func(age time.Duration) func(*corev1.Pod) {
		return hpatest.WithReadiness(age, age, corev1.ConditionFalse)
	}
	for name, c := range map[string]struct {
		observation hpa.Observation
		length      int64
		arrivals    float64
		expected    int32
	}{
		"empty":                    {hpatest.Observe(3), 0, 0, 0},
		"serving pods suffice":     {hpatest.Observe(5), 1800, 0, 3},
		"new pods start late":      {hpatest.Observe(2), 3201, 0, 7},
		"arrivals":                 {hpatest.Observe(9), 600, 2.5, 4},
		"starting pods":            {hpatest.Observe(2, hpatest.Pods(2, 0, starting(50*time.Second))), 1100, 0, 2},
		"starting pods fall short": {hpatest.Observe(2, hpatest.Pods(2, 0, starting(50*time.Second))), 1101, 0, 3},
		"overdue pods":             {hpatest.Observe(2, hpatest.Pods(2, 0, starting(time.Hour))), 1001, 0, 3},
		"terminating pods":         {hpatest.Observe(0, hpatest.Pods(2, 0, hpatest.MarkTerminating)), 1200, 0, 3},
		"saturates":                {hpatest.Observe(2), math.MaxInt64, 1e300, math.MaxInt32},
	} {
		proposal, err := hpa.ProposeDrain(c.observation, hpa.Backlog{
			Length: c.length, ArrivalsPerSecond: c.arrivals, Deadline: noon.Add(10 * time.Minute), TimePerMessage: time.Second, Startup: 100 * time.Second,
		})
		require.NoError(t, err)
		assert.Equal(t, c.expected, proposal.Replicas, name)
	}
}

func TestProposeDrain_CountStaysLevelAndMeetsDeadline(t *testing.T) {
	backlog := hpa.Backlog{Length: 36_000, ArrivalsPerSecond: 2, Deadline: noon.Add(time.Hour), TimePerMessage: time.Second}
	observation := hpatest.Observe(1)
	for ; observation.Now.Before(backlog.Deadline); observation.Now = observation.Now.Add(time.Minute) {
		proposal, err := hpa.ProposeDrain(observation, backlog)
		require.NoError(t, err)
		require.Equal(t, hpa.Proposal{Replicas: 12, Reason: hpa.ReasonDrainDeadline}, proposal)
		observation.Replicas = proposal.Replicas
		backlog.Length += 60 * (2 - int64(proposal.Replicas))
	}
	assert.Zero(t, backlog.Length)
}

func TestProposeDrain_UnreachableDeadline(t *testing.T) {
	for _, remaining := range []time.Duration{-time.Hour, time.Minute} {
		proposal, err := hpa.ProposeDrain(hpatest.Observe(1), hpa.Backlog{Length: 500, Deadline: noon.Add(remaining), TimePerMessage: time.Second, Startup: time.Minute})
		require.NoError(t, err)
		assert.Equal(t, hpa.Proposal{Replicas: 500, Reason: hpa.ReasonDeadlineUnreachable}, proposal)
	}
}

func TestProposeDrain_RejectsInvalidBacklog(t *testing.T) {
	_, err := hpa.ProposeDrain(hpatest.Observe(1), hpa.Backlog{Length: -1, ArrivalsPerSecond: math.NaN(), Startup: -1})
	for _, name := range []string{"Length", "ArrivalsPerSecond", "Deadline", "TimePerMessage", "Startup"} {
		assert.ErrorContains(t, err, "Backlog."+name)
	}
}
