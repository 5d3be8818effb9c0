// Package vector has the dense vector operations that the solver and its simplex method share.
// Each runs in index order, so that results are reproducible.
package vector

// AddScaled adds factor times source to the first len(source) elements of destination.
func AddScaled(destination, source []float64, factor float64) {
	destination = destination[:len(source)]
	for i, value := range source {
		destination[i] += factor * value
	}
}

// Scale multiplies each element of v by factor.
func Scale(v []float64, factor float64) {
	for i := range v {
		v[i] *= factor
	}
}

// Dot returns the dot product of a and the first len(a) elements of b.
func Dot(a, b []float64) (sum float64) {
	b = b[:len(a)]
	for i, value := range a {
		sum += value * b[i]
	}
	return sum
}
