package hpa

import (
	"fmt"
	"hash/maphash"
	"math/bits"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// A sampleIndex matches named samples to pods, and stores each at its pod's index.
type sampleIndex struct {
	pods          []*corev1.Pod
	samples       []*Sample
	storage       []Sample
	err           error
	duplicateName string // the name in err, if it is ErrSharedName

	// slots is an open-addressed hash table of each pod's index plus one. Building
	// and reading a map took longer than the whole decision.
	slots []int32
	seed  maphash.Seed
}

func newSampleIndex(pods []*corev1.Pod) sampleIndex {
	s := sampleIndex{
		pods: pods, samples: make([]*Sample, len(pods)), storage: make([]Sample, len(pods)),
		slots: make([]int32, 2<<bits.Len(uint(len(pods)))), seed: maphash.MakeSeed(),
	}
	for i, pod := range pods {
		if pod == nil {
			s.err = fmt.Errorf("pods[%d] is nil", i)
		} else if slot := s.findSlot(pod.Name); *slot == 0 {
			*slot = int32(i) + 1
		} else {
			s.recordDuplicateName(pod.Name)
		}
	}
	return s
}

// findSlot returns the slot that holds name, or the empty slot in which to insert it.
func (s *sampleIndex) findSlot(name string) *int32 {
	for hash := maphash.String(s.seed, name); ; hash++ {
		slot := &s.slots[hash&uint64(len(s.slots)-1)]
		if *slot == 0 || s.pods[*slot-1].Name == name {
			return slot
		}
	}
}

// findPod returns the index of the pod, or -1.
func (s *sampleIndex) findPod(namespace, name string) int {
	i := int(*s.findSlot(name)) - 1
	if i < 0 || differentNamespaces(namespace, s.pods[i].Namespace) {
		return -1
	}
	return i
}

// recordDuplicateName keeps the first duplicate in sorted order, so that the error
// does not depend on the order of the input.
func (s *sampleIndex) recordDuplicateName(name string) {
	if s.err == nil || name < s.duplicateName {
		s.err, s.duplicateName = fmt.Errorf("%w: %q", ErrSharedName, name), name
	}
}

func (s *sampleIndex) setSample(podIndex int, value int64, at time.Time, window time.Duration) {
	if s.samples[podIndex] != nil {
		s.recordDuplicateName(s.pods[podIndex].Name)
	}
	sample := &s.storage[podIndex]
	sample.MilliValue, sample.Time, sample.Window = value, at, window
	s.samples[podIndex] = sample
}

// differentNamespaces treats an empty namespace as equal to any other.
func differentNamespaces(a, b string) bool { return a != b && a != "" && b != "" }

func (s *sampleIndex) toReading() Reading {
	if s.err != nil {
		return Reading{Err: s.err}
	}
	return Reading{Samples: s.samples}
}
