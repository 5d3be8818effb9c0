package snapshot

import (
	"slices"

	"github.com/autoscale/autoscale/binpack/internal/intern"
)

// nodePredicate is a filter that reads only the node, and none of its pods. Pods with the same rule
// share the predicate, and nodes of one nodeClass share its result.
type nodePredicate struct {
	index         int
	evaluate      func(*NodeInfo) Status
	readsNodeName bool // it reads the name or hostname, so its results are not cached

	// There are thousands of predicates and hundreds of classes, so a cached result is an integer.
	cachedResults []int32 // by nodeClass.index
	rejections    []Status
}

// The values of nodePredicate.cachedResults. The value firstRejection+i stands for rejections[i].
const (
	notCached = iota
	accepted
	firstRejection
)

// check returns nil if node passes, and otherwise a status that the caller must not modify.
func (p *nodePredicate) check(node *NodeInfo) *Status {
	classIndex := node.class.index
	if classIndex < len(p.cachedResults) && p.cachedResults[classIndex] != notCached {
		if p.cachedResults[classIndex] == accepted {
			return nil
		}
		return &p.rejections[p.cachedResults[classIndex]-firstRejection]
	}
	status := p.evaluate(node)
	if !p.readsNodeName {
		p.cacheResult(classIndex, status)
	}
	if status.OK() {
		return nil
	}
	return new(status)
}

func (p *nodePredicate) cacheResult(classIndex int, status Status) {
	if classIndex >= len(p.cachedResults) {
		p.cachedResults = append(p.cachedResults, make([]int32, classIndex+1-len(p.cachedResults))...)
	}
	if status.OK() {
		p.cachedResults[classIndex] = accepted
		return
	}
	// A status with an Err is never compared, because a custom filter's error may be of an incomparable type.
	if last := len(p.rejections) - 1; last < 0 || status.Err != nil || p.rejections[last] != status {
		p.rejections = append(p.rejections, status)
	}
	p.cachedResults[classIndex] = int32(firstRejection + len(p.rejections) - 1)
}

// findRejection returns the status of the first of predicates that rejects node, or nil.
func findRejection(predicates []*nodePredicate, node *NodeInfo) *Status {
	for _, predicate := range predicates {
		if rejection := predicate.check(node); rejection != nil {
			return rejection
		}
	}
	return nil
}

func anyReadsNodeName(predicates []*nodePredicate) bool {
	return slices.ContainsFunc(predicates, func(p *nodePredicate) bool { return p.readsNodeName })
}

func addPredicatesToKey(key *intern.Key, predicates []*nodePredicate) {
	key.AddInt(len(predicates))
	for _, predicate := range predicates {
		key.AddInt(predicate.index)
	}
}

// newPredicateKey resets the scratch key for a predicate of the given kind. The caller appends the
// predicate's parameters and passes the key to internPredicate.
func (s *Snapshot) newPredicateKey(kind Reason) *intern.Key {
	s.key.Reset()
	s.key.AddString(string(kind))
	return &s.key
}

// internPredicate returns the predicate for key, and calls build if there is none. A predicate outlives
// the query that created it, so build must copy whatever it keeps of the caller's pod.
func (s *Snapshot) internPredicate(key *intern.Key, build func() nodePredicate) *nodePredicate {
	return s.predicates.Intern(*key, func() *nodePredicate {
		predicate := build()
		predicate.index = s.predicates.Len()
		return &predicate
	})
}
