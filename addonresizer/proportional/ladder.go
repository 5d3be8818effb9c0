package proportional

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/util/validation/field"
)

// A Ladder looks up replicas by cores and by nodes, and takes the larger. In each
// list, in any order, the highest step that the cluster has reached applies, or
// the lowest if it has reached none. An empty list asks for no replicas.
type Ladder struct {
	CoresToReplicas, NodesToReplicas []Step
}

// A Step gives the replicas for clusters of at least Threshold cores or nodes.
type Step struct {
	Threshold int64
	Replicas  int32
}

func (l *Ladder) decide(size Size) (Decision, error) {
	forCores, err := lookUpStep("coresToReplicas", l.CoresToReplicas, size.Cores)
	if err != nil {
		return Decision{}, err
	}
	forNodes, err := lookUpStep("nodesToReplicas", l.NodesToReplicas, size.Nodes)
	if err != nil {
		return Decision{}, err
	}
	return selectLarger(size, forNodes, forCores), nil
}

func lookUpStep(name string, steps []Step, count int64) (int32, error) {
	byThreshold := func(a, b Step) int { return cmp.Compare(a.Threshold, b.Threshold) }
	if !slices.IsSortedFunc(steps, byThreshold) {
		steps = slices.Clone(steps)
		slices.SortFunc(steps, byThreshold)
	}
	var replicas int32
	for i, step := range steps {
		switch {
		case step.Threshold < 0 || step.Replicas < 0:
			return 0, field.Invalid(field.NewPath("ladder", name), step, notNegative)
		case i > 0 && step.Threshold == steps[i-1].Threshold && step != steps[i-1]:
			return 0, field.Invalid(field.NewPath("ladder", name), step.Threshold, "this threshold has two different replica counts")
		case i == 0 || step.Threshold <= count:
			replicas = step.Replicas
		}
	}
	return replicas, nil
}
