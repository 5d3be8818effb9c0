package simulator

import (
	"cmp"
	"math/bits"
	"slices"
	"strconv"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"github.com/autoscale/autoscale/internal/kubeobj"
)

// reconcileDeployment takes a rolling update as far as maxSurge and maxUnavailable allow.
func (c *Cluster) reconcileDeployment(w *workload) {
	desiredCount, current := w.spec.Replicas, w.currentRevision()
	maxSurge, maxUnavailable := w.resolveUpdateBounds()
	healthyCounts := map[*revision]int{}
	for _, p := range w.pods {
		if p.isHealthy() {
			healthyCounts[p.revision]++
		}
	}
	oldRevisions, oldCount := w.revisions[:len(w.revisions)-1], 0
	for _, r := range oldRevisions {
		oldCount += r.replicas
	}
	current.replicas = min(desiredCount, max(current.replicas, desiredCount+maxSurge-oldCount))

	// Old replicas may go while they and the healthy new ones exceed the minimum. Unhealthy ones go first.
	removableCount := max(0, oldCount+healthyCounts[current]-(desiredCount-maxUnavailable))
	for _, r := range oldRevisions {
		removedCount := min(removableCount, max(0, r.replicas-healthyCounts[r]))
		r.replicas, removableCount = r.replicas-removedCount, removableCount-removedCount
	}
	for _, r := range oldRevisions {
		removedCount := min(removableCount, r.replicas)
		r.replicas, removableCount = r.replicas-removedCount, removableCount-removedCount
	}
	for _, r := range w.revisions {
		c.publishReplicaSet(r)
		c.reconcileReplicaCount(r, r.replicas)
	}
}

// resolveUpdateBounds returns the bounds in pods. They are never both zero, so that an update can progress.
func (w *workload) resolveUpdateBounds() (maxSurge, maxUnavailable int) {
	defaultBound := intstr.FromString("25%")
	maxSurge = scaleIntOrPercent(ptr.Deref(w.spec.MaxSurge, defaultBound), w.spec.Replicas, true)
	maxUnavailable = scaleIntOrPercent(ptr.Deref(w.spec.MaxUnavailable, defaultBound), w.spec.Replicas, false)
	if maxSurge == 0 {
		maxUnavailable = max(1, maxUnavailable)
	}
	return maxSurge, maxUnavailable
}

// publishReplicaSet stores the revision's ReplicaSet if it is new or its replicas have changed.
func (c *Cluster) publishReplicaSet(r *revision) {
	if r.replicaSet != nil && int(*r.replicaSet.Spec.Replicas) == r.replicas {
		return
	}
	owner := r.template.OwnerReferences[0]
	object := &appsv1.ReplicaSet{Spec: appsv1.ReplicaSetSpec{
		Replicas: new(int32(r.replicas)),
		Selector: &metav1.LabelSelector{MatchLabels: r.template.Labels},
		Template: corev1.PodTemplateSpec{Spec: r.template.Spec},
	}}
	object.Spec.Template.Labels, object.Spec.Template.Annotations = r.template.Labels, r.template.Annotations
	object.Namespace, object.Name, object.UID, object.CreationTimestamp = r.template.Namespace, owner.Name, owner.UID, metav1.NewTime(c.now)
	event := Event{New: object}
	if r.replicaSet != nil {
		object.CreationTimestamp, event.Old = r.replicaSet.CreationTimestamp, r.replicaSet
	}
	r.replicaSet = object
	c.publish(event)
}

func (c *Cluster) deleteReplicaSet(r *revision) {
	if r.replicaSet != nil {
		c.publish(Event{Old: r.replicaSet})
	}
}

// sortForScaleIn sorts candidates in the order in which the ReplicaSet controller deletes them:
// unbound, not started, unready, lower deletion cost, more of the workload's pods on the same node,
// and then newer.
func sortForScaleIn(candidates, workloadPods []*pod, now time.Time) {
	countByNode := map[string]int{}
	for _, p := range workloadPods {
		if !p.isTerminating() {
			countByNode[p.object.Spec.NodeName]++
		}
	}
	slices.SortFunc(candidates, func(a, b *pod) int {
		return cmp.Or(
			cmp.Compare(rankProgress(a), rankProgress(b)),
			cmp.Compare(parseDeletionCost(a.object), parseDeletionCost(b.object)),
			cmp.Compare(countByNode[b.object.Spec.NodeName], countByNode[a.object.Spec.NodeName]),
			compareAge(a.object, b.object, now),
			cmp.Compare(a.object.UID, b.object.UID),
		)
	})
}

// rankProgress orders pods by how far they have got towards being ready.
func rankProgress(p *pod) int {
	switch {
	case !p.isBound():
		return 0
	case p.object.Status.Phase == corev1.PodPending:
		return 1
	case !p.isReady():
		return 2
	}
	return 3
}

// parseDeletionCost returns 0 if the annotation is missing or invalid.
func parseDeletionCost(object *corev1.Pod) int64 {
	text, ok := object.Annotations[corev1.PodDeletionCost]
	if !ok {
		return 0
	}
	cost, err := strconv.ParseInt(text, 10, 32)
	if err != nil {
		return 0
	}
	return cost
}

// compareAge compares the time since the pods became ready or, if that is equal, since their creation.
// Ages in nanoseconds are equal if they are between the same two powers of 2.
func compareAge(a, b *corev1.Pod, now time.Time) int {
	sinceA, sinceB := a.CreationTimestamp, b.CreationTimestamp
	readyA, readyB := kubeobj.TrueCondition(a, corev1.PodReady), kubeobj.TrueCondition(b, corev1.PodReady)
	if readyA != nil && readyB != nil && !readyA.LastTransitionTime.Equal(&readyB.LastTransitionTime) {
		sinceA, sinceB = readyA.LastTransitionTime, readyB.LastTransitionTime
	}
	bucket := func(since metav1.Time) int { return bits.Len64(uint64(max(0, now.Sub(since.Time)))) }
	return cmp.Compare(bucket(sinceA), bucket(sinceB))
}
