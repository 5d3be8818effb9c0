package placement

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/autoscale/autoscale/binpack/internal/snapshot"
	"github.com/autoscale/autoscale/internal/kubeobj"
	"github.com/autoscale/autoscale/internal/saturate"
)

// Limits is what remains of the offers' MaxNodes and of the cluster-wide limits.
type Limits struct {
	remaining []int64
	statuses  []snapshot.Status // what to report when each limit is reached
}

// LimitUsage is the Amount that one node consumes of the limit at Index.
type LimitUsage struct {
	Index  int
	Amount int64
}

// Remaining returns the remaining amount of each limit.
func (l Limits) Remaining() []int64 { return l.remaining }

// Check reports whether the limits allow one more node of offer, and otherwise which one is reached.
func (l Limits) Check(offer *Offer) snapshot.Status {
	for _, usage := range offer.LimitUsage {
		if usage.Amount > l.remaining[usage.Index] {
			return l.statuses[usage.Index]
		}
	}
	return snapshot.Status{}
}

// AllowsNodes reports whether the limits allow count more nodes of offer.
func (l Limits) AllowsNodes(offer *Offer, count int) bool {
	return !slices.ContainsFunc(offer.LimitUsage, func(usage LimitUsage) bool {
		return l.remaining[usage.Index]/usage.Amount < int64(count)
	})
}

// Consume subtracts count nodes of offer. A negative count releases them.
func (l Limits) Consume(offer *Offer, count int) {
	for _, usage := range offer.LimitUsage {
		l.remaining[usage.Index] -= usage.Amount * int64(count)
	}
}

// add appends a limit and returns its index.
func (l *Limits) add(remaining int64, status snapshot.Status) int {
	l.remaining = append(l.remaining, max(remaining, 0))
	l.statuses = append(l.statuses, status)
	return len(l.remaining) - 1
}

// Limits returns a copy of what the current plan leaves of the limits.
func (s *State) Limits() Limits { return Limits{slices.Clone(s.limits.remaining), s.limits.statuses} }

// CanAddNode reports whether the current plan leaves enough of the limits for one more node of offer.
func (s *State) CanAddNode(offer *Offer) bool { return s.limits.Check(offer).OK() }

// computeLimits sets s.limits and each offer's LimitUsage. specs corresponds to s.offers.
func (s *State) computeLimits(specs []OfferSpec) {
	for _, offer := range s.offers {
		if offer.MaxNodes != nil {
			index := s.limits.add(int64(*offer.MaxNodes), snapshot.Status{Reason: snapshot.ReasonOfferLimit})
			offer.LimitUsage = append(offer.LimitUsage, LimitUsage{index, 1})
		}
	}
	addClusterLimit := func(subject string, limit int64, nodeUsage func(*corev1.Node) int64) {
		for _, node := range s.snapshot.ExistingNodes() {
			limit = saturate.Sub(limit, nodeUsage(node.Object()))
		}
		index := s.limits.add(limit, snapshot.Status{Reason: snapshot.ReasonClusterLimit, Subject: subject})
		for i, offer := range s.offers {
			if amount := nodeUsage(specs[i].Template); amount > 0 {
				offer.LimitUsage = append(offer.LimitUsage, LimitUsage{index, amount})
			}
		}
	}
	if maxNodes := s.options.MaxNodes; maxNodes != nil {
		addClusterLimit("nodes", int64(*maxNodes), func(*corev1.Node) int64 { return 1 })
	}
	for _, name := range slices.Sorted(maps.Keys(s.options.Limits)) {
		limit := kubeobj.Units(name, s.options.Limits[name])
		addClusterLimit(string(name), limit, func(node *corev1.Node) int64 { return kubeobj.CapacityUnits(node, name) })
	}
}
