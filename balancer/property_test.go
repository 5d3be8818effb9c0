package balancer_test

import (
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/autoscale/autoscale/balancer"
)

// A problem's targets are sorted by name.
type problem struct {
	replicas  int32
	targets   []balancer.Target
	policy    balancer.Policy
	summaries map[string]balancer.Summary
}

func drawProblem(t *rapid.T, most int32) problem {
	upTo := func(n int32, label string) int32 { return rapid.Int32Range(0, n).Draw(t, label) }
	p := problem{replicas: upTo(most, "replicas"), summaries: map[string]balancer.Summary{}}
	heaviest := rapid.SampledFrom([]int32{3, 100, math.MaxInt32}).Draw(t, "heaviest")
	proportions := map[string]int32{}
	var names []string
	for i := range rapid.IntRange(1, 6).Draw(t, "targets") {
		target := balancer.Target{Name: fmt.Sprint("t", i), MinReplicas: upTo(most/4, "min"), CurrentReplicas: count(upTo(most, "current"))}
		if rapid.Bool().Draw(t, "bounded") {
			target.MaxReplicas = count(target.MinReplicas + upTo(most/2, "room"))
		}
		summary := balancer.Summary{Total: upTo(most, "total")}
		if rapid.Bool().Draw(t, "troubled") {
			summary.Stuck = upTo(summary.Total, "stuck")
		}
		summary.Available = upTo(summary.Total-summary.Stuck, "available")
		p.targets, p.summaries[target.Name] = append(p.targets, target), summary
		if i == 0 || upTo(4, "listed") < 4 {
			names, proportions[target.Name] = append(names, target.Name), heaviest-upTo(heaviest, "weight")
		}
	}
	if p.policy.Proportions = proportions; rapid.Bool().Draw(t, "priority") {
		p.policy = balancer.Policy{Priorities: rapid.Permutation(names).Draw(t, "order")}
	}
	return p
}

func (p problem) place(t require.TestingT) balancer.Decision {
	decision, err := balancer.Place(p.replicas, p.targets, p.policy, p.summaries)
	require.NoError(t, err)
	return decision
}

// plainPlace is a second implementation, which moves one replica at a time.
func plainPlace(p problem) (placed []int64, missing, overflow int64) {
	left := int64(p.replicas)
	for _, target := range p.targets {
		placed = append(placed, int64(target.MinReplicas))
		left -= int64(target.MinReplicas)
	}
	missing, left = max(0, -left), max(0, left)
	full := func(i int) bool {
		return p.targets[i].MaxReplicas != nil && placed[i] == int64(*p.targets[i].MaxReplicas)
	}
	fallbackReplicas := func(i int) int64 {
		if s := p.summaries[p.targets[i].Name]; s.Stuck > 0 {
			return max(0, int64(s.Stuck)+placed[i]-int64(s.Total))
		}
		return 0
	}
	for _, name := range p.policy.Priorities {
		i := slices.IndexFunc(p.targets, func(t balancer.Target) bool { return t.Name == name })
		for ; left > 0 && !full(i); left-- {
			placed[i]++
		}
		left += fallbackReplicas(i)
	}
	deal := func(avoidStuck bool) {
		for ; left > 0; left-- {
			best, bestWeight, bestNext := -1, int64(0), int64(1)
			for i, target := range p.targets {
				weight, avoided := int64(p.policy.Proportions[target.Name]), avoidStuck && p.summaries[target.Name].Stuck > 0
				if !full(i) && !avoided && weight*bestNext > bestWeight*(placed[i]+1) {
					best, bestWeight, bestNext = i, weight, placed[i]+1
				}
			}
			if best < 0 {
				return
			}
			placed[best]++
		}
	}
	if deal(false); left == 0 && p.policy.Proportions != nil {
		for i := range placed {
			left += fallbackReplicas(i)
		}
		deal(true)
	}
	return placed, missing, left
}

func TestPlaceMatchesPlainImplementation(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		p := drawProblem(t, 200)
		got := p.place(t)
		placed, missing, overflow := plainPlace(p)
		require.Equal(t, [2]int64{missing, overflow}, [2]int64{got.Missing, got.Overflow})
		p.summaries = nil
		shares, _, _ := plainPlace(p)
		for i, target := range got.Targets {
			require.EqualValues(t, placed[i], target.Replicas)
			require.EqualValues(t, placed[i]-shares[i], target.Fallback)
		}
	})
}

func TestCountsAddUpInAnyOrderAtAnySize(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		p := drawProblem(t, math.MaxInt32-1)
		p.summaries = nil
		decision := p.place(t)
		sum := decision.Overflow - decision.Missing
		for _, target := range decision.Targets {
			sum += int64(target.Replicas)
		}
		require.EqualValues(t, p.replicas, sum)

		p.targets = rapid.Permutation(p.targets).Draw(t, "shuffled")
		require.Equal(t, decision, p.place(t))

		p.replicas++
		for i, target := range p.place(t).Targets {
			require.GreaterOrEqual(t, target.Replicas, decision.Targets[i].Replicas, "one more replica took one away")
		}
	})
}

// Too large to deal out one at a time, so check what defines D'Hondt: no
// replica would rank higher in another target that has room.
func TestLargeProportionsAreExact(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		p := drawProblem(t, math.MaxInt32)
		p.summaries = nil
		placed := p.place(t).Targets
		for i, from := range placed {
			for _, to := range placed {
				if from.Replicas > p.targets[i].MinReplicas && to.Reason != balancer.ReasonMaximum {
					require.GreaterOrEqual(t,
						int64(p.policy.Proportions[from.Name])*(int64(to.Replicas)+1),
						int64(p.policy.Proportions[to.Name])*int64(from.Replicas))
				}
			}
		}
	})
}

func TestEaseKeepsAvailabilityWithinBounds(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		p := drawProblem(t, rapid.SampledFrom([]int32{20, math.MaxInt32}).Draw(t, "most"))
		placed := p.place(t)
		eased, err := balancer.Ease(placed, rapid.Permutation(p.targets).Draw(t, "shuffled"))
		require.NoError(t, err)
		require.Equal(t, p.place(t), placed, "Ease changed its input")

		var wanted, keepable, kept, held int64
		for i, target := range p.targets {
			before, after, limit := placed.Targets[i], eased.Targets[i], int32(math.MaxInt32)
			if target.MaxReplicas != nil {
				limit = *target.MaxReplicas
			}
			ceiling := min(limit, max(before.Replicas, *target.CurrentReplicas))
			require.GreaterOrEqual(t, before.Replicas, target.MinReplicas)
			require.GreaterOrEqual(t, after.Held, int32(0))
			require.Equal(t, before.Replicas+after.Held, after.Replicas)
			require.LessOrEqual(t, after.Replicas, ceiling)
			wanted += int64(before.Replicas - before.Fallback)
			keepable += int64(min(ceiling, before.Pods.Available))
			kept += int64(min(after.Replicas, before.Pods.Available))
			held += int64(after.Held)
		}
		require.GreaterOrEqual(t, kept, min(wanted, keepable))
		require.LessOrEqual(t, held, wanted)
	})
}

// Between syncs, some of each target's missing pods become available.
func TestEasedMoveEndsWithoutADip(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		p := drawProblem(t, 40)
		p.summaries = nil
		goal := p.place(t)
		p.summaries = map[string]balancer.Summary{}
		var wanted int32
		for i, target := range p.targets {
			if target.MaxReplicas != nil {
				*target.CurrentReplicas = min(*target.CurrentReplicas, *target.MaxReplicas)
			}
			p.summaries[target.Name] = balancer.Summary{Total: *target.CurrentReplicas, Available: *target.CurrentReplicas}
			wanted += goal.Targets[i].Replicas
		}
		for range 42 {
			decision, err := balancer.Ease(p.place(t), p.targets)
			require.NoError(t, err)
			var before, after int32
			for i, target := range decision.Targets {
				before += target.Pods.Available
				after += min(target.Replicas, target.Pods.Available)
				*p.targets[i].CurrentReplicas = target.Replicas
				available := min(target.Replicas, target.Pods.Available+rapid.Int32Range(1, 9).Draw(t, "started"))
				p.summaries[target.Name] = balancer.Summary{Total: target.Replicas, Available: available}
			}
			require.GreaterOrEqual(t, after, min(before, wanted))
		}
		for i, target := range p.targets {
			require.Equal(t, goal.Targets[i].Replicas, *target.CurrentReplicas)
		}
	})
}
