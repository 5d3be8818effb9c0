package launches

import (
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/autoscale/autoscale/nodegroup/internal/podkey"
)

// A Restriction limits the scale-ups for a set of pods, after earlier ones failed for them.
type Restriction struct {
	Pods []*corev1.Pod
	// FailedGroupIDs may not grow for Pods, except by a probe. With AppliesToAllGroups, neither may the others.
	FailedGroupIDs     []string
	AppliesToAllGroups bool
	// IsProbeDue means that all backoffs have ended, and that no probe is pending.
	IsProbeDue bool
	// FailureCount is the highest among the records. Callers use it to probe with another pod each time.
	FailureCount int
}

// AllowsGroup reports whether the group with groupID may grow for Pods without a probe.
func (r *Restriction) AllowsGroup(groupID string) bool {
	return !r.AppliesToAllGroups && !slices.Contains(r.FailedGroupIDs, groupID)
}

// restrictsPods reports whether the record limits the scale-ups for its pods.
func (r *Record) restrictsPods() bool { return r.hasBackoff() || r.IsPending() && r.IsProbe }

// PartitionPods separates the pods without a restriction from the others. Pods that are in the same records share
// one restriction. Both the restrictions and their pods are in a deterministic order.
func (l *List) PartitionPods(pods []*corev1.Pod, now time.Time) (unrestricted []*corev1.Pod, restrictions []*Restriction) {
	recordIndexesByKey := map[uint32][]int{}
	for i := range l.Items {
		if record := &l.Items[i]; record.restrictsPods() {
			for _, podKey := range record.PodKeys {
				recordIndexesByKey[podKey] = append(recordIndexesByKey[podKey], i)
			}
		}
	}
	if len(recordIndexesByKey) == 0 {
		return pods, nil
	}

	restrictionByRecords := map[string]*Restriction{}
	var hasher podkey.OwnerHasher
	for _, pod := range pods {
		recordIndexes := recordIndexesByKey[hasher.HashTemplate(pod)]
		if len(recordIndexes) == 0 {
			unrestricted = append(unrestricted, pod)
			continue
		}
		key := fmt.Sprint(recordIndexes)
		if restrictionByRecords[key] == nil {
			restrictionByRecords[key] = l.newRestriction(recordIndexes, now)
		}
		restrictionByRecords[key].Pods = append(restrictionByRecords[key].Pods, pod)
	}
	for _, key := range slices.Sorted(maps.Keys(restrictionByRecords)) {
		slices.SortFunc(restrictionByRecords[key].Pods, podkey.Compare)
		restrictions = append(restrictions, restrictionByRecords[key])
	}
	return unrestricted, restrictions
}

func (l *List) newRestriction(recordIndexes []int, now time.Time) *Restriction {
	restriction := &Restriction{IsProbeDue: true}
	for _, i := range recordIndexes {
		record := &l.Items[i]
		restriction.FailedGroupIDs = append(restriction.FailedGroupIDs, record.Group)
		restriction.AppliesToAllGroups = restriction.AppliesToAllGroups || record.AppliesToAllGroups
		restriction.IsProbeDue = restriction.IsProbeDue && !record.IsPending() && !record.Backoff.IsActive(now)
		restriction.FailureCount = max(restriction.FailureCount, record.FailureCount)
	}
	return restriction
}

// DescribeFailures returns, by group ID, why the latest scale-up that is backed off at now has failed.
func (l *List) DescribeFailures(now time.Time) map[string]string {
	failureByGroupID := map[string]string{}
	for i := range l.Items {
		if record := &l.Items[i]; record.Backoff.IsActive(now) {
			failureByGroupID[record.Group] = record.Backoff.Failure
		}
	}
	return failureByGroupID
}
