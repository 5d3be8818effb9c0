package simulator

import (
	"slices"
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/autoscale/autoscale/internal/sliceutil"
)

// reconcileWorkload runs the workload's controller once. Each change of a pod queues the workload again.
func (c *Cluster) reconcileWorkload(w *workload) {
	if w.deleted {
		return
	}
	switch w.spec.Kind {
	case Deployment:
		c.reconcileDeployment(w)
	case StatefulSet:
		c.reconcileStatefulSet(w)
	case DaemonSet:
		c.reconcileDaemonSet(w)
	default:
		c.reconcileReplicaCount(w.currentRevision(), w.desiredCount())
	}
	current := w.currentRevision()
	w.revisions = slices.DeleteFunc(w.revisions, func(r *revision) bool {
		unused := r != current && r.replicas == 0 && !slices.ContainsFunc(w.pods, func(p *pod) bool { return p.revision == r })
		if unused {
			c.deleteReplicaSet(r)
		}
		return unused
	})
}

// reconcileReplicaCount creates or deletes pods until the revision has desiredCount that are not terminating.
func (c *Cluster) reconcileReplicaCount(r *revision, desiredCount int) {
	active := sliceutil.Filter(r.workload.pods, func(p *pod) bool { return p.revision == r && !p.isTerminating() })
	for range desiredCount - len(active) {
		c.addPod(newReplica(r, c.generatePodName(r)))
	}
	if excessCount := len(active) - desiredCount; excessCount > 0 {
		sortForScaleIn(active, r.workload.pods, c.now)
		c.deletePods(active[:excessCount])
	}
}

func (c *Cluster) reconcileStatefulSet(w *workload) {
	current := w.currentRevision()
	desiredNames := make(map[string]bool, w.spec.Replicas)
	for ordinal := range w.spec.Replicas {
		name := w.spec.Name + "-" + strconv.Itoa(ordinal)
		desiredNames[name] = true
		if c.Pod(current.template.Namespace, name) == nil {
			c.addPod(newReplica(current, name))
		}
	}
	c.deletePods(sliceutil.Filter(w.pods, func(p *pod) bool { return !desiredNames[p.object.Name] }))
	c.replaceOutdatedPod(w)
}

// replaceOutdatedPod deletes the newest pod of an earlier revision, unless a replacement is in progress.
func (c *Cluster) replaceOutdatedPod(w *workload) {
	current := w.currentRevision()
	if len(w.revisions) == 1 || slices.ContainsFunc(w.pods, func(p *pod) bool { return p.isTerminating() || p.revision == current && !p.isReady() }) {
		return
	}
	for _, p := range slices.Backward(w.pods) {
		if p.revision != current {
			c.deletePod(p, p.gracePeriod())
			return
		}
	}
}

func (c *Cluster) completeJobPod(p *pod) {
	if p.removed || p.isTerminating() || !p.node.isRunning() {
		return
	}
	p.revision.workload.succeededCount++
	c.removePod(p)
}

func (c *Cluster) deletePods(pods []*pod) {
	for _, p := range pods {
		c.deletePod(p, p.gracePeriod())
	}
}

func newReplica(r *revision, name string) *pod {
	object := new(*r.template)
	object.Name = name
	return &pod{object: object, class: r.class, revision: r}
}

func (c *Cluster) generatePodName(r *revision) string {
	for {
		name := r.template.GenerateName + "x" + strconv.Itoa(c.nextSequence())
		if c.Pod(r.template.Namespace, name) == nil {
			return name
		}
	}
}

// publishWorkloadObject stores the StatefulSet, DaemonSet or Job for the workload's spec.
func (c *Cluster) publishWorkloadObject(w *workload) {
	meta := metav1.ObjectMeta{Namespace: w.spec.Template.Namespace, Name: w.spec.Name, UID: w.uid, CreationTimestamp: metav1.NewTime(c.now)}
	old := w.object
	if old != nil {
		meta.CreationTimestamp = old.GetCreationTimestamp()
	}
	selector := &metav1.LabelSelector{MatchLabels: w.spec.Template.Labels}
	template := w.spec.Template
	replicas := new(int32(w.spec.Replicas))
	switch w.spec.Kind {
	case StatefulSet:
		w.object = &appsv1.StatefulSet{ObjectMeta: meta, Spec: appsv1.StatefulSetSpec{Replicas: replicas, Selector: selector, Template: template}}
	case DaemonSet:
		w.object = &appsv1.DaemonSet{ObjectMeta: meta, Spec: appsv1.DaemonSetSpec{Selector: selector, Template: template}}
	case Job:
		w.object = &batchv1.Job{ObjectMeta: meta, Spec: batchv1.JobSpec{Parallelism: replicas, Completions: replicas, Selector: selector, Template: template}}
	default:
		return
	}
	c.publish(Event{Old: old, New: w.object})
}
