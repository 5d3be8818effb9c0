package kubescheduler

import (
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/events"
	"k8s.io/klog/v2"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/apis/config"
	"k8s.io/kubernetes/pkg/scheduler/apis/config/latest"
	"k8s.io/kubernetes/pkg/scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/nodevolumelimits"
	frameworkruntime "k8s.io/kubernetes/pkg/scheduler/framework/runtime"
	"k8s.io/kubernetes/pkg/scheduler/metrics"

	"github.com/autoscale/autoscale/internal/sliceutil"
)

// Plugin names a scheduler plugin, and says how to build it.
type Plugin struct {
	// Name is the name that the plugin gives itself.
	Name string
	// New builds an out-of-tree plugin. Nil means kube-scheduler's own plugin of that name, which
	// must be one of DefaultPlugins.
	New frameworkruntime.PluginFactory
	// Args is passed to the plugin. Nil gives an in-tree plugin its defaults.
	Args runtime.Object
}

// DefaultPlugins returns the plugins of kube-scheduler's default profile that can keep a pod off a
// node, in its order.
func DefaultPlugins() []Plugin {
	return []Plugin{
		{Name: names.SchedulingGates},
		{Name: names.NodeName},
		{Name: names.NodeUnschedulable},
		{Name: names.TaintToleration},
		{Name: names.NodeAffinity},
		{Name: names.NodePorts},
		{Name: names.NodeResourcesFit},
		{Name: names.VolumeRestrictions},
		{Name: names.NodeVolumeLimits},
		{Name: names.VolumeBinding},
		{Name: names.VolumeZone},
		{Name: names.PodTopologySpread},
		{Name: names.InterPodAffinity},
		{Name: names.DynamicResources},
		{Name: names.NodeDeclaredFeatures},
	}
}

// withFactories returns the plugins with the in-tree ones' New and Args filled in.
func withFactories(requested []Plugin) ([]Plugin, error) {
	defaults, err := latest.Default()
	if err != nil {
		return nil, fmt.Errorf("reading kube-scheduler's defaults: %w", err)
	}
	inTree, supported := plugins.NewInTreeRegistry(), DefaultPlugins()
	filled := slices.Clone(requested)
	for i := range filled {
		plugin := &filled[i]
		if plugin.New != nil {
			continue
		}
		if !slices.ContainsFunc(supported, func(p Plugin) bool { return p.Name == plugin.Name }) {
			return nil, fmt.Errorf("plugins[%d].New: required, since %q is not one of DefaultPlugins", i, plugin.Name)
		}
		plugin.New = inTree[plugin.Name]
		if plugin.Args == nil {
			plugin.Args = defaultArgs(defaults, plugin.Name)
		}
	}
	return filled, nil
}

func isDynamicResources(plugin Plugin) bool {
	return plugin.Name == names.DynamicResources && plugin.New == nil
}

func withoutDynamicResources(list []Plugin) []Plugin {
	return sliceutil.Filter(list, func(plugin Plugin) bool { return !isDynamicResources(plugin) })
}

func defaultArgs(defaults *config.KubeSchedulerConfiguration, plugin string) runtime.Object {
	for _, configured := range defaults.Profiles[0].PluginConfig {
		if configured.Name == plugin {
			return configured.Args
		}
	}
	return nil
}

// runner is a scheduler framework over a snapshot, with no API server behind it.
type runner struct {
	framework framework.Framework
	snapshot  *snapshot
	plugins   []fwk.Plugin
	// ctx is the plugins' lifetime.
	ctx  context.Context
	stop context.CancelFunc
}

// newRunner builds plugins that have been through withFactories.
func newRunner(ctx context.Context, requested []Plugin, snap *snapshot) (*runner, error) {
	ctx, stop := context.WithCancel(ctx)
	// The framework demands a queue and a binder. Neither is ever called.
	inTree := plugins.NewInTreeRegistry()
	registry := frameworkruntime.Registry{
		names.PrioritySort:  inTree[names.PrioritySort],
		names.DefaultBinder: inTree[names.DefaultBinder],
	}
	profile := &config.KubeSchedulerProfile{SchedulerName: "binpack", Plugins: &config.Plugins{
		QueueSort: config.PluginSet{Enabled: []config.Plugin{{Name: names.PrioritySort}}},
		Bind:      config.PluginSet{Enabled: []config.Plugin{{Name: names.DefaultBinder}}},
	}}
	r := &runner{snapshot: snap, plugins: make([]fwk.Plugin, len(requested)), ctx: ctx, stop: stop}
	for i, plugin := range requested {
		if err := registry.Register(plugin.Name, plugin.factory(ctx, &r.plugins[i])); err != nil {
			stop()
			return nil, fmt.Errorf("plugins[%d].Name: %w", i, err)
		}
		profile.Plugins.MultiPoint.Enabled = append(profile.Plugins.MultiPoint.Enabled, config.Plugin{Name: plugin.Name})
		profile.PluginConfig = append(profile.PluginConfig, config.PluginConfig{Name: plugin.Name, Args: plugin.Args})
	}

	metrics.Register() // the framework's metrics are nil until then
	// The framework runs a metrics recorder for as long as its context lasts. Nothing here feeds
	// it, so it gets one that has ended, and the plugins get their own.
	ended, end := context.WithCancel(ctx)
	end()
	var devices fwk.SharedDRAManager
	if snap.devices != nil {
		devices = snap.devices
	}
	built, err := frameworkruntime.NewFramework(ended, registry, profile,
		frameworkruntime.WithSharedDRAManager(devices),
		frameworkruntime.WithClientSet(snap.stores.client),
		frameworkruntime.WithInformerFactory(snap.stores.factory),
		frameworkruntime.WithSharedCSIManager(nodevolumelimits.NewCSIManager(snap.stores.factory.Storage().V1().CSINodes().Lister())),
		frameworkruntime.WithSnapshotSharedLister(snap),
		frameworkruntime.WithPodNominator(snap),
		frameworkruntime.WithEventRecorder(&events.FakeRecorder{}), // it discards them
		frameworkruntime.WithWaitingPods(frameworkruntime.NewWaitingPodsMap()),
		frameworkruntime.WithParallelism(1),
		frameworkruntime.WithLogger(klog.Logger{}),
	)
	if err != nil {
		stop()
		return nil, err
	}
	frameworkruntime.WaitForShutdown(built)
	r.framework = built
	return r, nil
}

// factory builds the plugin under ctx, and rejects one that would silently allow everything.
func (p Plugin) factory(ctx context.Context, kept *fwk.Plugin) frameworkruntime.PluginFactory {
	return func(_ context.Context, args runtime.Object, handle fwk.Handle) (fwk.Plugin, error) {
		built, err := p.New(ctx, args, handle)
		if err != nil {
			return nil, err
		}
		switch built.(type) {
		case fwk.FilterPlugin, fwk.PreFilterPlugin, fwk.PreEnqueuePlugin:
			*kept = built
			return built, nil
		default:
			return nil, errors.New("it has no Filter, PreFilter or PreEnqueue method")
		}
	}
}

func (r *runner) close() error {
	r.stop()
	return r.framework.Close()
}

// Refusal says which plugin keeps a pod off a node.
type Refusal struct {
	// Pod is the caller's object.
	Pod  *corev1.Pod
	Node string
	// Plugin holds several names, joined by commas, when only their PreFilter results together
	// leave the node out.
	Plugin string
	// Message is the plugin's own. A plugin that fails also rejects the pod, as it does in the scheduler.
	Message string
}

func (r *Refusal) Error() string {
	return fmt.Sprintf("%s refuses pod %s on node %s: %s", r.Plugin, podName(r.Pod), r.Node, r.Message)
}
