package solver

const (
	// The search stops after failuresPerPair consecutive failures for each pair of an item and a
	// bin, times the effort, since a small problem has few neighborhoods. The maxima prevent overflow.
	failuresPerPair  = 16
	maxFailurePairs  = 10_000
	maxFailureEffort = 1e4

	// An iteration removes at least two bins, so that they can exchange items. It removes few bins,
	// and no more once it has maxRemovedBinCopies, so that the budget covers many iterations.
	minRemovedBins      = 2
	maxRemovedBins      = 7
	maxRemovedBinCopies = 300
	// underfilledProbability mixes underfilled bins, which have the waste, with others whose items may fill them.
	underfilledProbability = 0.6
	// maxTournamentDraws and maxRelatedDraws make the selection of a bin take constant time.
	maxTournamentDraws = 16
	maxRelatedDraws    = 8
	// randomWeightsProbability diversifies the repairs, while many still use the default weights.
	randomWeightsProbability = 0.6
	// maxConcentrationLoss is the relative worsening accepted at equal cost, to escape local optima.
	maxConcentrationLoss = 0.01
)

// largeNeighborhoodSearch removes a few bins from a packing (destroy), repacks their items with a
// randomized greedy pass (repair), and accepts the result unless it is worse.
type largeNeighborhoodSearch struct {
	*solver
	current  packing
	unpacked []ItemCount // the copies that current omits
	removed  []pattern   // a reused buffer
}

// searchNeighborhoods improves initial until it is near bound, the search stalls, or the budget is exhausted.
func (s *solver) searchNeighborhoods(initial packing, bound float64) packing {
	if s.isNearOptimal(initial, bound) || !s.canContinue(s.budget) {
		return initial
	}
	s.remaining.reset()
	for _, p := range initial.patterns {
		s.remaining.applyPattern(p)
	}
	search := &largeNeighborhoodSearch{solver: s, current: initial, unpacked: s.remaining.appendContents(nil)}
	pairCount := min(len(s.items)*len(s.bins), maxFailurePairs)
	maxConsecutiveFailures := int(min(s.effort, maxFailureEffort) * failuresPerPair * float64(pairCount))
	for failures := 0; failures <= maxConsecutiveFailures; failures++ {
		if len(search.current.patterns) == 0 || s.isNearOptimal(search.current, bound) || !s.canContinue(s.budget) {
			break
		}
		if search.destroyAndRepair() {
			failures = 0
		}
	}
	return search.current
}

// destroyAndRepair runs one iteration, and reports whether it improved the current packing.
func (l *largeNeighborhoodSearch) destroyAndRepair() bool {
	l.remaining.clearItems()
	for _, entry := range l.unpacked {
		l.remaining.addCopies(entry.Item, entry.Count)
	}
	removed := l.removeBins(minRemovedBins + l.random.IntN(maxRemovedBins-minRemovedBins+1))
	original := packing{patterns: removed, cost: l.sumPrices(removed), unpackedCount: l.current.unpackedCount}

	weights := defaultWeights()
	if l.random.Float64() < randomWeightsProbability {
		weights = drawWeights(l.random)
	}
	repaired := l.greedy.packRandomized(weights)

	if !l.shouldAccept(repaired, original) {
		for _, p := range repaired.patterns {
			l.remaining.consumeLimits(p.bin, -p.binCount)
		}
		for _, p := range original.patterns {
			l.remaining.consumeLimits(p.bin, p.binCount)
		}
		l.current.patterns = append(l.current.patterns, original.patterns...)
		return false
	}
	l.current.patterns = appendClones(l.current.patterns, repaired.patterns)
	l.current.cost = l.current.cost + repaired.cost - original.cost
	l.current.unpackedCount = repaired.unpackedCount
	l.unpacked = l.remaining.appendContents(l.unpacked[:0])
	return repaired.isBetterThan(original)
}

// shouldAccept breaks a tie by concentration: waste that is in fewer bins is closer to freeing one.
func (l *largeNeighborhoodSearch) shouldAccept(repaired, original packing) bool {
	if repaired.isBetterThan(original) {
		return true
	}
	if original.isBetterThan(repaired) {
		return false
	}
	threshold := l.computeConcentration(original.patterns) * (1 - maxConcentrationLoss*l.random.Float64())
	return l.computeConcentration(repaired.patterns) >= threshold
}

// removeBins moves up to maxBins bins from the current packing to the remaining items, and returns them.
func (l *largeNeighborhoodSearch) removeBins(maxBins int) []pattern {
	l.removed = l.removed[:0]
	for len(l.removed) < maxBins && len(l.current.patterns) > 0 {
		if len(l.removed) >= minRemovedBins && l.remaining.totalCount >= maxRemovedBinCopies {
			break
		}
		isFirst := len(l.removed) == 0
		index := l.random.IntN(len(l.current.patterns))
		if !isFirst {
			index = l.drawRelatedPattern(index)
		}
		if isFirst || l.random.Float64() < underfilledProbability {
			index = l.drawUnderfilledPattern(index)
		}
		l.removed = append(l.removed, l.removeOneBin(index))
	}
	return l.removed
}

// removeOneBin removes one bin of the pattern at index, and returns it.
func (l *largeNeighborhoodSearch) removeOneBin(index int) pattern {
	patterns := l.current.patterns
	removed := patterns[index]
	removed.binCount = 1
	l.remaining.revertPattern(removed)
	patterns[index].binCount--
	if patterns[index].binCount == 0 {
		last := len(patterns) - 1
		patterns[index] = patterns[last]
		l.current.patterns = patterns[:last]
	}
	return removed
}

// drawRelatedPattern redraws index until its bin allows a random remaining item. Other bins cannot
// receive that item.
func (l *largeNeighborhoodSearch) drawRelatedPattern(index int) int {
	active := l.remaining.active
	allowedBins := l.items[active[l.random.IntN(len(active))]].allowedBins
	for range maxRelatedDraws {
		if allowedBins.Has(l.current.patterns[index].bin) {
			break
		}
		index = l.random.IntN(len(l.current.patterns))
	}
	return index
}

// drawUnderfilledPattern is a tournament selection: of index and some random patterns, it returns
// the one with the lowest utilization.
func (l *largeNeighborhoodSearch) drawUnderfilledPattern(index int) int {
	patterns := l.current.patterns
	minUtilization := l.computeUtilization(patterns[index])
	for range min(len(patterns)/2, maxTournamentDraws) {
		other := l.random.IntN(len(patterns))
		if utilization := l.computeUtilization(patterns[other]); utilization < minUtilization {
			index, minUtilization = other, utilization
		}
	}
	return index
}

// computeUtilization returns the value in one bin of p, divided by its Lagrangian cost.
func (l *largeNeighborhoodSearch) computeUtilization(p pattern) float64 {
	l.work += 2 + len(p.contents)/2
	return l.relaxation.sumItemValues(p.contents) / l.computeLagrangianCost(p.bin, l.relaxation.limitDuals, 1)
}

// computeConcentration returns the sum of squared utilizations, weighted by price.
func (l *largeNeighborhoodSearch) computeConcentration(patterns []pattern) float64 {
	sum := 0.0
	for _, p := range patterns {
		utilization := l.computeUtilization(p)
		sum += utilization * utilization * l.bins[p.bin].price * float64(p.binCount)
	}
	return sum
}
