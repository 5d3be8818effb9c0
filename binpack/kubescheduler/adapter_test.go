package kubescheduler_test

import (
	"context"
	"slices"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	fwk "k8s.io/kube-scheduler/framework"
	"k8s.io/kubernetes/pkg/scheduler/apis/config"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"

	"github.com/autoscale/autoscale/binpack"
	"github.com/autoscale/autoscale/binpack/kubescheduler"
)

func filtered(t *testing.T, objects binpack.Objects, plugin kubescheduler.Plugin) (*binpack.Cluster, *kubescheduler.Adapter) {
	t.Helper()
	adapter, err := kubescheduler.NewAdapter(t.Context(), objects, plugin)
	require.NoError(t, err)
	objects.DaemonSets = []*appsv1.DaemonSet{}
	cluster, err := binpack.NewCluster(objects, binpack.ClusterConfig{Filters: []binpack.Filter{adapter.Filter()}})
	require.NoError(t, err)
	return cluster, adapter
}

func fits(t *testing.T, cluster *binpack.Cluster, pod *corev1.Pod, node string) bool {
	t.Helper()
	verdict, err := cluster.Fits(pod, node)
	require.NoError(t, err)
	return verdict.OK()
}

func TestPackObeysAnOutOfTreePlugin(t *testing.T) {
	plugin := kubescheduler.Plugin{Name: "OneTenant", New: newOneTenant}
	// The pods differ only in their annotation, and would all fit one node.
	pending := replicas("web", 6, "1")
	for i, pod := range pending {
		tenant([]string{"red", "blue", "green"}[i%3])(pod)
	}
	offer := binpack.Offer{Name: "large", Template: newNode("", "8")}
	config := kubescheduler.Config{Plugins: append(kubescheduler.DefaultPlugins(), plugin)}

	unaware := pack(t, binpack.Objects{}, pending, offer)
	require.ErrorContains(t, kubescheduler.Verify(t.Context(), binpack.Objects{}, unaware, config), "OneTenant refuses")

	cluster, _ := filtered(t, binpack.Objects{}, plugin)
	packing, err := binpack.Pack(t.Context(), cluster, pending, []binpack.Offer{offer}, binpack.Config{})
	require.NoError(t, err)
	require.Empty(t, packing.Unplaced)
	require.Len(t, packing.NewNodes, 3)
	require.NoError(t, kubescheduler.Verify(t.Context(), binpack.Objects{}, packing, config))
}

func TestPackObeysAnInTreePlugin(t *testing.T) {
	// A scheduler profile that keeps all of its pods on one pool.
	plugin := kubescheduler.Plugin{Name: names.NodeAffinity, Args: &config.NodeAffinityArgs{AddedAffinity: &corev1.NodeAffinity{
		RequiredDuringSchedulingIgnoredDuringExecution: &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{
			MatchExpressions: []corev1.NodeSelectorRequirement{{Key: "batch", Operator: corev1.NodeSelectorOpExists}},
		}}},
	}}}
	offers := []binpack.Offer{
		{Name: "cheap", Template: newNode("", "4"), Price: new(1.0)},
		{Name: "batch", Template: newNode("", "4"), Price: new(2.0)},
	}
	offers[1].Template.Labels["batch"] = ""
	objects := twoNodes()
	objects.DaemonSets = []*appsv1.DaemonSet{}
	adapter, err := kubescheduler.NewAdapter(t.Context(), objects, plugin)
	require.NoError(t, err)
	keyed := adapter.Filter()
	keyed.Key = func(*corev1.Pod) string { return "" }
	for _, filter := range []binpack.Filter{adapter.Filter(), keyed} {
		cluster, err := binpack.NewCluster(objects, binpack.ClusterConfig{Filters: []binpack.Filter{filter}})
		require.NoError(t, err)
		packing, err := binpack.Pack(t.Context(), cluster, replicas("job", 4, "1"), offers, binpack.Config{})
		require.NoError(t, err)
		require.Len(t, packing.NewNodes, 1)
		require.Equal(t, "batch", packing.NewNodes[0].Offer)
		require.Len(t, packing.NewNodes[0].Pods, 4)
	}
}

func TestAdapterLetsABoundPodMove(t *testing.T) {
	cluster, _ := filtered(t, twoNodes(newPod("db", "1", on("a"))), kubescheduler.Plugin{Name: names.NodeName})
	packing, err := cluster.Relocate(t.Context(), "a")
	require.NoError(t, err)
	require.Empty(t, packing.Unplaced)
}

// census records what a plugin can see at PreFilter.
type census struct {
	handle     fwk.Handle
	preFilters int
	seen       []string
	closed     bool
}

func (c *census) plugin() kubescheduler.Plugin {
	return kubescheduler.Plugin{Name: c.Name(), New: func(_ context.Context, _ runtime.Object, handle fwk.Handle) (fwk.Plugin, error) {
		c.handle = handle
		return c, nil
	}}
}

func (*census) Name() string                                 { return "Census" }
func (*census) PreFilterExtensions() fwk.PreFilterExtensions { return nil }

func (c *census) Close() error {
	c.closed = true
	return nil
}

func (c *census) PreFilter(_ context.Context, _ fwk.CycleState, _ *corev1.Pod, nodes []fwk.NodeInfo) (*fwk.PreFilterResult, *fwk.Status) {
	c.preFilters++
	c.seen = nil
	for _, node := range nodes {
		c.seen = append(c.seen, node.Node().Name)
	}
	informers := c.handle.SharedInformerFactory().Core().V1()
	pods, _ := informers.Pods().Lister().List(labels.Everything())
	for _, pod := range pods {
		c.seen = append(c.seen, pod.Spec.NodeName+"/"+pod.Name)
	}
	namespaces, _ := informers.Namespaces().Lister().List(labels.Everything())
	for _, namespace := range namespaces {
		c.seen = append(c.seen, "namespace "+namespace.Name)
	}
	slices.Sort(c.seen)
	return nil, nil
}

func TestAdapterFollowsTheCluster(t *testing.T) {
	var plugin census
	db, pod := newPod("db", "1", on("b")), newPod("web", "1")
	cluster, adapter := filtered(t, twoNodes(db), plugin.plugin())
	requireSeen := func(expected ...string) {
		t.Helper()
		require.True(t, fits(t, cluster, pod, "a"))
		require.Equal(t, expected, plugin.seen)
	}

	requireSeen("a", "b", "b/db")
	require.True(t, fits(t, cluster, pod, "b"))
	require.Equal(t, 1, plugin.preFilters, "one PreFilter serves all nodes")

	mark := cluster.Mark()
	require.NoError(t, cluster.Place(db, "a"))
	requireSeen("a", "a/db", "b")
	cluster.RemoveNode("b")
	require.NoError(t, cluster.AddNode(newNode("c", "1")))
	requireSeen("a", "a/db", "c")
	require.NoError(t, cluster.Rollback(mark))
	requireSeen("a", "b", "b/db")

	require.NoError(t, adapter.Refresh(binpack.Objects{Namespaces: []*corev1.Namespace{{ObjectMeta: metav1.ObjectMeta{Name: "blue"}}}}))
	requireSeen("a", "b", "b/db", "namespace blue")

	// Another cluster, whose revisions say nothing about the first.
	var err error
	cluster, err = binpack.NewCluster(twoNodes(newPod("cache", "1", on("b"))), binpack.ClusterConfig{Filters: []binpack.Filter{adapter.Filter()}})
	require.NoError(t, err)
	requireSeen("a", "b", "b/cache", "namespace blue")

	require.NoError(t, adapter.Close())
	require.True(t, plugin.closed)
	require.False(t, fits(t, cluster, pod, "a"))
}

func TestAdapterRunsNoGoroutines(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, err := kubescheduler.NewAdapter(context.Background(), binpack.Objects{}, kubescheduler.DefaultPlugins()...)
		require.NoError(t, err)
	})
}

func TestAdapterNeedsAPlugin(t *testing.T) {
	_, err := kubescheduler.NewAdapter(t.Context(), binpack.Objects{})
	require.EqualError(t, err, "plugins: at least one is required")
}
