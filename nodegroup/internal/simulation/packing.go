package simulation

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/autoscale/autoscale/binpack"
	"github.com/autoscale/autoscale/internal/saturate"
	"github.com/autoscale/autoscale/nodegroup/internal/clusterstate"
)

// PackOptions holds the settings of binpack.Config that differ between queries.
type PackOptions struct {
	Rounds         int
	PlacementsOnly bool
}

// Pack packs pending pods onto the snapshot's nodes and new nodes of groups. rounds is binpack.Config.Rounds.
func (s *Simulation) Pack(pods []*corev1.Pod, groups []*clusterstate.Group, rounds int) (*binpack.Packing, error) {
	if len(pods) == 0 {
		return &binpack.Packing{}, nil
	}
	config, err := s.preparePendingQuery(PackOptions{Rounds: rounds})
	if err != nil {
		return nil, err
	}
	return s.packWithinGroupLimit(groups, func(offers []binpack.Offer) (*binpack.Packing, error) {
		return binpack.Pack(s.ctx, s.snapshot, pods, offers, config)
	})
}

// PackWithoutScaleUp packs pending pods onto existing and upcoming nodes only.
func (s *Simulation) PackWithoutScaleUp(pods []*corev1.Pod) (*binpack.Packing, error) {
	return s.Pack(pods, nil, 0)
}

// PackEachGroup returns, for each of groups, the tightest placements of pods if only that group grows.
func (s *Simulation) PackEachGroup(pods []*corev1.Pod, groups []*clusterstate.Group) ([]*binpack.Packing, error) {
	config, err := s.preparePendingQuery(PackOptions{PlacementsOnly: true})
	if err != nil {
		return nil, err
	}
	return binpack.PackEach(s.ctx, s.snapshot, pods, listOffers(groups), config)
}

// PackWithOffers is Pack with explicit offers. The Offer of each new node in the result is a group ID.
func (s *Simulation) PackWithOffers(pods []*corev1.Pod, offers *OfferSet, options PackOptions) (*binpack.Packing, error) {
	config, err := s.preparePendingQuery(options)
	if err != nil {
		return nil, err
	}
	packing, err := binpack.Pack(s.ctx, s.snapshot, pods, offers.offers, config)
	if err != nil {
		return nil, err
	}
	offers.restoreGroupIDs(packing.NewNodes)
	return packing, nil
}

// preparePendingQuery brings the snapshot up to date, and returns the config for packing pending pods on it.
func (s *Simulation) preparePendingQuery(options PackOptions) (binpack.Config, error) {
	if err := s.applyQueuedPackings(); err != nil {
		return binpack.Config{}, err
	}
	config := s.buildPackConfig(options)
	config.Gang = s.settings.Gang
	return config, nil
}

func (s *Simulation) buildPackConfig(options PackOptions) binpack.Config {
	config := binpack.Config{Rounds: options.Rounds, PlacementsOnly: options.PlacementsOnly, Effort: s.settings.Effort, Limits: corev1.ResourceList{}}
	for _, limit := range s.cluster.ComputeSnapshotLimits(s.snapshot) {
		switch limit.Resource {
		case clusterstate.ResourceNodes:
			config.MaxNodes = new(int(saturate.Int32(limit.Amount)))
		case corev1.ResourceCPU:
			config.Limits[limit.Resource] = *resource.NewMilliQuantity(limit.Amount, resource.DecimalSI)
		default:
			config.Limits[limit.Resource] = *resource.NewQuantity(limit.Amount, resource.DecimalSI)
		}
	}
	return config
}

// AcceptPacking makes the new nodes and placements of packing part of the simulation. It plans no growth,
// and must not be called in a transaction.
func (s *Simulation) AcceptPacking(packing *binpack.Packing) {
	if len(packing.Placements) > 0 || len(packing.NewNodes) > 0 {
		s.queuedPackings = append(s.queuedPackings, packing)
		s.markDestinationsNeeded(packing.Placements)
	}
}

func (s *Simulation) applyQueuedPackings() error {
	packings := s.queuedPackings
	s.queuedPackings = nil
	for _, packing := range packings {
		if err := s.snapshot.Apply(packing); err != nil {
			return err
		}
		s.TrackUpcomingNodes(packing.NewNodes)
		s.podIndex = nil
	}
	return nil
}

// SetWaitingPods sets the pending pods that trigger no scale-up in this pass, but have a claim on free
// capacity. They are placed only if a later stage calls ReserveForWaitingPods, because it needs that capacity.
func (s *Simulation) SetWaitingPods(pods []*corev1.Pod) { s.waitingPods = pods }

// ReserveForWaitingPods places those of the waiting pods that fit without a scale-up. Further calls do nothing.
func (s *Simulation) ReserveForWaitingPods() error {
	pods := s.waitingPods
	if len(pods) == 0 {
		return nil
	}
	s.waitingPods = nil
	if err := s.applyQueuedPackings(); err != nil {
		return err
	}
	packing, err := binpack.Pack(s.ctx, s.snapshot, pods, nil, binpack.Config{Gang: s.settings.Gang, PlacementsOnly: true})
	if err != nil {
		return err
	}
	s.AcceptPacking(packing)
	return nil
}

// ListPods returns the pod of each element of unplaced.
func ListPods(unplaced []binpack.Unplaced) []*corev1.Pod {
	pods := make([]*corev1.Pod, len(unplaced))
	for i := range unplaced {
		pods[i] = unplaced[i].Pod
	}
	return pods
}

// IndexByPod maps the pod of each placement to the name of its node.
func IndexByPod(placements []binpack.Placement) map[*corev1.Pod]string {
	nodeNameByPod := make(map[*corev1.Pod]string, len(placements))
	for _, placement := range placements {
		nodeNameByPod[placement.Pod] = placement.Node
	}
	return nodeNameByPod
}
