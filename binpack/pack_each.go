package binpack

import (
	"context"

	corev1 "k8s.io/api/core/v1"

	"github.com/autoscale/autoscale/binpack/internal/placement"
)

// PackEach returns a packing for each of offers, in their order, as Pack would if that offer were the only one.
// It is for choosing among them by a custom rule, and is faster than calling Pack for each.
func PackEach(ctx context.Context, cluster *Cluster, pending []*corev1.Pod, offers []Offer, config Config) ([]*Packing, error) {
	if err := validatePackInput(cluster, pending, offers, &config); err != nil {
		return nil, err
	}
	specs, err := convertOffers(offers)
	if err != nil {
		return nil, err
	}
	if err := cluster.snapshot.Compact(); err != nil {
		return nil, err
	}
	states := make([]*placement.State, len(specs))
	for i := range specs {
		states[i] = cluster.newState(ctx, config)
		if err := states[i].ReadOffers(specs[i : i+1]); err != nil {
			return nil, err
		}
	}

	packings := make([]*Packing, len(specs))
	packGroup := func(indexes []int) error {
		source := states[indexes[0]].CloneOffers()
		if err := source.ReadPods(pending, false); err != nil {
			return err
		}
		for _, i := range indexes {
			state := states[i]
			states[i] = nil // lets the garbage collector free each state after its packing
			packing, err := runPacking(ctx, state, config, func() error {
				state.CopyPods(source)
				return nil
			})
			if err != nil {
				return err
			}
			packings[i] = packing
		}
		return nil
	}
	for _, indexes := range groupByDaemonAntiAffinity(states) {
		if err := cluster.snapshot.WithRollback(func() error { return packGroup(indexes) }); err != nil {
			return nil, err
		}
	}
	return packings, nil
}

// groupByDaemonAntiAffinity partitions the indexes of states, which have one offer each, into groups that can
// share one ReadPods. An offer affects that only through the anti-affinity of its daemon pods.
func groupByDaemonAntiAffinity(states []*placement.State) (groups [][]int) {
	groupIndexByKey := map[string]int{}
	for i, state := range states {
		key := state.Offers()[0].Template.AntiAffinityKey()
		groupIndex, found := groupIndexByKey[key]
		if !found {
			groupIndex = len(groups)
			groupIndexByKey[key] = groupIndex
			groups = append(groups, nil)
		}
		groups[groupIndex] = append(groups[groupIndex], i)
	}
	return groups
}
