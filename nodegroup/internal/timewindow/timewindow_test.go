package timewindow_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/autoscale/autoscale/nodegroup/internal/timewindow"
)

func TestIsOpen_ExcludesEndAndUnsetStart(t *testing.T) {
	now := time.Date(2026, 6, 1, 12, 0, 0, 0, time.UTC)
	assert.True(t, timewindow.IsOpen(now.Add(-time.Minute+1), time.Minute, now))
	assert.False(t, timewindow.IsOpen(now.Add(-time.Minute), time.Minute, now))
	assert.False(t, timewindow.IsOpen(time.Time{}, time.Minute, time.Time{}))
}
