package solver

import (
	"cmp"
	"encoding/binary"
	"math"
	"slices"

	"github.com/autoscale/autoscale/binpack/internal/bitset"
	"github.com/autoscale/autoscale/binpack/internal/solver/vector"
	"github.com/autoscale/autoscale/internal/sliceutil"
)

const (
	// maxExactAmount keeps sums exact in float64, and the ratio of consecutive integers distinct from 1.
	maxExactAmount = 1 << 48
	// minPrice replaces a price of zero, as a fraction of the highest price, so that ratios are finite.
	minPrice = 1e-6
	// maxGroups bounds the rows of the relaxation, which has one for each group and dimension.
	maxGroups = 16
)

// presolve merges identical items, and removes the bins, limits and counters that cannot affect the optimum.
func presolve(problem *Problem) *model {
	m := &model{problem: problem, limits: problem.Limits}
	for _, source := range problem.Items {
		m.copyCount += source.Count
		m.dimensionCount = len(source.Size)
	}
	shifts := make([]uint, m.dimensionCount) // dimension d is divided by 1<<shifts[d]
	for _, source := range problem.Bins {
		for d := range shifts {
			for source.Capacity[d]>>shifts[d] >= maxExactAmount {
				shifts[d]++
			}
		}
		m.priceScale = max(m.priceScale, source.Price)
	}
	m.priceScale = cmp.Or(m.priceScale, 1)

	allowedSets, setIndexes := deduplicateAllowedSets(problem.Items)
	m.addBins(allowedSets, shifts)
	for i, sourceSet := range allowedSets {
		allowedSets[i] = m.translateBinSet(sourceSet)
	}
	m.addItems(allowedSets, setIndexes, shifts)
	m.assignGroups(allowedSets)
	m.computeWeightedSizeCosts()
	return m
}

// deduplicateAllowedSets returns the distinct values of Item.Allowed, and each item's index in them.
func deduplicateAllowedSets(items []Item) (sets []bitset.Set, setIndexes []int) {
	setIndexes = make([]int, len(items))
	indexByKey := map[string]int{}
	var key []byte
	for i, source := range items {
		key = source.Allowed.AppendKey(key[:0])
		index, found := indexByKey[string(key)]
		if !found {
			index = len(sets)
			indexByKey[string(key)] = index
			sets = append(sets, source.Allowed)
		}
		setIndexes[i] = index
	}
	return sets, setIndexes
}

// translateBinSet converts indexes in Problem.Bins to indexes in m.bins.
func (m *model) translateBinSet(sourceSet bitset.Set) bitset.Set {
	set := bitset.New(len(m.bins))
	for b := range m.bins {
		if sourceSet.Has(m.bins[b].sourceIndex) {
			set.Add(b)
		}
	}
	return set
}

// findBindingLimits marks the limits that one bin for each copy could exceed.
func (m *model) findBindingLimits() []bool {
	isBinding := make([]bool, len(m.limits))
	for _, source := range m.problem.Bins {
		for _, usage := range source.LimitUsage {
			if usage.Amount > 0 && m.limits[usage.Index]/usage.Amount < int64(m.copyCount) {
				isBinding[usage.Index] = true
			}
		}
	}
	return isBinding
}

// addBins adds the bins that some item allows, unless a bin of at most the same price dominates them.
func (m *model) addBins(allowedSets []bitset.Set, shifts []uint) {
	isBinding := m.findBindingLimits()
	byPrice := sortIndexes(len(m.problem.Bins), func(a, b int) int {
		return cmp.Compare(m.problem.Bins[a].Price, m.problem.Bins[b].Price)
	})
	var allowedByBin []bitset.Set // for each of m.bins, the allowedSets that contain it
	for _, sourceIndex := range byPrice {
		candidate := m.convertBin(sourceIndex, shifts, isBinding)
		allowedBy := bitset.New(len(allowedSets))
		for i, set := range allowedSets {
			if set.Has(sourceIndex) {
				allowedBy.Add(i)
			}
		}
		isRedundant := allowedBy.Empty()
		for b := len(m.bins) - 1; b >= 0 && !isRedundant; b-- {
			isRedundant = m.bins[b].dominates(&candidate) && allowedBy.IsSubsetOf(allowedByBin[b])
		}
		if isRedundant {
			continue
		}
		if len(m.bins) > 0 {
			candidate.logPrice = math.Log(candidate.price / m.bins[0].price)
		}
		if m.problem.Bins[sourceIndex].Price/m.priceScale < minPrice {
			m.hasFreeBin = true
		}
		m.bins = append(m.bins, candidate)
		allowedByBin = append(allowedByBin, allowedBy)
	}
}

func (m *model) convertBin(sourceIndex int, shifts []uint, isBindingLimit []bool) bin {
	source := &m.problem.Bins[sourceIndex]
	converted := bin{
		sourceIndex: sourceIndex,
		price:       max(source.Price/m.priceScale, minPrice),
		capacity:    make([]float64, m.dimensionCount),
	}
	for d := range converted.capacity {
		converted.capacity[d] = float64(max(source.Capacity[d], 0) >> shifts[d])
	}
	for _, usage := range source.LimitUsage {
		if usage.Amount > 0 && isBindingLimit[usage.Index] {
			converted.limitUsage = append(converted.limitUsage, usage)
		}
	}
	return converted
}

// dominates reports whether b has at least other's capacity, and uses no more of any limit.
func (b *bin) dominates(other *bin) bool {
	for d, capacity := range b.capacity {
		if capacity < other.capacity[d] {
			return false
		}
	}
	for _, usage := range b.limitUsage {
		if usage.Amount > findAmount(other.limitUsage, usage.Index) {
			return false
		}
	}
	return true
}

// addItems merges identical items. An item's group is its index in allowedSets until assignGroups runs.
func (m *model) addItems(allowedSets []bitset.Set, setIndexes []int, shifts []uint) {
	isBinding := findBindingCounters(m.problem.Items)
	m.counterCount = len(isBinding)
	hasBindingCounter := func(usage Usage) bool { return isBinding[usage.Index] }
	indexByKey := make(map[string]int, len(m.problem.Items))
	m.items = make([]item, 0, len(m.problem.Items))
	var key []byte
	for sourceIndex, source := range m.problem.Items {
		setIndex := setIndexes[sourceIndex]
		if source.Count == 0 || allowedSets[setIndex].Empty() {
			continue
		}
		increments := sliceutil.Filter(source.Increments, hasBindingCounter)
		maxCounts := sliceutil.Filter(source.MaxCounts, hasBindingCounter)
		key = binary.AppendUvarint(key[:0], uint64(setIndex))
		for _, size := range source.Size {
			key = binary.AppendVarint(key, size)
		}
		key = appendUsagesKey(key, increments)
		key = appendUsagesKey(key, maxCounts)
		i, found := indexByKey[string(key)]
		if !found {
			i = len(m.items)
			indexByKey[string(key)] = i
			for d, size := range source.Size {
				m.sizes = append(m.sizes, math.Ceil(math.Ldexp(float64(size), -int(shifts[d]))))
			}
			m.items = append(m.items, item{
				allowedBins: allowedSets[setIndex], group: setIndex,
				increments: increments, maxCounts: maxCounts, selfLimit: findSelfLimit(increments, maxCounts),
			})
			m.computeStandaloneCost(i)
		}
		m.items[i].count += source.Count
		m.items[i].sourceIndexes = append(m.items[i].sourceIndexes, sourceIndex)
	}
}

func appendUsagesKey(key []byte, usages []Usage) []byte {
	key = binary.AppendUvarint(key, uint64(len(usages)))
	for _, usage := range usages {
		key = binary.AppendUvarint(key, uint64(usage.Index))
		key = binary.AppendVarint(key, usage.Amount)
	}
	return key
}

// findBindingCounters marks, for every counter, whether the sum of its increments exceeds some maximum.
func findBindingCounters(items []Item) []bool {
	counterCount := 0
	for _, source := range items {
		for _, usages := range [...][]Usage{source.Increments, source.MaxCounts} {
			for _, usage := range usages {
				counterCount = max(counterCount, usage.Index+1)
			}
		}
	}
	totals := make([]int64, counterCount)
	for _, source := range items {
		for _, increment := range source.Increments {
			totals[increment.Index] += increment.Amount * int64(source.Count)
		}
	}
	isBinding := make([]bool, counterCount)
	for _, source := range items {
		for _, maxCount := range source.MaxCounts {
			if totals[maxCount.Index] > maxCount.Amount {
				isBinding[maxCount.Index] = true
			}
		}
	}
	return isBinding
}

func findSelfLimit(increments, maxCounts []Usage) selfLimit {
	var tightest selfLimit
	for _, maxCount := range maxCounts {
		increment := findAmount(increments, maxCount.Index)
		if increment <= 0 {
			continue
		}
		maxCopies := max(1, maxCount.Amount/increment)
		if !tightest.isSet() || maxCopies < tightest.maxCopies {
			tightest = selfLimit{counter: maxCount.Index, maxCopies: maxCopies}
		}
	}
	return tightest
}

// computeStandaloneCost sets the standaloneCost and excludedBinFraction of item i.
func (m *model) computeStandaloneCost(i int) {
	it := &m.items[i]
	maxCopies := float64(m.copyCount)
	if it.selfLimit.isSet() {
		maxCopies = float64(it.selfLimit.maxCopies)
	}
	it.standaloneCost = math.Inf(1)
	var allowedCount, excludedCount float64
	for b := range m.bins {
		copies := countFitting(m.bins[b].capacity, m.size(i))
		if it.allowedBins.Has(b) {
			it.standaloneCost = min(it.standaloneCost, m.bins[b].price/max(1, min(maxCopies, copies)))
			allowedCount++
		} else if copies >= 1 {
			excludedCount++
		}
	}
	it.excludedBinFraction = excludedCount / (allowedCount + excludedCount)
}

// computeWeightedSizeCosts divides each bin's price among its dimensions by the square of their
// scarcity, and prices each item in its cheapest bin. The relaxation prices only the dimensions
// that bind, but with few items in a bin any dimension can be the one that prevents a fit.
func (m *model) computeWeightedSizeCosts() {
	totalSize := make([]float64, m.dimensionCount)
	for i := range m.items {
		vector.AddScaled(totalSize, m.size(i), float64(m.items[i].count))
	}
	unitPrices := make([]float64, len(m.bins)*m.dimensionCount)
	for b := range m.bins {
		binUnitPrices := unitPrices[b*m.dimensionCount:][:m.dimensionCount]
		for d, capacity := range m.bins[b].capacity {
			if capacity > 0 {
				scarcity := totalSize[d] / capacity
				binUnitPrices[d] = scarcity * scarcity / capacity
			}
		}
		if fullValue := vector.Dot(binUnitPrices, m.bins[b].capacity); fullValue > 0 {
			vector.Scale(binUnitPrices, m.bins[b].price/fullValue)
		}
	}
	for i := range m.items {
		it := &m.items[i]
		it.weightedSizeCost = math.Inf(1)
		for b := range it.allowedBins.All {
			it.weightedSizeCost = min(it.weightedSizeCost, vector.Dot(m.size(i), unitPrices[b*m.dimensionCount:]))
		}
	}
}

// assignGroups gives a group to each of the allowedSets whose items cost the most, and merges the
// other sets into the last group.
func (m *model) assignGroups(allowedSets []bitset.Set) {
	costs := make([]float64, len(allowedSets))
	for _, it := range m.items {
		costs[it.group] += it.standaloneCost * float64(it.count)
	}
	byDescendingCost := sortIndexes(len(allowedSets), func(a, b int) int { return cmp.Compare(costs[b], costs[a]) })
	groupBySet := make([]int, len(allowedSets))
	for _, setIndex := range byDescendingCost {
		if len(m.groups) < maxGroups {
			m.groups = append(m.groups, bitset.New(len(m.bins)))
		}
		group := len(m.groups) - 1
		groupBySet[setIndex] = group
		m.groups[group].UnionWith(allowedSets[setIndex])
	}
	for i := range m.items {
		m.items[i].group = groupBySet[m.items[i].group]
	}
}

// sortIndexes returns the integers in [0, count), stably sorted by compare.
func sortIndexes(count int, compare func(a, b int) int) []int {
	indexes := make([]int, count)
	for i := range indexes {
		indexes[i] = i
	}
	slices.SortFunc(indexes, func(a, b int) int { return cmp.Or(compare(a, b), a-b) })
	return indexes
}
