package actuator_test

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/autoscale/autoscale/internal/sliceutil"
	"github.com/autoscale/autoscale/nodegroup"
	"github.com/autoscale/autoscale/nodegroup/actuator"
)

const stepInterval = 10 * time.Second

// scenario is a testEnv with only the faults that a test scripts. A violated invariant fails the test.
type scenario struct {
	*testEnv
	t *testing.T
}

func newScenario(t *testing.T, config envConfig) scenario {
	env := newTestEnv(t, config)
	t.Cleanup(func() {
		assert.Empty(t, env.checker.violated, env.checker.violationDetail)
		if t.Failed() {
			t.Log(env)
		}
	})
	return scenario{env, t}
}

// newPoolConfig returns one group, "pool", with size nodes of 4 CPUs, named pool-1, pool-2 and so on.
// The scheduler spreads workloads over them.
func newPoolConfig(size int, workloads ...*workload) envConfig {
	config := envConfig{workloads: workloads, planner: newShortTimerConfig()}
	config.addGroup(newGroup("pool", 4, "a", 1), size)
	return config
}

// stepUntil runs steps until one has an event of kind, and returns that event.
func (s scenario) stepUntil(kind actuator.Kind) actuator.Event {
	s.t.Helper()
	const maxSteps = 500
	for range maxSteps {
		result, _ := s.stepAfter(stepInterval)
		if index := slices.IndexFunc(result.Events, func(event actuator.Event) bool { return event.Kind == kind }); index >= 0 {
			return result.Events[index]
		}
	}
	require.Failf(s.t, "missing event", "no event of kind %s in %d steps", kind, maxSteps)
	return actuator.Event{}
}

// interceptNextCall runs hook just before the next call of method, and injects the fault that it returns.
func (s scenario) interceptNextCall(method string, hook func() fault) {
	s.faults.script = func(called string) fault {
		if called != method {
			return noFault
		}
		s.faults.script = nil
		return hook()
	}
}

// runBeforeNextCall runs action just before the next call of method.
func (s scenario) runBeforeNextCall(method string, action func()) {
	s.interceptNextCall(method, func() fault {
		action()
		return noFault
	})
}

func (s scenario) failNextCall(method string, injected fault) {
	s.interceptNextCall(method, func() fault { return injected })
}

// failAllCalls injects into every call the fault that faultsByMethod has for its method.
func (s scenario) failAllCalls(faultsByMethod map[string]fault) {
	s.faults.script = func(method string) fault { return faultsByMethod[method] }
}

func (s scenario) rejectAllCalls(method string) { s.failAllCalls(map[string]fault{method: rejected}) }

func (s scenario) countEvents(kind actuator.Kind) int {
	return len(sliceutil.Filter(s.events, func(event actuator.Event) bool { return event.Kind == kind }))
}

// countInstances counts the instances that are not being deleted.
func (s scenario) countInstances() int { return len(s.checker.members) }

// assertRestored asserts that the node nodeName has no taint, cordon or annotation of the actuator.
func (s scenario) assertRestored(nodeName string) {
	s.t.Helper()
	node := s.getNode(nodeName)
	assert.False(s.t, hasTaint(node, nodegroup.LeavingTaint), "taint")
	assert.Equal(s.t, s.adminCordons[nodeName], node.Spec.Unschedulable, "cordon")
	assert.Empty(s.t, node.Annotations)
}
