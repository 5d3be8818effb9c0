package kube

import (
	"errors"
	"fmt"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/cache"
	metricsv1beta1 "k8s.io/metrics/pkg/apis/metrics/v1beta1"

	"github.com/autoscale/autoscale/internal/kubeobj"
	"github.com/autoscale/autoscale/vpa"
)

// maxQueuedOOMs bounds the queue of a replica that only serves the webhook, and so never drains it.
const maxQueuedOOMs = 10_000

// RecordUsage updates an autoscaler's history: it applies the autoscaler's settings, adds the pod
// metrics and the OOM kills that the pods' statuses show, and expires old data. Pods are identified
// by name. A time after now counts as now, and repeats are ignored. An invalid sample is an error
// that does not stop the others.
func RecordUsage(history *vpa.History, autoscaler *vpa.Autoscaler, pods []*corev1.Pod, metrics []metricsv1beta1.PodMetrics, now time.Time) error {
	if err := errors.Join(history.Configure(autoscaler), kubeobj.ValidateNoNil("pods", pods)); err != nil {
		return err
	}
	recorder := usageRecorder{history: history, autoscaler: autoscaler, now: now}
	for i := range metrics {
		recorder.addMetrics(&metrics[i])
	}
	for _, pod := range pods {
		recorder.addOOMs(pod.Name, vpa.PodOOMs(pod))
	}
	history.Expire(now)
	return errors.Join(recorder.errs...)
}

type usageRecorder struct {
	history    *vpa.History
	autoscaler *vpa.Autoscaler
	now        time.Time
	errs       []error
}

func (r *usageRecorder) addMetrics(pod *metricsv1beta1.PodMetrics) {
	at := pod.Timestamp.Time
	if at.After(r.now) {
		at = r.now
	}
	for _, container := range pod.Containers {
		id := r.newContainerID(pod.Name, container.Name)
		for _, resource := range [...]vpa.Resource{vpa.CPU, vpa.Memory} {
			if usage, found := container.Usage[resource.Name()]; found {
				r.collectError(id, r.history.AddOne(id, resource, at, kubeobj.Units(resource.Name(), usage)))
			}
		}
	}
}

// addOOMs skips an OOM until now reaches its time. Its time identifies it, so it cannot be changed.
func (r *usageRecorder) addOOMs(pod string, ooms map[string]vpa.OOM) {
	for container, oom := range ooms {
		if id := r.newContainerID(pod, container); !oom.Time.After(r.now.Add(maxClockSkew)) {
			r.collectError(id, r.history.AddOOM(id, oom))
		}
	}
}

// maxClockSkew is how far ahead of ours a kubelet's clock may be before its OOMs are delayed.
const maxClockSkew = time.Hour

func (r *usageRecorder) newContainerID(pod, container string) vpa.ContainerID {
	return vpa.ContainerID{Namespace: r.autoscaler.Namespace, Autoscaler: r.autoscaler.Name, Pod: pod, Container: container}
}

func (r *usageRecorder) collectError(id vpa.ContainerID, err error) {
	if err != nil && !errors.Is(err, vpa.ErrStale) {
		r.errs = append(r.errs, fmt.Errorf("pod %s: container %s: %w", id.Pod, id.Container, err))
	}
}

// An oomQueue holds the OOMs that watches report between two passes. A pass alone would miss those
// of a pod that was deleted or restarted again since, and evictions for memory.
type oomQueue struct {
	mutex   sync.Mutex
	entries []podOOMs
}

// podOOMs holds one pod's OOMs by container name.
type podOOMs struct {
	pod  *corev1.Pod
	ooms map[string]vpa.OOM
}

func (q *oomQueue) watch(c *caches) error {
	_, podErr := c.pods.AddEventHandler(cache.ResourceEventHandlerFuncs{UpdateFunc: func(oldObject, newObject any) {
		pod := newObject.(*corev1.Pod)
		ooms := vpa.PodOOMs(pod)
		if len(ooms) == 0 {
			return
		}
		for container, known := range vpa.PodOOMs(oldObject.(*corev1.Pod)) {
			if known.Time.Equal(ooms[container].Time) {
				delete(ooms, container)
			}
		}
		q.push(pod, ooms)
	}})
	_, eventErr := c.evictionEvents.AddEventHandler(cache.ResourceEventHandlerFuncs{AddFunc: func(object any) {
		event := object.(*corev1.Event)
		// An evicted pod stays in phase Failed, so it is normally still cached.
		pod := getCached[corev1.Pod](c.pods, event.InvolvedObject.Namespace, event.InvolvedObject.Name)
		if ooms, err := vpa.EvictionOOMs(event); err == nil && pod != nil && pod.Namespace == event.Namespace {
			q.push(pod, ooms)
		}
	}})
	return errors.Join(podErr, eventErr)
}

func (q *oomQueue) push(pod *corev1.Pod, ooms map[string]vpa.OOM) {
	if len(ooms) == 0 {
		return
	}
	q.mutex.Lock()
	defer q.mutex.Unlock()
	if len(q.entries) == maxQueuedOOMs {
		q.entries = q.entries[1:]
	}
	q.entries = append(q.entries, podOOMs{pod, ooms})
}

// drain empties the queue, and returns its entries by namespace.
func (q *oomQueue) drain() map[string][]podOOMs {
	q.mutex.Lock()
	defer q.mutex.Unlock()
	byNamespace := map[string][]podOOMs{}
	for _, entry := range q.entries {
		byNamespace[entry.pod.Namespace] = append(byNamespace[entry.pod.Namespace], entry)
	}
	q.entries = nil
	return byNamespace
}
