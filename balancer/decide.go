package balancer

import (
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// A Target is something that runs replicas.
type Target struct {
	// Name is how the policy refers to the target. It must be unique.
	Name string
	// MinReplicas is kept even when there are too few replicas to go round.
	MinReplicas int32
	// MaxReplicas is never exceeded. Nil means no limit.
	MaxReplicas *int32
	// CurrentReplicas is the target's spec.replicas. Only easing reads it, and needs it.
	CurrentReplicas *int32
	// Pods are the pods that the target's selector matches. Only fallback and easing need them.
	Pods []*corev1.Pod
}

// A Policy says how replicas above the minimums are divided. Set exactly one
// field. A target that it leaves out gets only its minimum.
type Policy struct {
	// Proportions gives each target's weight. Replicas are divided by the D'Hondt
	// method, so that adding one never takes one from any target. Ties go to the
	// name that sorts first.
	Proportions map[string]int32
	// Priorities lists targets in the order in which they are filled.
	Priorities []string
}

// Config holds the optional settings. The zero value has no fallback and no easing.
type Config struct {
	// StartupTimeout turns fallback on: a pod still Pending this long after its
	// creation is stuck. Nil means that no pod ever is.
	StartupTimeout *time.Duration
	// CrashLoopFallback also counts a pod past StartupTimeout as stuck while one
	// of its containers keeps crashing. It needs StartupTimeout.
	CrashLoopFallback bool
	// Ease makes targets shrink only as others become available; see [Ease].
	Ease bool
	// MinReady is how long a pod must have been Ready to count as available, like
	// a Deployment's minReadySeconds.
	MinReady time.Duration
}

// A Reason says what set a target's count.
type Reason string

// When several reasons apply, the last of these is given.
const (
	// ReasonPolicy means that the count is the target's share under the policy.
	ReasonPolicy Reason = "Policy"
	// ReasonMinimum means that the policy adds nothing to a minimum above zero.
	ReasonMinimum Reason = "Minimum"
	// ReasonMaximum means that the target is full.
	ReasonMaximum Reason = "Maximum"
	// ReasonFallback means that the target runs copies of replicas stuck elsewhere.
	ReasonFallback Reason = "Fallback"
	// ReasonEasing means that the target keeps replicas until others are available.
	ReasonEasing Reason = "Easing"
)

// A Placement is the decision for one target.
type Placement struct {
	Name string
	// Replicas is the count to write. It includes Fallback and Held.
	Replicas int32
	// Fallback is how many are copies of replicas that are stuck elsewhere.
	Fallback int32
	// Held is how many easing keeps for now.
	Held   int32
	Reason Reason
	// Pods is what the decision knew of the target's pods.
	Pods Summary
}

// A Decision says how many replicas each target should have. Without fallback
// or easing, the targets' replicas less Missing plus Overflow are the replicas
// asked for.
type Decision struct {
	// Targets is sorted by name.
	Targets []Placement
	// Missing is how far the replicas fall short of the minimums, which are kept anyway.
	Missing int64
	// Overflow is how many replicas, fallback copies included, no target could take.
	Overflow int64
}

// Target returns the placement of the named target, and whether there is one.
func (d Decision) Target(name string) (Placement, bool) {
	i, found := slices.BinarySearchFunc(d.Targets, name, func(p Placement, name string) int {
		return strings.Compare(p.Name, name)
	})
	if !found {
		return Placement{}, false
	}
	return d.Targets[i], true
}

// Decide divides replicas among targets. The time that it takes depends on the
// number of targets and pods, and not on replicas.
func Decide(now time.Time, replicas int32, targets []Target, policy Policy, config Config) (Decision, error) {
	if err := config.validate(now); err != nil {
		return Decision{}, err
	}
	states, err := newTargetStates(targets)
	if err != nil {
		return Decision{}, err
	}
	for i := range states {
		states[i].pods, err = Summarize(now, states[i].Pods, config)
		if err != nil {
			return Decision{}, fmt.Errorf("targets[%s].%w", states[i].Name, err)
		}
	}
	decision, err := place(replicas, states, policy)
	if err != nil || !config.Ease {
		return decision, err
	}
	return ease(decision, states)
}
