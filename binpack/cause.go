package binpack

import (
	"fmt"
	"slices"
	"strings"

	"github.com/autoscale/autoscale/binpack/internal/optimizer"
	"github.com/autoscale/autoscale/binpack/internal/placement"
	"github.com/autoscale/autoscale/binpack/internal/snapshot"
)

// Cause explains why a pod stays pending once the rest of the plan is applied. With Config.Rounds it
// describes the minimal plan, before any headroom is added or any pod is deferred.
type Cause struct {
	// FilterResult is the main reason: that of the offer, or without offers the node, that passed the most filters.
	// For a pod that is pinned to an existing node, it is that node's.
	FilterResult
	// Offers and Nodes hold every rejection, closest to fitting first. Nodes includes the new ones. Both
	// are empty if the reason is independent of the node.
	Offers, Nodes []Rejection
}

// Rejection is a filter result that Count offers or nodes share.
type Rejection struct {
	FilterResult
	Count int
	// ExampleName is the name of one of them.
	ExampleName string
}

// String explains the cause in one line.
func (c *Cause) String() string {
	var parts []string
	if c.Reason == ReasonGangIncomplete || len(c.Offers)+len(c.Nodes) == 0 {
		parts = append(parts, c.FilterResult.String())
	}
	parts = appendRejectionMessages(parts, "offer", c.Offers)
	parts = appendRejectionMessages(parts, "node", c.Nodes)
	return strings.Join(parts, "; ")
}

// appendRejectionMessages appends one message for each of rejections. noun is "offer" or "node".
func appendRejectionMessages(messages []string, noun string, rejections []Rejection) []string {
	for _, rejection := range rejections {
		prefix := noun + " " + rejection.ExampleName
		if rejection.Count > 1 {
			prefix = fmt.Sprintf("%d %ss", rejection.Count, noun)
		}
		messages = append(messages, prefix+": "+rejection.String())
	}
	return messages
}

func newCause(diagnosis *snapshot.Diagnosis) *Cause {
	return &Cause{newFilterResult(diagnosis.Status), convertRejections(diagnosis.Offers), convertRejections(diagnosis.Nodes)}
}

func convertRejections(rejections snapshot.Rejections) []Rejection {
	if len(rejections) == 0 {
		return nil
	}
	converted := make([]Rejection, len(rejections))
	for i, rejection := range rejections {
		converted[i] = Rejection{newFilterResult(rejection.Status), rejection.Count, rejection.ExampleName}
	}
	return converted
}

// classCause is the cause for the pods of a class from firstPodIndex on.
type classCause struct {
	cause         *Cause
	firstPodIndex int
}

// findCauses explains the pods that the current plan of state leaves unplaced.
func findCauses(state *placement.State) map[*placement.PodClass]classCause {
	causes := map[*placement.PodClass]classCause{}
	for class, diagnosis := range optimizer.Diagnose(state) {
		causes[class] = classCause{newCause(diagnosis), class.PlacedCount()}
	}
	return causes
}

// listUnplaced returns the pods that the current plan of state leaves unplaced, sorted by identity. Those that
// causes does not cover are deferred.
func listUnplaced(state *placement.State, causes map[*placement.PodClass]classCause) []Unplaced {
	type entry struct {
		pod   *snapshot.PodInfo
		cause *Cause
	}
	var entries []entry
	for _, skipped := range state.SkippedPods() {
		entries = append(entries, entry{skipped.Pod, &Cause{FilterResult: newFilterResult(skipped.Status)}})
	}
	deferred := &Cause{FilterResult: FilterResult{Reason: ReasonDeferred}}
	for _, class := range state.Classes() {
		for i := class.PlacedCount(); i < len(class.Pods); i++ {
			cause := deferred
			if known, found := causes[class]; found && i >= known.firstPodIndex {
				cause = known.cause
			}
			entries = append(entries, entry{class.Pods[i], cause})
		}
	}
	slices.SortFunc(entries, func(a, b entry) int { return a.pod.ID().Compare(b.pod.ID()) })
	var unplaced []Unplaced
	for _, e := range entries {
		unplaced = append(unplaced, Unplaced{e.pod.Object(), e.cause})
	}
	return unplaced
}
