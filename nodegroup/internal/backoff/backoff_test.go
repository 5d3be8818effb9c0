package backoff_test

import (
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/autoscale/autoscale/nodegroup/internal/backoff"
)

var (
	start  = time.Date(2026, 6, 1, 12, 0, 0, 0, time.UTC)
	policy = backoff.Policy{Initial: 5 * time.Minute, Max: 30 * time.Minute, ResetAfter: 3 * time.Hour}
)

func newBackoff(length time.Duration) backoff.Backoff {
	return backoff.Backoff{Since: start, Until: start.Add(length)}
}

func TestNext_DoublesUpToMaxAndResets(t *testing.T) {
	for name, test := range map[string]struct {
		previous                backoff.Backoff
		elapsed, expectedLength time.Duration
	}{
		"first failure":    {backoff.Backoff{}, 0, 5 * time.Minute},
		"second failure":   {newBackoff(5 * time.Minute), time.Hour, 10 * time.Minute},
		"capped":           {newBackoff(20 * time.Minute), time.Hour, 30 * time.Minute},
		"no overflow":      {newBackoff(math.MaxInt64), time.Hour, 30 * time.Minute},
		"after ResetAfter": {newBackoff(30 * time.Minute), 3 * time.Hour, 5 * time.Minute},
	} {
		failedAt := start.Add(test.elapsed)
		expected := backoff.Backoff{Since: failedAt, Until: failedAt.Add(test.expectedLength), Failure: "quota"}
		assert.Equal(t, expected, policy.Next(test.previous, failedAt, "quota"), name)
	}
}

func TestPrune_KeepsBackoffUntilReset(t *testing.T) {
	short, long := newBackoff(5*time.Minute), newBackoff(4*time.Hour)
	assert.Equal(t, short, policy.Prune(short, start.Add(3*time.Hour-time.Second)))
	assert.Zero(t, policy.Prune(short, start.Add(3*time.Hour)))
	assert.Equal(t, long, policy.Prune(long, start.Add(3*time.Hour)), "it is still active")
}
