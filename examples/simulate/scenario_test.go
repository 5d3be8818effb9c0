package main

import (
	"bytes"
	"testing"

	"github.com/stretchr/testify/require"
)

// FuzzScenario expects either an error, or a scenario within the limits.
func FuzzScenario(f *testing.F) {
	f.Add(sample)
	f.Add([]byte(small))
	f.Fuzz(func(t *testing.T, text []byte) {
		var s scenario
		if s.read(bytes.NewReader(text)) == nil {
			require.NotEmpty(t, s.Workloads)
			require.NotEmpty(t, s.Groups)
			require.InDelta(t, maxDays/2, s.Days, maxDays/2)
		}
	})
}
