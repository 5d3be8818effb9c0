package actuator_test

import (
	"slices"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/autoscale/autoscale/cloud"
	"github.com/autoscale/autoscale/nodegroup"
)

const (
	// convergencePeriod is how long the autoscaler must write nothing. It exceeds the planner's longest
	// timers, the eviction backoff and BackoffReset, which are one hour.
	convergencePeriod = 75 * time.Minute
	// convergenceTimeout allows a few of those backoffs in sequence.
	convergenceTimeout = 8 * time.Hour
)

// clearFaults ends all faults, and makes every node with an instance ready. Nodes keep their other defects.
func (e *testEnv) clearFaults() {
	e.logf("faults end")
	e.faults.rates = faultRates{}
	e.setClockSkew(0)
	e.setNodeRemovalDelay(nodeRemovalDelay)
	e.deleteTerminatedNodes()
	for _, spec := range e.groups {
		e.clearGroupFaults(spec.ID)
	}
	for _, node := range e.listNodes() {
		if e.checker.isMember(node.Name) {
			require.NoError(e.t, e.cluster.SetNodeReady(node.Name, true))
		}
	}
}

// checkConvergence runs the autoscaler until it has written nothing for convergencePeriod. It checks
// the resulting cluster, and that no write follows.
func (e *testEnv) checkConvergence() {
	checker := e.checker
	isTerminating := func(pod *corev1.Pod) bool { return pod.DeletionTimestamp != nil }
	start, lastActivity := e.now(), e.now()
	for checker.violated == "" && e.now().Sub(lastActivity) < convergencePeriod {
		previousWriteCount := checker.writeCount
		// The interval grows while nothing happens, to save steps.
		_, _ = e.stepAfter(min(time.Minute+e.now().Sub(lastActivity)/4, 5*time.Minute))
		isRemoving := slices.ContainsFunc(e.getSavedState().Removals, func(removal nodegroup.Removal) bool { return removal.IsActive() })
		if checker.writeCount > previousWriteCount || isRemoving || slices.ContainsFunc(e.cluster.Objects().Pods, isTerminating) {
			lastActivity = e.now()
		}
		if lastActivity.Sub(start) > convergenceTimeout {
			checker.recordViolation(converges, "the autoscaler still writes after %v", convergenceTimeout)
		}
	}
	checker.checkConvergedCluster()

	e.logf("converged")
	previousWriteCount := checker.writeCount
	e.runFor(4*time.Hour, 15*time.Minute)
	if checker.writeCount > previousWriteCount {
		checker.recordViolation(remainsConverged, "%d writes", checker.writeCount-previousWriteCount)
	}
}

// checkConvergedCluster checks that no taint is leaked, and that no scale-up or scale-down is due.
func (c *invariantChecker) checkConvergedCluster() {
	for _, node := range c.env.listNodes() {
		hasLeakedCordon := node.Spec.Unschedulable && !c.env.adminCordons[node.Name]
		if hasTaint(node, nodegroup.LeavingTaint) || hasLeakedCordon || len(node.Annotations) > 0 {
			c.recordViolation(noLeakedTaint, "on node %s", node.Name)
		}
	}
	for _, group := range c.groups {
		c.checkConvergedGroup(group, c.env.cluster.PendingPods(), converges)
	}
}

// checkConvergedGroup records a violation of expected if group could scale up for one of pendingPods, or if
// there are none and it could remove an idle instance.
func (c *invariantChecker) checkConvergedGroup(group cloud.Group, pendingPods []*corev1.Pod, expected invariant) {
	if c.env.planner.Groups[group.ID].ZeroOrMaxNodeScaling {
		return
	}
	for _, pod := range pendingPods {
		w := c.env.getWorkload(pod)
		if c.canScaleUp(group) && c.env.fitsOnNode(w, group.Template) && c.env.satisfiesZoneSpread(w, group.Template) {
			c.recordViolation(expected, "pod %s is pending, and group %s could scale up", pod.Name, group.ID)
		}
	}
	canScaleDown := group.Can.Delete && group.TargetSize > group.MinSize && len(pendingPods) == 0
	for _, instance := range group.Members() {
		if canScaleDown && len(c.env.listWorkloadPods(instance.ID)) == 0 {
			c.recordViolation(expected, "instance %s is idle", instance.ID)
		}
	}
}

// canScaleUp reports whether the size limits allow another node in group, and all its instances have
// registered. The planner is right to avoid a group whose unregistered instances it cannot delete.
func (c *invariantChecker) canScaleUp(group cloud.Group) bool {
	maxNodes := c.env.planner.Limits.MaxNodes
	if group.TargetSize >= group.MaxSize || maxNodes != nil && c.sumTargetSizes() >= *maxNodes {
		return false
	}
	return !slices.ContainsFunc(group.Members(), func(instance cloud.Instance) bool { return c.env.getNode(instance.ID) == nil })
}
