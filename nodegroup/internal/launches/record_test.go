package launches

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/autoscale/autoscale/nodegroup/internal/backoff"
)

func TestResolve_Backoff(t *testing.T) {
	const pod, otherPod = 1, 2
	type launch struct {
		group   string
		isProbe bool
		outcome Outcome
	}
	// restriction summarizes the records of pod that have a backoff.
	type restriction struct {
		groups             []string
		lastBackoff        time.Duration
		appliesToAllGroups bool
	}
	var (
		rejected     = Outcome{Unplaced: map[uint32]bool{pod: true}, IsConclusive: true}
		inconclusive = Outcome{Unplaced: map[uint32]bool{pod: true}}
		placed       = Outcome{Placed: map[uint32]bool{pod: true}}
		otherPlaced  = Outcome{Placed: map[uint32]bool{otherPod: true}, Unplaced: map[uint32]bool{pod: true}}
	)
	for name, test := range map[string]struct {
		launches []launch
		expected restriction
	}{
		"conclusive failure":          {[]launch{{"a", false, rejected}}, restriction{[]string{"a"}, 5 * time.Minute, false}},
		"two inconclusive failures":   {[]launch{{"a", false, inconclusive}, {"a", false, inconclusive}}, restriction{}},
		"three inconclusive failures": {[]launch{{"a", false, inconclusive}, {"a", false, inconclusive}, {"a", false, inconclusive}}, restriction{[]string{"a"}, 20 * time.Minute, false}},
		"three partial scale-ups":     {[]launch{{"a", false, otherPlaced}, {"b", false, otherPlaced}, {"a", false, otherPlaced}}, restriction{}},
		"success resets the count":    {[]launch{{"a", false, inconclusive}, {"a", false, inconclusive}, {"a", false, placed}, {"a", false, inconclusive}}, restriction{}},
		"failed probe":                {[]launch{{"a", false, rejected}, {"a", true, inconclusive}}, restriction{[]string{"a"}, 10 * time.Minute, false}},
		"probe that launches nothing": {[]launch{{"a", false, rejected}, {"a", true, Outcome{}}}, restriction{[]string{"a"}, 5 * time.Minute, false}},
		"probe places another pod":    {[]launch{{"a", false, rejected}, {"a", true, otherPlaced}}, restriction{}},
		"failure in a second group":   {[]launch{{"a", false, rejected}, {"b", false, rejected}}, restriction{[]string{"a", "b"}, 10 * time.Minute, true}},
		"success in a third group":    {[]launch{{"a", false, rejected}, {"b", false, rejected}, {"c", true, placed}}, restriction{[]string{"a", "b"}, 10 * time.Minute, false}},
	} {
		t.Run(name, func(t *testing.T) {
			policy := backoff.Policy{Initial: 5 * time.Minute, Max: 30 * time.Minute, ResetAfter: 3 * time.Hour}
			now := time.Date(2026, 6, 1, 12, 0, 0, 0, time.UTC)
			var list List
			for _, launch := range test.launches {
				now = now.Add(time.Hour)
				list.Resolve(Record{Group: launch.group, PodKeys: []uint32{pod, otherPod}, LaunchedAt: now, IsProbe: launch.isProbe}, launch.outcome, policy, now)
			}

			var actual restriction
			for _, record := range list.Items {
				if record.HasPod(pod) && record.hasBackoff() {
					actual.groups = append(actual.groups, record.Group)
					actual.lastBackoff = record.Backoff.Until.Sub(record.Backoff.Since)
					actual.appliesToAllGroups = actual.appliesToAllGroups || record.AppliesToAllGroups
				}
			}
			assert.Equal(t, test.expected, actual)
		})
	}
}
