package vpa_test

import (
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/autoscale/autoscale/vpa"
	"github.com/autoscale/autoscale/vpa/vpatest"
)

// Under -race, this also shows that reading writes neither to a History nor to any input.
func TestReads_AreSafeForConcurrentUse(t *testing.T) {
	config := vpa.RecommenderConfig{Estimator: vpa.Adaptive{}}
	recommender, err := vpa.NewRecommender(config)
	require.NoError(t, err)
	spec := "updatePolicy: {minReplicas: 1}, " + policy("maxAllowed: {cpu: 4}, oomBumpUpRatio: 1.5")
	a := autoscaler(t, spec, oneCoreRecommendation)
	p := pod(t, "a", app("requests: {cpu: 100m}, limits: {cpu: 200m}"))
	// The answers come from a twin, so that the goroutines are the first to read h.
	h, twin := fixture(t), fixture(t)
	recommended, saved, exported := recommendWith(t, config, twin, autoscaler(t, spec)), save(t, twin), twin.Export(web, start)

	var group sync.WaitGroup
	for range 4 {
		group.Go(func() {
			recommendation, err := recommender.Recommend(h, a, nil)
			assert.NoError(t, err)
			assert.Equal(t, recommended, recommendation)

			data, err := h.Save()
			assert.NoError(t, err)
			assert.Equal(t, saved, string(data))
			assert.Equal(t, exported, h.Export(web, start))

			resize, err := vpa.Admit(a, p, nil, vpa.SizeConfig{})
			assert.NoError(t, err)
			assert.Equal(t, "app cpu=1/2", resources(resize.Apply(p)))

			plan, err := vpa.PlanUpdates(start, vpatest.Workload(a, p), vpa.UpdateConfig{})
			assert.NoError(t, err)
			assert.Len(t, plan.Updates, 1)
		})
	}
	group.Wait()
}
