package snapshot

import (
	"iter"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/autoscale/autoscale/binpack/internal/intern"
	"github.com/autoscale/autoscale/internal/kubeobj"
	"github.com/autoscale/autoscale/internal/labelindex"
)

// podSelector selects the pods that an affinity term or a spread constraint refers to. Rules with equal
// selectors share one.
type podSelector struct {
	index             int
	terms             []selectorTerm // a pod must match all
	labelIndex        *labelIndex
	buckets           []*labelBucket // together they hold every pod that can match
	counters          []*DomainCounter
	antiAffinityTerms []*antiAffinityTerm
}

// selectorTerm matches pods by label, in namespaces or in any namespace that namespaceSelector matches.
type selectorTerm struct {
	labelSelector     labels.Selector
	namespaces        []string
	namespaceSelector labels.Selector // may be nil
}

// selectorMatch is a selector that matches a pod. It is indeterminate if the result depends on the
// labels of a namespace whose object is missing.
type selectorMatch struct {
	*podSelector
	indeterminate bool
}

// SelectorMatches is the set of selectors that match a pod, which is all that the filters read of its
// labels. Sets are interned, so pods with equal sets have equal pointers until a selector is added.
type SelectorMatches struct {
	matches       []selectorMatch
	selectorCount int // in the snapshot when the set was computed; a change makes it stale
}

func (m *SelectorMatches) definitelyMatches(selector *podSelector) bool {
	return slices.Contains(m.matches, selectorMatch{podSelector: selector})
}

// matchPod evaluates selector on pod. An indeterminate result is also matched.
func (s *Snapshot) matchPod(selector *podSelector, pod *corev1.Pod) (matched, indeterminate bool) {
	namespace := kubeobj.Namespace(&pod.ObjectMeta)
	for _, term := range selector.terms {
		if !slices.Contains(term.namespaces, namespace) {
			if term.namespaceSelector == nil {
				return false, false
			}
			if namespaceLabels, found := s.namespaceLabels[namespace]; !found {
				indeterminate = indeterminate || !term.namespaceSelector.Empty()
			} else if !term.namespaceSelector.Matches(namespaceLabels) {
				return false, false
			}
		}
		if !term.labelSelector.Matches(labels.Set(pod.Labels)) {
			return false, false
		}
	}
	return true, indeterminate
}

// MatchSelectors returns the selectors that match pod, and caches them in it.
func (s *Snapshot) MatchSelectors(pod *PodInfo) *SelectorMatches {
	t := &s.topology
	if pod.matches != nil && pod.matches.selectorCount == t.selectors.Len() {
		return pod.matches
	}
	var buffer [8]selectorMatch
	matches := buffer[:0]
	t.key.Reset()
	for _, index := range t.labelIndexes {
		key, found := index.computeBucketKey(pod.object)
		if !found {
			continue
		}
		bucket := index.buckets[key]
		if bucket == nil {
			continue
		}
		for _, selector := range bucket.selectors {
			if matched, indeterminate := s.matchPod(selector, pod.object); matched {
				matches = append(matches, selectorMatch{selector, indeterminate})
				t.key.AddInt(selector.index)
				t.key.AddBool(indeterminate)
			}
		}
	}
	pod.matches = t.matchSets.Find(t.key)
	if pod.matches == nil {
		set := &SelectorMatches{matches: append([]selectorMatch(nil), matches...), selectorCount: t.selectors.Len()}
		pod.matches = t.matchSets.Add(string(t.key), set)
	}
	return pod.matches
}

// labelIndex groups selectors and pods by the value of one label. Unlike labelindex.Index it works in
// both directions: a new pod finds its selectors, and a new selector finds its pods, without a full scan.
type labelIndex struct {
	label       string // "" for selectors that require no particular value
	byNamespace bool   // whether the bucket key includes the namespace
	buckets     map[bucketKey]*labelBucket
	hasPods     bool // pods are indexed only once a counter needs them

	// Consecutive pods usually belong to one bucket.
	lastBucket *labelBucket
	lastKey    bucketKey
}

type bucketKey struct{ namespace, value string }

type labelBucket struct {
	selectors []*podSelector
	pods      []*PodInfo
}

// computeBucketKey returns the key of pod's bucket, and false if pod lacks the label.
func (x *labelIndex) computeBucketKey(pod *corev1.Pod) (key bucketKey, found bool) {
	if x.byNamespace {
		key.namespace = kubeobj.Namespace(&pod.ObjectMeta)
	}
	if x.label == "" {
		return key, true
	}
	key.value, found = pod.Labels[x.label]
	return key, found
}

func (x *labelIndex) findOrCreateBucket(key bucketKey) *labelBucket {
	bucket := x.buckets[key]
	if bucket == nil {
		bucket = &labelBucket{}
		x.buckets[key] = bucket
	}
	return bucket
}

func (x *labelIndex) addPod(pod *PodInfo) {
	if key, found := x.computeBucketKey(pod.object); found {
		if x.lastBucket == nil || key != x.lastKey {
			x.lastBucket, x.lastKey = x.findOrCreateBucket(key), key
		}
		x.lastBucket.pods = append(x.lastBucket.pods, pod)
	}
}

func (x *labelIndex) removePod(pod *PodInfo) {
	key, found := x.computeBucketKey(pod.object)
	bucket := x.buckets[key]
	if !found || bucket == nil {
		return
	}
	bucket.pods = swapRemove(bucket.pods, pod)
	if len(bucket.pods)+len(bucket.selectors) == 0 {
		delete(x.buckets, key)
		x.lastBucket = nil
	}
}

func (t *topologyIndex) indexPod(pod *PodInfo) {
	for _, index := range t.labelIndexes {
		if index.hasPods {
			index.addPod(pod)
		}
	}
}

func (t *topologyIndex) unindexPod(pod *PodInfo) {
	for _, index := range t.labelIndexes {
		if index.hasPods {
			index.removePod(pod)
		}
	}
}

// findCandidatePods yields every registered pod that selector may match.
func (s *Snapshot) findCandidatePods(selector *podSelector) iter.Seq[*PodInfo] {
	if index := selector.labelIndex; !index.hasPods {
		index.hasPods = true
		for _, pod := range s.podList {
			index.addPod(pod)
		}
	}
	return func(yield func(*PodInfo) bool) {
		for _, bucket := range selector.buckets {
			for _, pod := range bucket.pods {
				if !yield(pod) {
					return
				}
			}
		}
	}
}

// internSelector returns the selector that requires all of terms, of which there is at least one.
func (t *topologyIndex) internSelector(terms ...selectorTerm) *podSelector {
	var key intern.Key
	for _, term := range terms {
		_, selectable := term.labelSelector.Requirements()
		key.AddBool(selectable)
		key.AddString(term.labelSelector.String())
		key.AddStrings(term.namespaces...)
		key.AddBool(term.namespaceSelector != nil)
		if term.namespaceSelector != nil {
			key.AddString(term.namespaceSelector.String())
		}
	}
	return t.selectors.Intern(key, func() *podSelector {
		selector := &podSelector{index: t.selectors.Len(), terms: terms}
		t.indexSelector(selector)
		t.matchSets = intern.Table[SelectorMatches]{}
		return selector
	})
}

// indexSelector adds selector to the buckets of one label whose values its first term lists.
func (t *topologyIndex) indexSelector(selector *podSelector) {
	term := selector.terms[0]
	byNamespace, namespaces := term.namespaceSelector == nil, term.namespaces
	if !byNamespace {
		namespaces = []string{""}
	}
	label, values := labelindex.Narrowest(term.labelSelector, func(label, value string) (bucketSize int) {
		index := t.findLabelIndex(label, byNamespace)
		if index == nil {
			return 1 // each labelIndex costs a lookup for every pod, so an empty bucket in an existing one is better
		}
		for _, namespace := range namespaces {
			if bucket := index.buckets[bucketKey{namespace, value}]; bucket != nil {
				bucketSize += len(bucket.selectors)
			}
		}
		return bucketSize
	})
	selector.labelIndex = t.findLabelIndex(label, byNamespace)
	if selector.labelIndex == nil {
		selector.labelIndex = &labelIndex{label: label, byNamespace: byNamespace, buckets: map[bucketKey]*labelBucket{}}
		t.labelIndexes = append(t.labelIndexes, selector.labelIndex)
	}
	for _, namespace := range namespaces {
		for _, value := range values {
			bucket := selector.labelIndex.findOrCreateBucket(bucketKey{namespace, value})
			bucket.selectors = append(bucket.selectors, selector)
			selector.buckets = append(selector.buckets, bucket)
		}
	}
}

func (t *topologyIndex) findLabelIndex(label string, byNamespace bool) *labelIndex {
	for _, index := range t.labelIndexes {
		if index.label == label && index.byNamespace == byNamespace {
			return index
		}
	}
	return nil
}
