package kubescheduler

import (
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	fwk "k8s.io/kube-scheduler/framework"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"

	"github.com/autoscale/autoscale/binpack"
)

// Config holds the settings of a Scheduler and of Verify.
type Config struct {
	// Plugins are run in this order. Empty means DefaultPlugins.
	Plugins []Plugin
	// PodID identifies a pod, as binpack.ClusterConfig.PodID does. Nil means namespace and name.
	PodID func(*corev1.Pod) string
}

// Scheduler runs the real plugins on pods and nodes. It is not safe for concurrent use.
type Scheduler struct {
	runner   *runner
	snapshot *snapshot
	podID    func(*corev1.Pod) string
	pods     map[string]trackedPod
}

// trackedPod is a pod that is bound to a node or nominated for it.
type trackedPod struct {
	info      fwk.PodInfo
	host      *host
	nominated bool
}

// New returns a Scheduler over copies of the objects, to which it applies the API server's
// defaults. A kind that is nil has no objects. The plugins live until ctx ends or Close is called.
func New(ctx context.Context, objects binpack.Objects, config Config) (*Scheduler, error) {
	return newScheduler(ctx, objects, config, nil)
}

// newScheduler narrows what the in-tree plugins scan if it is given an index.
func newScheduler(ctx context.Context, objects binpack.Objects, config Config, index *podLabelIndex) (*Scheduler, error) {
	s := &Scheduler{snapshot: newSnapshot(), podID: config.PodID, pods: make(map[string]trackedPod, len(objects.Pods))}
	if s.podID == nil {
		s.podID = podName
	}
	if len(config.Plugins) == 0 {
		config.Plugins = DefaultPlugins()
	}
	var err error
	if objects.DeviceClasses == nil {
		config.Plugins = withoutDynamicResources(config.Plugins)
	} else if slices.ContainsFunc(config.Plugins, isDynamicResources) {
		s.snapshot.devices, err = newDevices(objects)
		if err != nil {
			return nil, err
		}
	}
	plugins, err := withFactories(config.Plugins)
	if err != nil {
		return nil, err
	}
	for i, plugin := range plugins {
		if index != nil && config.Plugins[i].New == nil {
			plugins[i].New = index.narrow(plugin)
		}
	}
	if err := s.addNodes(objects); err != nil {
		return nil, err
	}
	if err := s.snapshot.stores.load(objects); err != nil {
		return nil, err
	}
	s.runner, err = newRunner(ctx, plugins, s.snapshot)
	if err != nil {
		return nil, err
	}
	s.allocateForBound(ctx, objects.Nodes)
	return s, nil
}

// addNodes adds the nodes, and the pods that are on them or nominated for them.
func (s *Scheduler) addNodes(objects binpack.Objects) error {
	for i, node := range objects.Nodes {
		if node == nil {
			return fmt.Errorf("objects.Nodes[%d] is nil", i)
		}
		if _, err := s.snapshot.addNode(node); err != nil {
			return fmt.Errorf("objects.Nodes[%d]: %w", i, err)
		}
	}
	for i, pod := range objects.Pods {
		if err := s.addPod(pod); err != nil {
			return fmt.Errorf("objects.Pods[%d]: %w", i, err)
		}
	}
	return nil
}

// addPod skips pods that have finished or have no node, as the scheduler's cache does.
func (s *Scheduler) addPod(pod *corev1.Pod) error {
	if pod == nil {
		return errors.New("pod is nil")
	}
	entry := trackedPod{host: s.snapshot.hosts[pod.Spec.NodeName], nominated: pod.Spec.NodeName == ""}
	if entry.nominated {
		entry.host = s.snapshot.hosts[pod.Status.NominatedNodeName]
	}
	if entry.host == nil || podutil.IsPodTerminal(pod) {
		return nil
	}
	id := s.podID(pod)
	if _, taken := s.pods[id]; taken {
		return fmt.Errorf("two pods are called %q", id)
	}
	info, err := s.admit(pod)
	if err != nil {
		return err
	}
	entry.info = info
	s.pods[id] = entry
	if !entry.nominated {
		return s.snapshot.addPod(entry.host, info)
	}
	if info.Pod.UID == "" { // or the framework would take it for every other pod without one
		info.Pod.UID = types.UID(id)
	}
	entry.host.nominatedPods = append(entry.host.nominatedPods, info)
	return nil
}

func (s *Scheduler) admit(pod *corev1.Pod) (*framework.PodInfo, error) {
	info, err := admitPod(pod)
	if err == nil && len(pod.Spec.ResourceClaims) > 0 {
		s.snapshot.devices.makeClaims(info.Pod, s.podID(pod))
	}
	return info, err
}

// Remove takes a pod off its node, or withdraws its nomination. An unknown pod is ignored. Its
// devices become free only if they were allocated here.
func (s *Scheduler) Remove(pod *corev1.Pod) error {
	if pod == nil {
		return errors.New("pod is nil")
	}
	id := s.podID(pod)
	entry, ok := s.pods[id]
	if !ok {
		return nil
	}
	delete(s.pods, id)
	isRemoved := func(info fwk.PodInfo) bool { return info == entry.info }
	if entry.nominated {
		entry.host.nominatedPods = slices.DeleteFunc(entry.host.nominatedPods, isRemoved)
		return nil
	}
	s.snapshot.devices.release(entry.info.GetPod())
	return s.snapshot.removePods(entry.host, isRemoved)
}

// Fits returns nil if the plugins accept the pod on the node, and a *Refusal if one does not. Any
// other error is bad input or the context's.
func (s *Scheduler) Fits(ctx context.Context, pod *corev1.Pod, node string) error {
	_, _, err := s.runFilters(ctx, pod, node)
	return err
}

// Place is Fits, and then reserves the pod's volumes and devices and binds it to the node.
func (s *Scheduler) Place(ctx context.Context, pod *corev1.Pod, node string) error {
	_, err := s.place(ctx, pod, node)
	return err
}

func (s *Scheduler) place(ctx context.Context, pod *corev1.Pod, node string) (boundPod, error) {
	if pod != nil {
		if entry, ok := s.pods[s.podID(pod)]; ok && !entry.nominated {
			return boundPod{}, fmt.Errorf("pod %s is already on node %s", podName(pod), entry.host.name())
		}
	}
	c, info, err := s.runFilters(ctx, pod, node)
	if err != nil {
		return boundPod{}, err
	}
	return s.bind(ctx, c, info, s.snapshot.hosts[node])
}

func (s *Scheduler) bind(ctx context.Context, c *cycle, info fwk.PodInfo, h *host) (boundPod, error) {
	if err := c.reserve(ctx, h); err != nil {
		return boundPod{}, err
	}
	s.snapshot.devices.bind(c.pod)
	if err := s.Remove(c.original); err != nil { // its nomination
		return boundPod{}, err
	}
	s.pods[s.podID(c.original)] = trackedPod{info: info, host: h}
	return boundPod{info, h.info}, s.snapshot.addPod(h, info)
}

func (s *Scheduler) runFilters(ctx context.Context, pod *corev1.Pod, node string) (*cycle, fwk.PodInfo, error) {
	if pod == nil {
		return nil, nil, errors.New("pod is nil")
	}
	h := s.snapshot.hosts[node]
	if h == nil {
		return nil, nil, fmt.Errorf("pod %s: no node is named %q", podName(pod), node)
	}
	info, err := s.admit(pod)
	if err != nil {
		return nil, nil, err
	}
	c := s.begin(ctx, pod, info.Pod)
	return c, info, c.filter(ctx, h)
}

func (s *Scheduler) begin(ctx context.Context, original, admitted *corev1.Pod) *cycle {
	s.snapshot.current = s.pods[s.podID(original)].info
	c := s.runner.begin(ctx, original, admitted)
	if len(admitted.Spec.ResourceClaims) > 0 && s.snapshot.devices == nil {
		c.status = fwk.NewStatus(fwk.UnschedulableAndUnresolvable, "resource claims cannot be evaluated without this plugin and DeviceClasses").
			WithPlugin(names.DynamicResources)
	}
	return c
}

// Close ends the plugins' context, and closes those that are an io.Closer.
func (s *Scheduler) Close() error { return s.runner.close() }
