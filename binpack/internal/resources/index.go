package resources

import (
	"math"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/autoscale/autoscale/internal/kubeobj"
)

// The indexes of the resources that every Index has.
const (
	CPU = iota
	Memory
	Pods
)

// Index assigns consecutive integers to resource names, in order of first use.
type Index struct {
	names        []corev1.ResourceName
	indexByName  map[corev1.ResourceName]int
	sortedByName []int // cache of SortedByName
}

// NewIndex returns an Index of CPU, Memory and Pods.
func NewIndex() Index {
	index := Index{indexByName: map[corev1.ResourceName]int{}}
	for _, name := range []corev1.ResourceName{corev1.ResourceCPU, corev1.ResourceMemory, corev1.ResourcePods} {
		index.register(name)
	}
	return index
}

// register returns the index of name, and assigns one if name is new.
func (x *Index) register(name corev1.ResourceName) int {
	index, found := x.indexByName[name]
	if !found {
		index = len(x.names)
		x.names = append(x.names, name)
		x.indexByName[name] = index
	}
	return index
}

// Len returns the number of resources.
func (x *Index) Len() int { return len(x.names) }

// Name returns the name of the resource at index.
func (x *Index) Name(index int) corev1.ResourceName { return x.names[index] }

// IsExtended reports whether the resource at index is an extended resource, such as a GPU.
func (x *Index) IsExtended(index int) bool { return strings.Contains(string(x.names[index]), "/") }

// SortedByName returns the indexes ordered by resource name, which is independent of input order.
func (x *Index) SortedByName() []int {
	if len(x.sortedByName) != len(x.names) {
		x.sortedByName = x.sortedByName[:0]
		for _, name := range slices.Sorted(slices.Values(x.names)) {
			x.sortedByName = append(x.sortedByName, x.indexByName[name])
		}
	}
	return x.sortedByName
}

// NewVector converts a node's allocatable resources. A negative quantity is an error.
func (x *Index) NewVector(list corev1.ResourceList) (Vector, error) {
	if err := ValidateNonNegative(list); err != nil {
		return nil, err
	}
	vector := make(Vector, len(x.names))
	for name, quantity := range list {
		index := x.register(name)
		for len(vector) <= index {
			vector = append(vector, 0)
		}
		// Below MaxInt64, so that a request that saturated fits on no node.
		vector[index] = min(kubeobj.Units(name, quantity), math.MaxInt64-1)
	}
	return vector, nil
}

// NewRequests converts a pod's total requests. The result has the positive ones in name order, and
// then a request for 1 of Pods.
func (x *Index) NewRequests(list corev1.ResourceList) Requests {
	requests := make(Requests, 0, len(list)+1)
	var buffer [8]corev1.ResourceName
	for _, name := range appendSortedNames(buffer[:0], list) {
		if value := kubeobj.Units(name, list[name]); value > 0 && name != corev1.ResourcePods {
			requests = append(requests, Request{x.register(name), value})
		}
	}
	return append(requests, Request{Pods, 1})
}
