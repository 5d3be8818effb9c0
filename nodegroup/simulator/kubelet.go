package simulator

import (
	"math"
	"slices"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
)

const (
	// defaultToleration is how long the API server lets a pod tolerate a node that is not Ready.
	defaultToleration = 5 * time.Minute
	// forever is the duration of a toleration that does not expire.
	forever = time.Duration(math.MaxInt64)
)

// syncPodWithKubelet is called when a pod is bound or deleted, and when its node's readiness changes.
func (c *Cluster) syncPodWithKubelet(p *pod) {
	switch {
	case !p.node.isRunning():
		if p.isReady() {
			c.replacePod(p, withCondition(p.object, corev1.PodCondition{Type: corev1.PodReady, Status: corev1.ConditionFalse}, c.now))
		}
	case p.isTerminating():
		c.stopPod(p)
	case p.object.Status.Phase == corev1.PodRunning:
		c.markPodReady(p)
	default:
		c.startTimer(*c.config.PodStartup, func() { c.startPod(p) })
	}
}

func (c *Cluster) startPod(p *pod) {
	if p.removed || p.isTerminating() || !p.node.isRunning() || p.object.Status.Phase != corev1.PodPending {
		return
	}
	p.startedAt = c.now
	c.markPodReady(p)
}

func (c *Cluster) markPodReady(p *pod) {
	object := withCondition(p.object, corev1.PodCondition{Type: corev1.PodReady, Status: corev1.ConditionTrue}, c.now)
	object.Status.Phase = corev1.PodRunning
	c.replacePod(p, object)
	// The timer is started again when an unreachable node returns, since it may have fired without effect.
	if p.revision != nil && p.revision.workload.spec.Kind == Job {
		c.startTimer(p.revision.workload.spec.RunTime-c.now.Sub(p.startedAt), func() { c.completeJobPod(p) })
	}
}

// stopPod removes a terminating pod once its shutdown is over, provided that its node is running then.
func (c *Cluster) stopPod(p *pod) {
	shutdown := min(p.object.DeletionTimestamp.Sub(c.now), ptr.Deref(c.config.PodShutdown, forever))
	if shutdown <= 0 {
		c.removePod(p)
		return
	}
	c.startTimer(shutdown, func() {
		if !p.removed && p.node.isRunning() {
			c.removePod(p)
		}
	})
}

// deletePod starts a graceful deletion, or shortens the one in progress.
func (c *Cluster) deletePod(p *pod, gracePeriod time.Duration) {
	if !p.isBound() || gracePeriod <= 0 {
		c.removePod(p)
		return
	}
	deadline := c.now.Add(gracePeriod)
	if p.isTerminating() && !p.object.DeletionTimestamp.After(deadline) {
		return
	}
	c.scheduler.RemovePod(p.class, p.node.usage, p.isTerminating())
	c.scheduler.AddPod(p.class, p.node.usage, true)
	object := new(*p.object)
	object.DeletionTimestamp = new(metav1.NewTime(deadline))
	object.DeletionGracePeriodSeconds = new(int64(gracePeriod.Seconds()))
	c.replacePod(p, object)
	c.syncPodWithKubelet(p)
}

// enforceNoExecuteTaints deletes a bound pod once it no longer tolerates a NoExecute taint of its node.
func (c *Cluster) enforceNoExecuteTaints(p *pod) {
	if p.removed || p.isTerminating() {
		return
	}
	remaining := forever
	for _, taint := range p.node.object.Spec.Taints {
		if taint.Effect != corev1.TaintEffectNoExecute {
			continue
		}
		if tolerated := findTolerationDuration(p.object, taint); tolerated != forever {
			// A toleration runs from the taint or from the binding, whichever came later.
			elapsed := max(0, min(c.now.Sub(taint.TimeAdded.Time), c.now.Sub(p.boundAt)))
			remaining = min(remaining, tolerated-elapsed)
		}
	}
	switch {
	case remaining <= 0:
		c.deletePod(p, p.gracePeriod())
	case remaining != forever:
		c.startTimer(remaining, func() { c.enforceNoExecuteTaints(p) })
	}
}

// findTolerationDuration returns how long the pod may stay on a node with the NoExecute taint.
func findTolerationDuration(object *corev1.Pod, taint corev1.Taint) time.Duration {
	index := slices.IndexFunc(object.Spec.Tolerations, func(toleration corev1.Toleration) bool {
		return toleration.ToleratesTaint(logr.Discard(), &taint, true)
	})
	switch {
	case index < 0 && isReadinessTaint(taint):
		return defaultToleration
	case index < 0:
		return 0
	}
	seconds := object.Spec.Tolerations[index].TolerationSeconds
	if seconds == nil || *seconds >= int64(forever/time.Second) {
		return forever
	}
	return time.Duration(*seconds) * time.Second
}
