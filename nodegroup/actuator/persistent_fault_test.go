package actuator_test

import (
	"math"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"pgregory.net/rapid"

	"github.com/autoscale/autoscale/cloud"
	"github.com/autoscale/autoscale/internal/sliceutil"
)

const (
	// persistentFaultInterval is the time between steps while a fault persists.
	persistentFaultInterval = 3 * time.Minute
	// reactionTimeout is how long a healthy group may take to scale up or down.
	reactionTimeout = 45 * time.Minute
	// maxUnrestrictedScaleUps is how many scale-ups for all pending pods may precede the backoff.
	maxUnrestrictedScaleUps = 3
)

// addPinnedWorkloads adds the workloads of runWithPersistentFault: "victim", which selects one group, and
// "bystander", which selects another. Each pod needs a node of its own.
func addPinnedWorkloads(t *rapid.T, config *envConfig) {
	victimIndex := rapid.IntRange(0, len(config.groups)-1).Draw(t, "faultyGroup")
	for i, name := range []string{"victim", "bystander"} {
		groupID := config.groups[(victimIndex+i)%len(config.groups)].ID
		config.workloads = append(config.workloads, &workload{name: name, milliCPU: 3000, memoryMiB: 1024, hostAntiAffinity: true, pool: groupID})
	}
	// This cooldown exceeds the backoff, so a group that keeps retrying is always in it.
	config.planner.ScaleDown.AfterGrowth = new(10 * time.Minute)
}

// runWithPersistentFault gives the victim's group a fault for eight hours. It checks that the launches in
// that group are bounded, and that the bystander's group scales up and down meanwhile.
func (e *testEnv) runWithPersistentFault(t *rapid.T) {
	victim, bystander := e.getWorkloadByName("victim"), e.getWorkloadByName("bystander")
	for _, w := range e.workloads {
		e.scaleWorkload(w, 0)
	}
	if rapid.IntRange(0, 6).Draw(t, "isStockOut") == 6 {
		e.logf("group %s is out of stock", victim.pool)
		require.NoError(t, e.cloud.SetStock(victim.pool, 0))
	} else {
		e.nodeDefects[victim.pool] = drawNodeDefect(t)
		e.logf("new nodes of %s are %s", victim.pool, e.nodeDefects[victim.pool])
	}
	if rapid.Bool().Draw(t, "hasStaleNodeObjects") {
		e.setNodeRemovalDelay(24 * time.Hour)
	}
	e.scaleWorkload(victim, rapid.IntRange(1, 7).Draw(t, "victimReplicas"))
	start, initialBootCount := e.now(), e.checker.bootCounts[victim.pool]

	// This outlasts the backoffs that earlier faults have left in the bystander's group.
	e.runFor(2*time.Hour, persistentFaultInterval)
	for _, replicas := range []int{3, 0} {
		e.scaleWorkload(bystander, replicas)
		e.runFor(reactionTimeout, persistentFaultInterval)
		e.checker.checkBystander(bystander)
	}
	e.runFor(8*time.Hour-e.now().Sub(start), persistentFaultInterval)
	e.checker.checkLaunchCount(victim, e.checker.bootCounts[victim.pool]-initialBootCount, e.now().Sub(start))
}

// checkBystander checks that the group of bystander has no scale-up or scale-down due.
func (c *invariantChecker) checkBystander(bystander *workload) {
	pendingPods := sliceutil.Filter(c.env.cluster.PendingPods(), func(pod *corev1.Pod) bool { return c.env.getWorkload(pod) == bystander })
	index := slices.IndexFunc(c.groups, func(group cloud.Group) bool { return group.ID == bystander.pool })
	c.checkConvergedGroup(c.groups[index], pendingPods, faultsStayLocal)
}

// checkLaunchCount checks launchCount, the number of instances that the group of victim has booted in
// elapsed. After the first scale-ups, one probe may follow each doubling of the backoff, and then one
// each BackoffReset.
func (c *invariantChecker) checkLaunchCount(victim *workload, launchCount int, elapsed time.Duration) {
	settings := c.env.planner.ScaleUp
	doublingCount := int(math.Ceil(math.Log2(float64(settings.BackoffReset / settings.Backoff))))
	limit := maxUnrestrictedScaleUps*victim.replicas + doublingCount + int(elapsed/settings.BackoffReset)
	if c.env.planner.Groups[victim.pool].ZeroOrMaxNodeScaling {
		limit *= zeroOrMaxGroupSize
	}
	if launchCount > limit {
		c.recordViolation(launchesBounded, "group %s booted %d instances in %v, and the limit is %d", victim.pool, launchCount, elapsed, limit)
	}
}

func TestPersistentFault_StaleNodeObjectsDoNotCountTowardMaxNodes(t *testing.T) {
	w := newLargeWorkload(0)
	config := newPoolConfig(2, w)
	config.planner.Limits.MaxNodes = new(2)
	s := newScenario(t, config)
	s.setNodeRemovalDelay(24 * time.Hour)
	s.runFor(time.Hour, time.Minute)
	require.Zero(t, s.countInstances())
	s.scaleWorkload(w, 2)
	s.runFor(5*time.Minute, time.Minute)
	assert.Empty(t, s.cluster.PendingPods())
}

func TestPersistentFault_OverlappingScaleUpsAreBackedOff(t *testing.T) {
	w := newLargeWorkload(2)
	s := newScenario(t, newPoolConfig(0, w))
	s.nodeDefects["pool"] = neverRegisters
	s.runFor(6*time.Minute, persistentFaultInterval)
	s.scaleWorkload(w, 3)
	s.runFor(8*time.Hour, persistentFaultInterval)
	assert.LessOrEqual(t, s.checker.bootCounts["pool"], 20)
}

func TestPersistentFault_RepairDoesNotRepeatFailedStartup(t *testing.T) {
	w := newLargeWorkload(1)
	config := newPoolConfig(0, w)
	config.planner.Disruption.RepairAfter = 3 * time.Minute
	s := newScenario(t, config)
	s.nodeDefects["pool"] = neverReady
	s.runFor(5*time.Minute, time.Minute)
	s.scaleWorkload(w, 0)
	s.runFor(4*time.Hour, time.Minute)
	assert.Equal(t, 1, s.checker.bootCounts["pool"])
	assert.Zero(t, s.countInstances())
}
