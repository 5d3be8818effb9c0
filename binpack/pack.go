package binpack

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"

	"github.com/autoscale/autoscale/binpack/internal/headroom"
	"github.com/autoscale/autoscale/binpack/internal/optimizer"
	"github.com/autoscale/autoscale/binpack/internal/placement"
	"github.com/autoscale/autoscale/binpack/internal/resources"
	"github.com/autoscale/autoscale/internal/kubeobj"
	"github.com/autoscale/autoscale/internal/validation"
)

// Limits on the input to Pack, far above the largest clusters.
const (
	MaxPods   = 2_000_000
	MaxOffers = 50_000
)

// Config holds Pack's settings. The zero value gives the defaults.
type Config struct {
	// Limits caps the capacity of the whole cluster, including existing nodes. Nil is no limit.
	Limits corev1.ResourceList
	// MaxNodes caps the number of nodes, including existing ones. Nil is no limit.
	MaxNodes *int
	// Gang returns the name of the pod's gang, whose pods are placed all or none, or "" for no gang. Names
	// are not scoped by namespace. Members that are already bound or finished do not count.
	Gang func(*corev1.Pod) string
	// Effort multiplies the work budget for making the plan cheaper. Zero means 1.
	Effort float64
	// Rounds is zero for callers that bind the pods themselves, and then gives the minimal packing.
	//
	// Otherwise kube-scheduler places the pods by its own scores, and Rounds is the number of scale-ups,
	// including this one, that they should take; 3 suits most. The plan then has headroom where that is
	// cheap, and defers pods (ReasonDeferred) whose nodes are cheaper to provision once the others are
	// filled. Call Pack again then, with one round less. With 1, pods are deferred only if capacity for all
	// of them at once would more than double the cost.
	Rounds int
	// PlacementsOnly leaves Packing.Unplaced empty, which is faster: explaining a pod filters every node.
	PlacementsOnly bool
}

func (c *Config) validate() error {
	if err := resources.ValidateNonNegative(c.Limits); err != nil {
		return fmt.Errorf("Config.Limits: %w", err)
	}
	var check validation.Checker
	if c.MaxNodes != nil {
		check.NonNegative(nil, "Config.MaxNodes", *c.MaxNodes)
	}
	check.NonNegative(nil, "Config.Rounds", c.Rounds)
	check.NonNegative(nil, "Config.Effort", c.Effort)
	return check.Err()
}

// newState returns an empty placement state for the cluster.
func (c *Cluster) newState(ctx context.Context, config Config) *placement.State {
	return placement.New(ctx, c.snapshot, placement.Options{Limits: config.Limits, MaxNodes: config.MaxNodes, Gang: config.Gang})
}

// Pack plans where the pending pods go: onto the cluster's existing capacity first, and then onto the cheapest
// set of new nodes that it can find among offers. If not all can be placed, higher priority comes first. The
// cluster is unchanged; Cluster.Apply applies a packing.
//
// The result depends neither on the order of pending or offers, nor on the time that it takes. If ctx is
// canceled, Pack returns its error.
func Pack(ctx context.Context, cluster *Cluster, pending []*corev1.Pod, offers []Offer, config Config) (*Packing, error) {
	if err := validatePackInput(cluster, pending, offers, &config); err != nil {
		return nil, err
	}
	if err := cluster.snapshot.Compact(); err != nil {
		return nil, err
	}
	state := cluster.newState(ctx, config)
	if err := readOffers(state, offers); err != nil {
		return nil, err
	}
	packing, err := runPacking(ctx, state, config, func() error { return state.ReadPods(pending, false) })
	if err != nil {
		return nil, err
	}
	packing.excludeEstimates(offers)
	return packing, nil
}

func validatePackInput(cluster *Cluster, pending []*corev1.Pod, offers []Offer, config *Config) error {
	switch {
	case cluster == nil:
		return errors.New("cluster is nil")
	case len(pending) > MaxPods:
		return fmt.Errorf("%d pending pods are more than the limit of %d", len(pending), MaxPods)
	case len(offers) > MaxOffers:
		return fmt.Errorf("%d offers are more than the limit of %d", len(offers), MaxOffers)
	}
	return errors.Join(kubeobj.ValidateNoNil("pending", pending), config.validate())
}

// runPacking calls loadPods, which must give state its pods, and packs them. It then rolls back every change
// to the snapshot, including those of loadPods.
func runPacking(ctx context.Context, state *placement.State, config Config, loadPods func() error) (*Packing, error) {
	var packing *Packing
	err := state.Snapshot().WithRollback(func() error {
		if err := loadPods(); err != nil {
			return err
		}
		packing = packPods(ctx, state, config)
		return ctx.Err()
	})
	if err != nil {
		return nil, err
	}
	return packing, nil
}

// packPods runs the stages of a packing on state, which has its offers and pods. The result is invalid if ctx
// is canceled.
func packPods(ctx context.Context, state *placement.State, config Config) *Packing {
	effort := cmp.Or(config.Effort, 1)
	state.Prepare()
	nodeOptimizer := optimizer.New(ctx, state)
	nodeOptimizer.Optimize(effort)
	if state.Canceled() {
		return nil
	}

	// Causes describe the minimal plan. Pods that it places and the final plan does not are deferred.
	var causes map[*placement.PodClass]classCause
	if !config.PlacementsOnly {
		causes = findCauses(state)
	}
	verified := config.Rounds > 0 && headroom.Add(state, nodeOptimizer, config.Rounds, effort)

	packing := newPacking(state)
	packing.SchedulerVerified = verified
	if !config.PlacementsOnly {
		packing.Unplaced = listUnplaced(state, causes)
	}
	if state.HasPrices() && len(packing.NewNodes) > 0 {
		packing.Cost = state.Cost()
		packing.LowerBound = min(packing.Cost, nodeOptimizer.LowerBound())
	}
	return packing
}
