package optimizer

import (
	"cmp"
	"math"
	"slices"

	"github.com/autoscale/autoscale/binpack/internal/bitset"
	"github.com/autoscale/autoscale/binpack/internal/intern"
	"github.com/autoscale/autoscale/binpack/internal/placement"
	"github.com/autoscale/autoscale/binpack/internal/snapshot"
	"github.com/autoscale/autoscale/internal/undo"
)

// domainDemand asks for count pods of demand on new nodes of the given offers.
type domainDemand struct {
	demand *placement.Demand
	offers bitset.Set
	count  int
}

// appendIfSatisfiable appends entry unless it has no pods or no offers.
func appendIfSatisfiable(list []domainDemand, entry domainDemand) []domainDemand {
	if entry.count > 0 && !entry.offers.Empty() {
		list = append(list, entry)
	}
	return list
}

// domainOffers is the offers that are in the same domains for one class's topology keys, and the number of
// its pods reserved for them. It stands for as many new nodes as those pods need.
type domainOffers struct {
	offers        bitset.Set
	template      *snapshot.NodeTemplate // of any of the offers
	pricePerPod   float64                // of the cheapest of the offers
	reservedCount int
}

func needsDomainAllocation(demand *placement.Demand) bool {
	return len(demand.NonHostnameTopologyKeys) > 0 || demand.HasSpread() || demand.RequiresColocation
}

// domainAllocator distributes pods over zones and other non-hostname domains before any node is chosen,
// using the real topology filters. A pod that is reserved for one zone can let the next pod use existing
// capacity in another.
type domainAllocator struct {
	state   *placement.State
	undoLog undo.Log // for what it assumes in the snapshot's topology counters
}

// allocateToDomains places demands on the current nodes, and returns domain demands for the other pods.
// needNodes are the classes that do not fit without new nodes. The bindings that it leaves are valid only
// together with the pods of the result.
func (o *Optimizer) allocateToDomains(demands []*placement.Demand, needNodes classSet) (result []domainDemand) {
	allocator := &domainAllocator{state: o.state}
	domains := make([][]domainOffers, len(demands))
	for i, demand := range demands {
		if len(demand.NonHostnameTopologyKeys) > 0 || needNodes[demand.PodClass] && demand.HasSpread() {
			domains[i] = allocator.groupOffersByDomain(demand)
			if needNodes[demand.PodClass] {
				allocator.registerDomains(demand, domains[i])
			}
		}
	}

	// Each reserved pod is subtracted from the TargetCount of its copy.
	unreserved := placement.CloneDemands(demands)
	// Later passes are for the classes that depend on the pods of classes after them.
	for firstPass, progressed := true, true; progressed; firstPass = false {
		progressed = false
		for i, demand := range unreserved {
			if firstPass || demand.DependsOnOtherPods() {
				countBefore := demand.RemainingCount()
				allocator.distributePods(demand, domains[i], needNodes[demand.PodClass])
				progressed = progressed || demand.RemainingCount() < countBefore
			}
		}
	}
	allocator.undoLog.RollbackTo(0)

	for i, demand := range demands {
		if len(demand.NonHostnameTopologyKeys) == 0 {
			result = appendIfSatisfiable(result, domainDemand{demand, demand.Offers, demand.RemainingCount()})
		}
		for _, domain := range domains[i] {
			result = appendIfSatisfiable(result, domainDemand{demand, domain.offers, domain.reservedCount})
		}
	}
	return result
}

// groupOffersByDomain groups the offers of demand that are within their limits, cheapest per pod first.
func (a *domainAllocator) groupOffersByDomain(demand *placement.Demand) (domains []domainOffers) {
	offers := a.state.Offers()
	indexByKey := map[string]int{}
	var key intern.Key
	for i := range demand.Offers.All {
		offer := offers[i]
		if !a.state.CanAddNode(offer) {
			continue
		}
		key.Reset()
		offer.Template.SampleNode().AddDomainsToKey(&key, demand.NonHostnameTopologyKeys)
		index, found := indexByKey[string(key)]
		if !found {
			index = len(domains)
			indexByKey[string(key)] = index
			domains = append(domains, domainOffers{offers: bitset.New(len(offers)), template: offer.Template, pricePerPod: math.Inf(1)})
		}
		domain := &domains[index]
		domain.offers.Add(i)
		domain.pricePerPod = min(domain.pricePerPod, offer.Price/float64(demand.CountPerNode(offer)))
	}
	slices.SortStableFunc(domains, func(a, b domainOffers) int { return cmp.Compare(a.pricePerPod, b.pricePerPod) })
	return domains
}

// registerDomains makes domains eligible for demand's spread constraints, so that a zone without nodes gets
// pods too. For spread on the hostname it adds an empty node, which is how every new node starts.
func (a *domainAllocator) registerDomains(demand *placement.Demand, domains []domainOffers) {
	if !demand.HasSpread() {
		return
	}
	cluster := a.state.Snapshot()
	for i := range domains {
		template := domains[i].template
		cluster.AssumeEligibleDomains(&demand.Constraints, template, +1)
		a.undoLog.Record(func() { cluster.AssumeEligibleDomains(&demand.Constraints, template, -1) })
	}
}

// distributePods places the pods of demand on the current nodes, and reserves one for domains whenever no
// node accepts the next.
func (a *domainAllocator) distributePods(demand *placement.Demand, domains []domainOffers, needsNodes bool) {
	var reservePod func() bool
	if len(demand.NonHostnameTopologyKeys) > 0 {
		reservePod = func() bool { return a.reservePod(demand, domains) }
	}
	// If the pods must all share one node, or fill new nodes evenly, a first pod on a current node would
	// block the others.
	newNodesOnly := needsNodes && !demand.Offers.Empty() && (demand.PodsPerNewNode > 0 || demand.StartsColocatedGroup())
	if !newNodesOnly {
		a.state.PlaceDemand(demand, reservePod)
		return
	}
	for reserved := reservePod != nil; reserved && demand.RemainingCount() > 0; {
		reserved = reservePod()
	}
}

// reservePod moves one pod from demand to the first of domains that the topology filters allow, and reports
// whether there is one.
func (a *domainAllocator) reservePod(demand *placement.Demand, domains []domainOffers) bool {
	cluster, pod := a.state.Snapshot(), demand.SamplePod()
	for i := range domains {
		domain := &domains[i]
		if !cluster.FilterDomains(&demand.Constraints, pod, domain.template).OK() {
			continue
		}
		if domain.reservedCount == 0 {
			a.undoLog.Record(func() { cluster.AssumePodInDomains(pod, domain.template, -domain.reservedCount) })
		}
		cluster.AssumePodInDomains(pod, domain.template, +1)
		domain.reservedCount++
		demand.TargetCount--
		return true
	}
	return false
}
