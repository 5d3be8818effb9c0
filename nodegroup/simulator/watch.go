package simulator

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// Object is a pointer to a Node, Pod, PodDisruptionBudget, ReplicaSet, StatefulSet, DaemonSet or Job.
type Object interface {
	metav1.Object
	runtime.Object
}

// Event is a change of one object. Old is nil if it was added, and New is nil if it was deleted.
type Event struct{ Old, New Object }

// Watch calls handler for each existing object as if it were added, and from then on for each change
// as it happens. The pods of a node are deleted before the node. handler must not change the cluster.
func (c *Cluster) Watch(handler func(Event)) {
	c.syncBudgets()
	for _, w := range c.workloads {
		if w.object != nil {
			handler(Event{New: w.object})
		}
		for _, r := range w.revisions {
			if r.replicaSet != nil {
				handler(Event{New: r.replicaSet})
			}
		}
	}
	for _, n := range c.nodes {
		handler(Event{New: n.object})
	}
	for _, p := range c.listPods() {
		handler(Event{New: p.object})
	}
	for _, b := range c.budgets {
		handler(Event{New: b.object})
	}
	c.watchers = append(c.watchers, handler)
}

// publish gives the event's new object a resource version, and notifies the watchers.
func (c *Cluster) publish(event Event) {
	resourceVersion := c.nextResourceVersion()
	if event.New != nil {
		event.New.SetResourceVersion(resourceVersion)
	}
	for _, handler := range c.watchers {
		handler(event)
	}
}
