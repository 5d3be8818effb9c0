package launches

import (
	"slices"
	"time"

	"github.com/autoscale/autoscale/internal/sliceutil"
	"github.com/autoscale/autoscale/nodegroup/internal/backoff"
	"github.com/autoscale/autoscale/nodegroup/internal/timewindow"
)

// maxInconclusiveFailures is how many scale-ups in a row may fail before a backoff starts, if other pods may
// simply have taken their nodes. That happens in any busy cluster, but rarely three times to the same pods.
const maxInconclusiveFailures = 2

// A Record is one scale-up of a group: pending while FailureCount is 0, and failed afterwards.
type Record struct {
	Group, Revision string
	// PodKeys is sorted. Copies of the record share it, so it is replaced instead of modified.
	PodKeys    []uint32
	LaunchedAt time.Time
	// NewestNode and NewestPod are creation timestamps, by the API server's clock. The scale-up's nodes were
	// created after NewestNode, and none of its pods after NewestPod.
	NewestNode, NewestPod time.Time
	// IsProbe means that one node stands for all of PodKeys.
	IsProbe bool

	// FailureCount is the number of consecutive failed scale-ups for these pods, this one included.
	FailureCount int
	// Backoff is zero while the failures are inconclusive. It restricts the pods even after it has ended.
	Backoff backoff.Backoff
	// AppliesToAllGroups means that another group has failed for the pods too, and none has succeeded since.
	AppliesToAllGroups bool
}

// IsPending reports whether the outcome of the scale-up is not known yet.
func (r *Record) IsPending() bool { return r.FailureCount == 0 }

// HasPod reports whether podKey is among PodKeys.
func (r *Record) HasPod(podKey uint32) bool {
	_, found := slices.BinarySearch(r.PodKeys, podKey)
	return found
}

func (r *Record) hasBackoff() bool { return !r.Backoff.Until.IsZero() }

func (r *Record) sharesPods(other *Record) bool { return slices.ContainsFunc(r.PodKeys, other.HasPod) }

// withPods returns a copy of the record with only the pod keys for which keep is true.
func (r *Record) withPods(keep func(podKey uint32) bool) Record {
	filtered := *r
	filtered.PodKeys = sliceutil.Filter(r.PodKeys, keep)
	return filtered
}

// An Outcome is what became of the pods of a pending Record. A pod in neither set says nothing about the group.
type Outcome struct {
	// Placed holds the keys of which a pod is bound to a new node or fits on one. Unplaced holds those of
	// which a pod fits on no node. A key in both has made progress, and counts as placed.
	Placed, Unplaced map[uint32]bool
	// IsConclusive means that competition from other pods cannot explain Unplaced.
	IsConclusive bool
	// Failure describes why pods are unplaced.
	Failure string
}

// A List is the saved records. The zero value is empty.
type List struct {
	// Items is ordered from oldest to newest.
	Items []Record
}

// Clone returns a copy that can be modified independently.
func (l *List) Clone() List { return List{Items: slices.Clone(l.Items)} }

// Add appends a pending record. It sorts record.PodKeys, and drops duplicates from it.
func (l *List) Add(record Record) {
	slices.Sort(record.PodKeys)
	record.PodKeys = slices.Compact(record.PodKeys)
	l.Items = append(l.Items, record)
}

// TakePending removes and returns the pending records for which isComplete is true.
func (l *List) TakePending(isComplete func(*Record) bool) (taken []Record) {
	l.Items = slices.DeleteFunc(l.Items, func(record Record) bool {
		isTaken := record.IsPending() && isComplete(&record)
		if isTaken {
			taken = append(taken, record)
		}
		return isTaken
	})
	return taken
}

// Resolve applies outcome to record, which came from TakePending. It reports whether a backoff has started.
func (l *List) Resolve(record Record, outcome Outcome, policy backoff.Policy, now time.Time) (isBackedOff bool) {
	hasPlacedPods := l.RecordPlacements(record, outcome.Placed)
	if record.IsProbe && hasPlacedPods {
		return false
	}

	failed := record.withPods(func(podKey uint32) bool { return outcome.Unplaced[podKey] && !outcome.Placed[podKey] })
	// A scale-up that has placed some pods and left no node unused was only too small, as in a partial stock-out.
	if len(failed.PodKeys) == 0 || hasPlacedPods && !outcome.IsConclusive {
		return false
	}
	l.inheritFailures(&failed)
	if outcome.IsConclusive || failed.IsProbe || failed.FailureCount > maxInconclusiveFailures {
		failed.Backoff = policy.AfterFailures(failed.FailureCount, now, outcome.Failure)
	}
	l.forgetPods(&failed, func(earlier *Record) bool { return earlier.Group == failed.Group || !earlier.hasBackoff() })
	l.Items = append(l.Items, failed)
	return failed.hasBackoff()
}

// ListFailed returns copies of the records that are not pending.
func (l *List) ListFailed() []Record {
	return slices.DeleteFunc(slices.Clone(l.Items), func(record Record) bool { return record.IsPending() })
}

// RecordPlacements records a success for the pods of record whose keys are in placed, and reports whether there
// are any. If record is a probe, the success applies to all of its pods.
func (l *List) RecordPlacements(record Record, placed map[uint32]bool) (hasPlacedPods bool) {
	succeeded := record.withPods(func(podKey uint32) bool { return placed[podKey] })
	if len(succeeded.PodKeys) == 0 {
		return false
	}
	if record.IsProbe {
		succeeded = record
	}
	l.recordSuccess(&succeeded)
	return true
}

// recordSuccess lifts the restrictions of the pods of succeeded, except those on other groups that have failed.
func (l *List) recordSuccess(succeeded *Record) {
	l.forgetPods(succeeded, func(earlier *Record) bool { return earlier.Group == succeeded.Group || !earlier.hasBackoff() })
	for i := range l.Items {
		if earlier := &l.Items[i]; earlier.AppliesToAllGroups && earlier.sharesPods(succeeded) {
			earlier.AppliesToAllGroups = false
		}
	}
}

// inheritFailures sets FailureCount and AppliesToAllGroups of failed from the earlier failures of its pods. It
// skips those of the same pass, since one scale-up may have several groups.
func (l *List) inheritFailures(failed *Record) {
	failed.FailureCount = 1
	for i := range l.Items {
		earlier := &l.Items[i]
		if earlier.IsPending() || earlier.LaunchedAt.Equal(failed.LaunchedAt) || !earlier.sharesPods(failed) {
			continue
		}
		failed.FailureCount = max(failed.FailureCount, earlier.FailureCount+1)
		failed.AppliesToAllGroups = failed.AppliesToAllGroups || earlier.AppliesToAllGroups || earlier.Group != failed.Group
	}
}

// forgetPods removes the pods of source from each failed record for which isSelected is true.
func (l *List) forgetPods(source *Record, isSelected func(*Record) bool) {
	for i := range l.Items {
		if earlier := &l.Items[i]; !earlier.IsPending() && isSelected(earlier) && earlier.sharesPods(source) {
			*earlier = earlier.withPods(func(podKey uint32) bool { return !source.HasPod(podKey) })
		}
	}
	l.Items = slices.DeleteFunc(l.Items, func(record Record) bool { return len(record.PodKeys) == 0 })
}

// Prune drops the records for which isObsolete is true, and those that have been idle for retention.
func (l *List) Prune(isObsolete func(*Record) bool, retention time.Duration, now time.Time) {
	l.Items = slices.DeleteFunc(l.Items, func(record Record) bool {
		idleSince := record.LaunchedAt
		if record.hasBackoff() {
			idleSince = record.Backoff.Until
		}
		return isObsolete(&record) || now.Sub(idleSince) >= retention
	})
}

// ClampTimes makes each time after now count as now. A backoff keeps its length.
func (l *List) ClampTimes(now time.Time) {
	for i := range l.Items {
		record := &l.Items[i]
		timewindow.Clamp(&record.LaunchedAt, now)
		record.Backoff.ClampStart(now)
	}
}
