package actuator_test

import (
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"pgregory.net/rapid"

	"github.com/autoscale/autoscale/cloud/memory"
	"github.com/autoscale/autoscale/internal/sliceutil"
	"github.com/autoscale/autoscale/nodegroup"
)

// injectedBug is a defect that an autoscaler could have. It is injected between the real autoscaler
// and the cluster.
type injectedBug string

const (
	noBug                  injectedBug = ""
	omitsUIDPrecondition   injectedBug = "evicts without a UID precondition"
	ignoresPDBs            injectedBug = "does not read PDBs"
	readsCachedPods        injectedBug = "reads pods from a cache"
	lowersTargetSize       injectedBug = "lets the provider choose the instance"
	ignoresMaxNodes        injectedBug = "ignores the node limit"
	losesState             injectedBug = "loses the state"
	dropsAnnotation        injectedBug = "drops the undo annotation"
	patchesUnconditionally injectedBug = "patches without a resource version"
	ignoresPendingPods     injectedBug = "ignores pending pods"
	seesNonexistentPod     injectedBug = "scales up for a nonexistent pod"
	resetsBackoffEarly     injectedBug = "resets the backoff after a minute"
	haltsAllGroups         injectedBug = "scales up no group while one has a fault"
)

// TestInvariants_DetectInjectedBugs shows that the state-machine test finds each bug, through the
// expected invariant.
func TestInvariants_DetectInjectedBugs(t *testing.T) {
	for bug, expected := range map[injectedBug]invariant{
		omitsUIDPrecondition:   noProtectedPodEvicted,
		ignoresPDBs:            budgetsRespected,
		readsCachedPods:        noBusyNodeDeleted,
		lowersTargetSize:       noBusyNodeDeleted,
		ignoresMaxNodes:        sizeLimitsRespected,
		losesState:             noDuplicateScaleUp,
		dropsAnnotation:        noLeakedTaint,
		patchesUnconditionally: adminCordonPreserved,
		ignoresPendingPods:     converges,
		seesNonexistentPod:     remainsConverged,
		resetsBackoffEarly:     launchesBounded,
		haltsAllGroups:         faultsStayLocal,
	} {
		t.Run(string(bug), func(t *testing.T) {
			violations := rapid.Custom(func(t *rapid.T) invariant { return runStateMachine(t, bug).checker.violated })
			for seed := range 1000 {
				if violations.Example(seed) == expected {
					t.Logf("run %d violates %q", seed+1, expected)
					return
				}
			}
			t.Errorf("no run violates %q", expected)
		})
	}
}

func (e *testEnv) applyPlannerBug(config nodegroup.Config) nodegroup.Config {
	if e.bug == ignoresMaxNodes {
		config.Limits.MaxNodes = nil
	}
	if e.bug == resetsBackoffEarly {
		config.ScaleUp.Backoff, config.ScaleUp.MaxBackoff, config.ScaleUp.BackoffReset = time.Minute, time.Minute, time.Minute
	}
	return config
}

func (e *testEnv) applyObservationBug(observation nodegroup.Observation) nodegroup.Observation {
	switch e.bug {
	case ignoresPDBs:
		observation.Budgets = []*policyv1.PodDisruptionBudget{}
	case ignoresPendingPods:
		observation.Objects.Pods = sliceutil.Filter(observation.Objects.Pods, func(pod *corev1.Pod) bool { return pod.Spec.NodeName != "" })
	case haltsAllGroups:
		if slices.ContainsFunc(e.groups, func(group memory.GroupSpec) bool { return e.nodeDefects[group.ID] != noDefect }) {
			observation.Objects.Pods = sliceutil.Filter(observation.Objects.Pods, func(pod *corev1.Pod) bool { return pod.Spec.NodeName != "" })
		}
	case seesNonexistentPod:
		// The pod appears in every third hour, so the cluster can converge in between.
		if e.now().Hour()%3 == 0 && e.now().Sub(startTime) > time.Hour {
			pod := (&workload{name: "nonexistent", milliCPU: 3800, memoryMiB: 1024}).newPod("nonexistent")
			pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Reason: corev1.PodReasonUnschedulable}}
			observation.Objects.Pods = append(slices.Clone(observation.Objects.Pods), pod)
			// Otherwise noDuplicateScaleUp would be violated first.
			e.checker.maxNewNodes += len(e.checker.members) + 10
		}
	}
	return observation
}

// applyPatchBug returns the arguments of PatchNode, as the injected bug would pass them.
func (e *testEnv) applyPatchBug(before, after *corev1.Node) (*corev1.Node, *corev1.Node) {
	if e.bug == dropsAnnotation {
		after = after.DeepCopy()
		after.Annotations = nil
	}
	if current := e.getNode(before.Name); current != nil && e.bug == patchesUnconditionally {
		overwritten := current.DeepCopy()
		overwritten.Spec = after.Spec
		overwritten.Annotations = after.Annotations
		return current, overwritten
	}
	return before, after
}

func (e *testEnv) applyEvictionBug(eviction *policyv1.Eviction) *policyv1.Eviction {
	if e.bug == omitsUIDPrecondition {
		eviction = eviction.DeepCopy()
		eviction.DeleteOptions.Preconditions = nil
	}
	return eviction
}

func (e *testEnv) applyCloudBug(call memory.Call) {
	if e.bug == lowersTargetSize && call.Op == memory.OpDelete {
		_ = e.cloud.Resize(call.Group, e.getTargetSize(call.Group)-len(call.Instances)) // an invalid size changes nothing
	}
}
