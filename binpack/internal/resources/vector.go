package resources

import "math"

// Request is a positive quantity of the resource with index Resource.
type Request struct {
	Resource int
	Value    int64
}

// Requests are the resource requests of one pod.
type Requests []Request

// Get returns the requested value of a resource, or 0.
func (r Requests) Get(index int) int64 {
	for _, request := range r {
		if request.Resource == index {
			return request.Value
		}
	}
	return 0
}

// Vector holds a quantity for each resource index. It is shorter than its Index if resources were
// registered after it was created.
type Vector []int64

// Get returns the value of a resource, or 0 if index is past the end.
func (v Vector) Get(index int) int64 {
	if index < len(v) {
		return v[index]
	}
	return 0
}

// FirstInsufficient returns the index of the first resource whose request exceeds v, or -1.
func (v Vector) FirstInsufficient(requests Requests) int {
	for _, request := range requests {
		if request.Value > v.Get(request.Resource) {
			return request.Resource
		}
	}
	return -1
}

// Fits reports whether no request exceeds v.
func (v Vector) Fits(requests Requests) bool { return v.FirstInsufficient(requests) < 0 }

// CountFitting returns how many pods with these requests fit in v, at most math.MaxInt32.
func (v Vector) CountFitting(requests Requests) int {
	count := int64(math.MaxInt32)
	for _, request := range requests {
		count = min(count, v.Get(request.Resource)/request.Value)
	}
	return int(max(count, 0))
}
