package hpa_test

import (
	"slices"
	"testing"
	"time"
	_ "time/tzdata"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/autoscale/autoscale/hpa"
	"github.com/autoscale/autoscale/hpa/hpatest"
)

// newSchedule returns a daily schedule. A bound of -1 is unset.
func newSchedule(name, start, end string, minReplicas, maxReplicas int32) hpa.Schedule {
	schedule := hpa.Schedule{Name: name, Start: start + " * * *", End: end + " * * *"}
	if minReplicas >= 0 {
		schedule.MinReplicas = &minReplicas
	}
	if maxReplicas >= 0 {
		schedule.MaxReplicas = &maxReplicas
	}
	return schedule
}

// Syncs are a minute apart from 12:00, and the policies allow one pod in half an hour.
func TestSchedule_BoundsOverrideRatePolicies(t *testing.T) {
	early := newSchedule("s", "3 12", "5 12", 20, -1)
	early.LeadTime = 2 * time.Minute
	for name, c := range map[string]struct {
		schedule hpa.Schedule
		expected []int32
	}{
		"minimum":                {newSchedule("s", "2 12", "4 12", 20, -1), []int32{5, 5, 20, 20, 5, 5}},
		"minimum with lead time": {early, []int32{5, 20, 20, 20, 20, 5}},
		"maximum":                {newSchedule("s", "2 12", "4 12", -1, 3), []int32{5, 5, 3, 3, 5, 5}},
		"zero":                   {newSchedule("s", "2 12", "4 12", -1, 0), []int32{5, 5, 0, 0, 5, 5}},
		"above the spec's range": {newSchedule("s", "2 12", "4 12", 40, 50), []int32{5, 5, 40, 40, 30, 5}},
	} {
		s := hpatest.Spec(2, 30, hpatest.ExternalMetric(hpatest.AverageValue("1")))
		s.Behavior = &behavior{ScaleUp: hpatest.Rules(0, hpatest.PodsPolicy(1, 1800)), ScaleDown: hpatest.Rules(3600, hpatest.PodsPolicy(1, 1800))}
		l := newLoop(t, s, hpa.Config{Schedules: []hpa.Schedule{c.schedule}}, 5)
		l.period = time.Minute
		assert.Equal(t, c.expected, l.run(5, 5, 5, 5, 5, 5), name)
	}
}

func TestSchedule_CPUWorkloadScalesToZeroAndBack(t *testing.T) {
	l := newLoop(t, hpatest.Spec(2, 30), hpa.Config{Schedules: []hpa.Schedule{newSchedule("night", "0 12", "2 12", -1, 0)}}, 5)
	l.period = time.Minute
	assert.Equal(t, int32(0), l.sync())
	assert.Equal(t, `5 -> 0 replicas: 5 becomes 0: schedule "night" allows no more`, l.last.String())
	assert.Equal(t, int32(0), l.sync())
	assert.Equal(t, `0 -> 0 replicas: schedule "night" allows no more`, l.last.String())
	assert.Equal(t, int32(2), l.sync(hpa.Reading{}))
}

func TestSchedule_MinimumDoesNotResumePausedWorkload(t *testing.T) {
	l := newLoop(t, hpatest.Spec(2, 30), hpa.Config{Schedules: []hpa.Schedule{newSchedule("day", "0 9", "0 17", 10, -1)}}, 0)
	assert.Equal(t, int32(0), l.sync())
	assert.Equal(t, hpa.ReasonScalingDisabled, l.last.Reason)
}

func TestSchedule_ZeroMinimumEnablesActivation(t *testing.T) {
	config := hpa.Config{Cooldown: new(time.Minute), Schedules: []hpa.Schedule{newSchedule("night", "2 12", "5 12", 0, -1)}}
	l := newLoop(t, hpatest.Spec(2, 30, hpatest.ExternalMetric(hpatest.AverageValue("1"))), config, 2)
	l.period = time.Minute
	assert.Equal(t, []int32{2, 2, 0, 1, 0, 2}, l.run(0, 0, 0, 1, 0, failedLoad))
}

func TestBoundsAt_ResolvesOverlaps(t *testing.T) {
	open := func(name string, minReplicas, maxReplicas int32) hpa.Schedule {
		return newSchedule(name, "0 9", "0 17", minReplicas, maxReplicas)
	}
	upcoming := newSchedule("a", "5 12", "0 17", 1, 3)
	upcoming.LeadTime = time.Hour
	for expected, schedules := range map[hpa.Bounds][]hpa.Schedule{
		{8, 20, "b", "a"}: {open("a", 6, 20), open("b", 8, 25)},
		{6, 30, "a", ""}:  {open("a", 6, -1), open("b", 6, -1)},
		{1, 30, "a", ""}:  {open("a", 1, -1)},
		{2, 2, "a", "a"}:  {open("a", -1, 2)},
		{9, 9, "b", "b"}:  {open("a", -1, 0), open("b", 9, -1)},
		{4, 30, "", ""}:   {upcoming},
	} {
		for range 2 {
			assert.Equal(t, expected, newAutoscaler(t, hpatest.Spec(4, 30), hpa.Config{Schedules: schedules}).BoundsAt(noon))
			slices.Reverse(schedules)
		}
	}
}

func TestBoundsAt_FollowsDaylightSaving(t *testing.T) {
	schedule := newSchedule("office", "0 9", "0 17", 10, -1)
	var err error
	schedule.Location, err = time.LoadLocation("Europe/Berlin")
	require.NoError(t, err)
	autoscaler := newAutoscaler(t, hpatest.Spec(1, 30), hpa.Config{Schedules: []hpa.Schedule{schedule}})
	for _, text := range []string{"2027-03-27T08:00:00Z", "2027-03-28T07:00:00Z", "2027-10-30T07:00:00Z", "2027-10-31T08:00:00Z"} {
		start, err := time.Parse(time.RFC3339, text)
		require.NoError(t, err)
		assert.Equal(t, int32(1), autoscaler.BoundsAt(start.Add(-time.Nanosecond)).MinReplicas, text)
		assert.Equal(t, int32(10), autoscaler.BoundsAt(start).MinReplicas, text)
	}
}

func TestNew_RejectsInvalidSchedule(t *testing.T) {
	for expected, schedule := range map[string]hpa.Schedule{
		"Start: Invalid":                 newSchedule("", "0 25", "0 17", 2, -1),
		"must differ from Start":         newSchedule("", "0 9", "00 09", 2, -1),
		"MinReplicas: Required":          newSchedule("", "0 9", "0 17", -1, -1),
		"must be from 0 to 30":           newSchedule("", "0 9", "0 17", 31, -1),
		"needs an Object or External":    newSchedule("", "0 9", "0 17", 0, -1),
		"Schedules[0].LeadTime: Invalid": {LeadTime: -1},
	} {
		_, err := hpa.New(hpatest.Spec(1, 30), hpa.Config{Schedules: []hpa.Schedule{schedule}})
		assert.ErrorContains(t, err, expected)
	}
}
