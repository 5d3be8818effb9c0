package versioned_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/autoscale/autoscale/internal/versioned"
)

type savedState struct {
	Version int `json:"version"`
	Count   int `json:"count"`
}

func TestUnmarshal(t *testing.T) {
	var saved savedState
	require.NoError(t, versioned.Unmarshal([]byte(`{"version":1,"count":3}`), &saved, &saved.Version, 1))
	assert.Equal(t, savedState{Version: 1, Count: 3}, saved)
}

func TestUnmarshal_Errors(t *testing.T) {
	for data, expected := range map[string]string{
		`{}`:                        "version is 0, expected 1",
		`{"version":2}`:             "version is 2, expected 1",
		`{"version":2,"count":"x"}`: "version is 2, expected 1",
		`{"version":1,"count":"x"}`: "count",
		`{"version":`:               "unexpected end",
	} {
		var saved savedState
		assert.ErrorContains(t, versioned.Unmarshal([]byte(data), &saved, &saved.Version, 1), expected, data)
	}
}
