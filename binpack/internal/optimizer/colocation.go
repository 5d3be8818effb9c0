package optimizer

import (
	"maps"
	"slices"

	"github.com/autoscale/autoscale/binpack/internal/bitset"
	"github.com/autoscale/autoscale/binpack/internal/placement"
	"github.com/autoscale/autoscale/binpack/internal/snapshot"
	"github.com/autoscale/autoscale/internal/saturate"
)

// colocationGroup is what the solver packs as one item: a pod, and any pods that must share its node.
type colocationGroup struct {
	members []groupMember
	offers  bitset.Set
	count   int // of identical groups
}

// groupMember is count pods of demand in each copy of a group.
type groupMember struct {
	demand *placement.Demand
	count  int
}

// buildColocationGroups converts domainDemands to groups. It omits pods whose hostname affinity no group satisfies.
func (o *Optimizer) buildColocationGroups(domainDemands []domainDemand) []colocationGroup {
	groups := make([]colocationGroup, 0, len(domainDemands))
	memberSlab := make([]groupMember, len(domainDemands))
	var dependents []domainDemand
	for i, entry := range domainDemands {
		demand := entry.demand
		if demand.PodsPerNewNode > 0 {
			entry.offers = entry.offers.Where(func(index int) bool {
				return demand.CountPerNode(o.state.Offers()[index]) >= demand.PodsPerNewNode
			})
		}
		if demand.RequiresColocation {
			dependents = append(dependents, entry)
		} else {
			memberSlab[i] = groupMember{demand, 1}
			groups = append(groups, colocationGroup{memberSlab[i : i+1 : i+1], entry.offers, entry.count})
		}
	}
	// Repeat, because a dependent may be the affinity target of another.
	for progressed := true; progressed; {
		countBefore := len(dependents)
		dependents = slices.DeleteFunc(dependents, func(dependent domainDemand) (added bool) {
			groups, added = o.addToTargetGroups(groups, dependent)
			return added
		})
		progressed = len(dependents) < countBefore
	}
	return groups
}

// addToTargetGroups distributes dependent's pods evenly over the groups that contain a target of their
// hostname affinity. It returns false if there is no such group, and the pods cannot start one.
func (o *Optimizer) addToTargetGroups(groups []colocationGroup, dependent domainDemand) (_ []colocationGroup, added bool) {
	affinity := dependent.demand.HostnameAffinity()
	isTarget := func(group colocationGroup) bool {
		return group.count > 0 &&
			slices.ContainsFunc(group.members, func(member groupMember) bool { return affinity.Selects(member.demand.SamplePod()) }) &&
			!group.offers.Where(dependent.offers.Has).Empty()
	}
	targetCount := 0
	for _, group := range groups {
		if isTarget(group) {
			targetCount += group.count
		}
	}
	if targetCount == 0 {
		if !dependent.demand.StartsColocatedGroup() {
			return groups, false
		}
		if group := o.extendGroup(colocationGroup{offers: dependent.offers}, dependent); group.count > 0 {
			groups = append(groups, group)
		}
		return groups, true
	}
	remainingCount := dependent.count
	for i := range len(groups) {
		for remainingCount > 0 && isTarget(groups[i]) {
			extended := o.extendGroup(groups[i], domainDemand{dependent.demand, dependent.offers, divideRoundingUp(remainingCount, targetCount)})
			if extended.count == 0 {
				targetCount -= groups[i].count
				break
			}
			podsPerGroup := extended.lastMember().count
			extended.count = min(groups[i].count, remainingCount/podsPerGroup)
			groups[i].count -= extended.count
			targetCount -= extended.count
			remainingCount -= extended.count * podsPerGroup
			groups = append(groups, extended)
		}
	}
	return groups, true
}

func (g colocationGroup) lastMember() groupMember { return g.members[len(g.members)-1] }

func divideRoundingUp(dividend, divisor int) int { return (dividend + divisor - 1) / divisor }

// extendGroup returns one copy of group with as many of addition's pods as some offer can hold, as its last
// member. If no offer can hold one, the result has a count of zero.
func (o *Optimizer) extendGroup(group colocationGroup, addition domainDemand) colocationGroup {
	maxCount := addition.count
	for _, limit := range listPerNodeLimits(addition.demand) {
		if limit.CountsSelf {
			maxCount = min(maxCount, limit.Max)
		}
	}
	countFitting := func(offerIndex int) int {
		if !addition.offers.Has(offerIndex) {
			return 0
		}
		available := slices.Clone(o.state.Offers()[offerIndex].Available())
		for _, member := range group.members {
			for _, request := range member.demand.Requests() {
				available[request.Resource] -= saturate.Mul(request.Value, int64(member.count))
			}
		}
		return available.CountFitting(addition.demand.Requests())
	}
	count := 0
	for offerIndex := range group.offers.All {
		count = max(count, min(maxCount, countFitting(offerIndex)))
	}
	if count == 0 {
		return colocationGroup{}
	}
	return colocationGroup{
		members: append(slices.Clip(group.members), groupMember{addition.demand, count}),
		offers:  group.offers.Where(func(offerIndex int) bool { return countFitting(offerIndex) >= count }),
		count:   1,
	}
}

// mergeGroupsSharingClaims merges the groups whose pods share a resource claim, if some offer can hold them
// all. The first pod decides where the devices are, and other nodes may have no access to them.
func (o *Optimizer) mergeGroupsSharingClaims(groups []colocationGroup) []colocationGroup {
	if o.devices.isEmpty() {
		return groups
	}
	var result []colocationGroup
	groupsByClaim := map[snapshot.ObjectID][]colocationGroup{}
	for _, group := range groups {
		class := group.members[0].demand.PodClass
		claims := class.SamplePod().DeviceClaims()
		i := slices.IndexFunc(claims, func(claim snapshot.DeviceClaim) bool { return isSharedByClass(claim, class) })
		if i >= 0 && group.count > 0 {
			groupsByClaim[claims[i].ID] = append(groupsByClaim[claims[i].ID], group)
		} else {
			result = append(result, group)
		}
	}
	for _, id := range slices.SortedFunc(maps.Keys(groupsByClaim), snapshot.ObjectID.Compare) {
		if merged, fits := o.mergeGroups(groupsByClaim[id]); fits {
			result = append(result, merged)
		} else {
			result = append(result, groupsByClaim[id]...)
		}
	}
	return result
}

// mergeGroups returns one group with all the pods of groups, and whether any offer can hold it.
func (o *Optimizer) mergeGroups(groups []colocationGroup) (merged colocationGroup, fits bool) {
	merged = colocationGroup{offers: groups[0].offers, count: 1}
	for _, group := range groups {
		for _, member := range group.members {
			podCount := member.count * group.count
			merged = o.extendGroup(merged, domainDemand{member.demand, group.offers, podCount})
			if merged.count == 0 || merged.lastMember().count < podCount {
				return colocationGroup{}, false
			}
		}
	}
	usage := o.devices.computeGroupUsage(merged)
	merged.offers = merged.offers.Where(func(index int) bool { return o.devices.available[index].countFitting(usage) > 0 })
	return merged, !merged.offers.Empty()
}
