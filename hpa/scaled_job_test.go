package hpa_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/autoscale/autoscale/hpa"
)

func TestDecideJobs_Strategies(t *testing.T) {
	ten := new(int32(10))
	for name, c := range map[string]struct {
		length              int64
		unfinished, pending int32
		config              hpa.JobConfig
		expected            int32
		expectedReason      hpa.Reason
	}{
		"default":             {13, 4, 1, hpa.JobConfig{}, 3, hpa.ReasonAboveTarget},
		"default, enough":     {6, 4, 1, hpa.JobConfig{}, 0, hpa.ReasonAlreadySized},
		"default maximum":     {1000, 4, 1, hpa.JobConfig{}, 96, hpa.ReasonTooManyReplicas},
		"idle":                {0, 0, 0, hpa.JobConfig{}, 0, hpa.ReasonIdle},
		"below minimum":       {50, 1, 0, hpa.JobConfig{MinJobs: 3}, 2, hpa.ReasonBelowMinReplicas},
		"minimum is standby":  {4, 3, 0, hpa.JobConfig{MinJobs: 3}, 2, hpa.ReasonAboveTarget},
		"minimum and maximum": {50, 4, 0, hpa.JobConfig{MinJobs: 3, MaxJobs: ten}, 6, hpa.ReasonTooManyReplicas},
		"accurate":            {10, 4, 1, hpa.JobConfig{MaxJobs: ten, Strategy: hpa.JobStrategyAccurate}, 4, hpa.ReasonAboveTarget},
		"accurate maximum":    {18, 4, 1, hpa.JobConfig{MaxJobs: ten, Strategy: hpa.JobStrategyAccurate}, 6, hpa.ReasonTooManyReplicas},
		"eager":               {6, 4, 1, hpa.JobConfig{MaxJobs: ten, Strategy: hpa.JobStrategyEager}, 3, hpa.ReasonAboveTarget},
		"eager maximum":       {18, 4, 1, hpa.JobConfig{MaxJobs: ten, Strategy: hpa.JobStrategyEager}, 5, hpa.ReasonAboveTarget},
		"custom":              {20, 5, 0, hpa.JobConfig{Strategy: hpa.JobStrategyCustom, QueueLengthDeduction: 1, RunningJobFraction: 0.5}, 7, hpa.ReasonAboveTarget},
		"custom is exact":     {60, 100, 0, hpa.JobConfig{Strategy: hpa.JobStrategyCustom, RunningJobFraction: 0.29}, 1, hpa.ReasonTooManyReplicas},
	} {
		queues := []hpa.JobQueue{{Length: c.length, MessagesPerJob: 2}}
		decision, err := hpa.DecideJobs(queues, hpa.JobCounts{Unfinished: c.unfinished, Pending: c.pending}, c.config)
		require.NoError(t, err)
		assert.Equal(t, c.expected, decision.Create, name)
		assert.Equal(t, c.expectedReason, decision.Reason, name)
	}
}

func TestDecideJobs_AggregatesActiveQueues(t *testing.T) {
	queues := []hpa.JobQueue{{Length: 8}, {Length: 3}, {Length: 50, ActivationThreshold: 50}}
	for aggregation, expected := range map[hpa.QueueAggregation]int32{"": 8, hpa.AggregateMin: 3, hpa.AggregateAverage: 6, hpa.AggregateSum: 11} {
		decision, err := hpa.DecideJobs(queues, hpa.JobCounts{}, hpa.JobConfig{Aggregation: aggregation})
		require.NoError(t, err)
		assert.Equal(t, expected, decision.Create, aggregation)
	}
}

func TestDecideJobs_RejectsInvalidInput(t *testing.T) {
	config := hpa.JobConfig{MinJobs: 2, MaxJobs: new(int32(1)), Strategy: "Eager", RunningJobFraction: 50}
	_, err := hpa.DecideJobs([]hpa.JobQueue{{Length: -1}}, hpa.JobCounts{Pending: 1}, config)
	for _, path := range []string{"JobConfig.MaxJobs", "JobConfig.Strategy", "JobConfig.RunningJobFraction", "JobCounts.Pending", "queues[0].Length"} {
		assert.ErrorContains(t, err, path)
	}
}
