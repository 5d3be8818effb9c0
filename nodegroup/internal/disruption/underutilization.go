package disruption

import (
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/autoscale/autoscale/binpack"
	"github.com/autoscale/autoscale/internal/kubeobj"
	"github.com/autoscale/autoscale/nodegroup/internal/clusterstate"
	"github.com/autoscale/autoscale/nodegroup/internal/drainability"
	"github.com/autoscale/autoscale/nodegroup/internal/simulation"
	"github.com/autoscale/autoscale/nodegroup/reason"
)

// underutilization removes nodes whose pods request no more than their group's utilization threshold.
type underutilization struct {
	utilization *utilizationChecker
}

func (underutilization) Reason() reason.Code { return reason.Underused }

func (u underutilization) IsCandidate(node *clusterstate.Node) bool {
	return u.utilization.check(node).OK()
}

// A utilizationChecker compares nodes with their thresholds. That can read all of a node's pods, and several
// methods ask about one node in a row, so it caches the last result.
type utilizationChecker struct {
	sim        *simulation.Simulation
	now        time.Time
	lastNode   *clusterstate.Node
	lastResult reason.Cause
}

// check returns the resource in which node is above its threshold, if there is one.
func (u *utilizationChecker) check(node *clusterstate.Node) reason.Cause {
	if node != u.lastNode {
		requested, allocatable := u.computeUsage(node)
		u.lastNode, u.lastResult = node, checkThresholds(requested, allocatable, &node.Group.Settings.Thresholds)
	}
	return u.lastResult
}

// computeUsage excludes expendable pods and those past their grace period, and with
// IgnoreDaemons also DaemonSet and mirror pods.
func (u *utilizationChecker) computeUsage(node *clusterstate.Node) (requested, allocatable binpack.Amounts) {
	requested, allocatable = node.Requested, node.View.Allocatable()
	ignoreDaemons := node.Group.Settings.IgnoreDaemons
	if !ignoreDaemons && !u.sim.MayHaveExpendablePods() && !node.View.HasTerminatingPods() {
		return requested, allocatable
	}
	for pod, requests := range node.View.Requests() {
		switch runsOnEveryNode := kubeobj.IsDaemonPod(pod) || kubeobj.IsMirrorPod(pod); {
		case drainability.IsPastGracePeriod(pod, u.now):
			requested = requested.Sub(requests)
		case runsOnEveryNode && ignoreDaemons:
			requested, allocatable = requested.Sub(requests), allocatable.Sub(requests)
		case !runsOnEveryNode && u.sim.IsExpendable(pod):
			requested = requested.Sub(requests)
		}
	}
	return requested, allocatable
}

// checkThresholds considers only the GPUs of a node that has any, since they dominate its price.
func checkThresholds(requested, allocatable binpack.Amounts, thresholds *clusterstate.Thresholds) reason.Cause {
	switch {
	case allocatable.GPUs > 0:
		if exceedsFraction(requested.GPUs, allocatable.GPUs, thresholds.GPUUtilization) {
			return reason.Cause{Reason: reason.Utilized, Subject: "GPUs"}
		}
	case exceedsFraction(requested.MilliCPU, allocatable.MilliCPU, thresholds.Utilization):
		return reason.Cause{Reason: reason.Utilized, Subject: string(corev1.ResourceCPU)}
	case exceedsFraction(requested.Memory, allocatable.Memory, thresholds.Utilization):
		return reason.Cause{Reason: reason.Utilized, Subject: string(corev1.ResourceMemory)}
	}
	return reason.Cause{}
}

func exceedsFraction(used, total int64, fraction float64) bool {
	return used > 0 && float64(used)/float64(max(total, 1)) > fraction
}
