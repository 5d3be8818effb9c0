package binpacktest_test

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/autoscale/autoscale/binpack"
	"github.com/autoscale/autoscale/binpack/binpacktest"
)

// checkArguments holds the arguments of CheckPacking that a test case modifies.
type checkArguments struct {
	offers  []binpack.Offer
	config  binpack.Config
	packing *binpack.Packing
}

func TestCheckPacking_DetectsEachViolation(t *testing.T) {
	for expectedError, violate := range map[string]func(*checkArguments){
		"pod huge-0 is in neither":            func(a *checkArguments) { a.packing.Unplaced = nil },
		"is listed twice":                     func(a *checkArguments) { a.packing.Placements[1] = a.packing.Placements[0] },
		"Unplaced[0] has no cause":            func(a *checkArguments) { a.packing.Unplaced[0].Cause = nil },
		"new node a-new-1 has no pods":        func(a *checkArguments) { a.packing.NewNodes[0].Pods = nil },
		"differ from Placements":              func(a *checkArguments) { a.packing.NewNodes[0].Pods = a.packing.NewNodes[1].Pods },
		"the Cost is 3":                       func(a *checkArguments) { a.packing.Cost = 3 },
		"the LowerBound 2.5":                  func(a *checkArguments) { a.packing.LowerBound = 2.5 },
		"unknown offers [a]":                  func(a *checkArguments) { a.offers = nil },
		"more than its MaxNodes of 1":         func(a *checkArguments) { a.offers[0].MaxNodes = new(1) },
		"the Config.MaxNodes of 1":            func(a *checkArguments) { a.config.MaxNodes = new(1) },
		"the Config.Limits[cpu] of 7000":      func(a *checkArguments) { a.config.Limits = binpacktest.ParseResources("cpu=7") },
		"gang all is placed without pod":      func(a *checkArguments) { a.config.Gang = func(*corev1.Pod) string { return "all" } },
		"does not fit on node a-new-1":        func(a *checkArguments) { a.packing.Placements[1].Node = "a-new-1" },
		"cluster and packing must not be nil": func(a *checkArguments) { a.packing = nil },
	} {
		t.Run(expectedError, func(t *testing.T) {
			cluster, err := binpack.NewCluster(binpacktest.SupplyAll(binpack.Objects{}), binpack.ClusterConfig{})
			require.NoError(t, err)
			pending := slices.Concat(binpacktest.NewReplicas(2, "web", "cpu=3"), binpacktest.NewReplicas(1, "huge", "cpu=9"))
			a := checkArguments{offers: binpacktest.NewZonalOffers(1, "cpu=4", "a")}
			a.packing, err = binpack.Pack(t.Context(), cluster, pending, a.offers, a.config)
			require.NoError(t, err)
			require.NoError(t, binpacktest.CheckPacking(cluster, pending, a.offers, a.config, a.packing))

			violate(&a)
			assert.ErrorContains(t, binpacktest.CheckPacking(cluster, pending, a.offers, a.config, a.packing), expectedError)
			assert.Empty(t, slices.Collect(cluster.Nodes()), "the cluster must be unchanged")
		})
	}
}
