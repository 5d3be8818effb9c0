package kubescheduler

import (
	"context"
	"errors"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	fwk "k8s.io/kube-scheduler/framework"

	"github.com/autoscale/autoscale/binpack"
)

// Adapter runs scheduler plugins as a binpack.Filter. It is not safe for concurrent use, so each
// cluster that is used concurrently needs its own.
type Adapter struct {
	name   string
	runner *runner

	// What the snapshot shows.
	cluster  *binpack.Cluster
	revision uint64
	mirrors  map[string]*mirror
	// cycle belongs to the pod that was last filtered, so PreFilter runs once for all its nodes.
	cycle *cycle
}

// mirror is the snapshot's copy of one of the cluster's nodes.
type mirror struct {
	host     *host
	node     *corev1.Node
	pods     map[*corev1.Pod]fwk.PodInfo
	revision uint64
	seenAt   uint64 // the cluster's revision
}

// NewAdapter builds the plugins. They see the nodes and pods of whichever cluster calls the filter,
// as it is at that moment, and the other kinds of objects as given here. They live until ctx ends or
// Close is called, and the filter rejects every pod afterwards.
//
// DynamicResources is skipped, since a filter cannot reserve devices. Use NewDeviceAllocator.
func NewAdapter(ctx context.Context, objects binpack.Objects, plugins ...Plugin) (*Adapter, error) {
	plugins = withoutDynamicResources(plugins)
	if len(plugins) == 0 {
		return nil, errors.New("plugins: at least one is required")
	}
	plugins, err := withFactories(plugins)
	if err != nil {
		return nil, err
	}
	snap := newSnapshot()
	if err := snap.stores.load(objects); err != nil {
		return nil, err
	}
	r, err := newRunner(ctx, plugins, snap)
	if err != nil {
		return nil, err
	}
	names := make([]string, len(plugins))
	for i, plugin := range plugins {
		names[i] = plugin.Name
	}
	return &Adapter{name: strings.Join(names, ","), runner: r, mirrors: map[string]*mirror{}}, nil
}

// Filter returns the filter for binpack.ClusterConfig. Its error is a *Refusal when a plugin
// rejects the pod. It has no Key, since a plugin may read anything; set one if the plugins meet its conditions.
func (a *Adapter) Filter() binpack.Filter {
	return binpack.Filter{Name: a.name, Check: a.check}
}

// Refresh replaces the kinds of objects that are not nil, nodes and pods aside.
func (a *Adapter) Refresh(objects binpack.Objects) error {
	a.cycle = nil
	return a.runner.snapshot.stores.load(objects)
}

// Close ends the plugins' context, and closes those that are an io.Closer.
func (a *Adapter) Close() error { return a.runner.close() }

func (a *Adapter) check(pod *corev1.Pod, node binpack.NodeView) error {
	if err := a.syncSnapshot(node.Cluster()); err != nil {
		a.cluster = nil // the snapshot is half changed, so the next call starts again
		return err
	}
	if a.cycle == nil || a.cycle.original != pod {
		info, err := admitPod(pod)
		if err != nil {
			return err
		}
		// Binpack checks spec.nodeName itself, and knows when a bound pod represents its replacement.
		info.Pod.Spec.NodeName = ""
		a.cycle = a.runner.begin(a.runner.ctx, pod, info.Pod)
	}
	m := a.mirrors[node.Name()]
	if m == nil {
		return fmt.Errorf("node %s is not in its cluster", node.Name())
	}
	return a.cycle.filter(a.runner.ctx, m.host)
}

// syncSnapshot updates the snapshot from cluster, copying only the nodes that have changed.
func (a *Adapter) syncSnapshot(cluster *binpack.Cluster) error {
	same := cluster == a.cluster
	if same && cluster.Revision() == a.revision {
		return nil
	}
	if !same { // revisions of different clusters cannot be compared
		if err := a.dropMirrors(func(*mirror) bool { return true }); err != nil {
			return err
		}
	}
	a.cluster, a.revision, a.cycle = cluster, cluster.Revision(), nil
	seen := 0
	for view := range cluster.Nodes() {
		if err := a.syncNode(view); err != nil {
			return err
		}
		seen++
	}
	if seen == len(a.mirrors) {
		return nil
	}
	return a.dropMirrors(func(m *mirror) bool { return m.seenAt != a.revision })
}

func (a *Adapter) dropMirrors(stale func(*mirror) bool) error {
	for name, m := range a.mirrors {
		if stale(m) {
			delete(a.mirrors, name)
			if err := a.runner.snapshot.removeNode(m.host); err != nil {
				return err
			}
		}
	}
	return nil
}

func (a *Adapter) syncNode(view binpack.NodeView) error {
	snap, m := a.runner.snapshot, a.mirrors[view.Name()]
	switch {
	case m == nil:
		h, err := snap.addNode(view.Node())
		if err != nil {
			return err
		}
		m = &mirror{host: h}
		a.mirrors[view.Name()] = m
	case m.revision == view.Revision():
		m.seenAt = a.revision
		return nil
	case m.node != view.Node():
		if err := snap.setNode(m.host, view.Node()); err != nil {
			return err
		}
	}
	m.node, m.revision, m.seenAt = view.Node(), view.Revision(), a.revision

	if err := snap.removePods(m.host, func(fwk.PodInfo) bool { return true }); err != nil {
		return err
	}
	admitted := make(map[*corev1.Pod]fwk.PodInfo, len(m.pods)+1)
	for pod := range view.Pods() {
		info, ok := m.pods[pod]
		if !ok {
			var err error
			info, err = admitPod(pod)
			if err != nil {
				return err
			}
		}
		admitted[pod] = info
		if err := snap.addPod(m.host, info); err != nil {
			return err
		}
	}
	m.pods = admitted
	return nil
}
