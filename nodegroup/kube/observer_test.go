package kube_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes/fake"
	"k8s.io/client-go/tools/cache"
	"pgregory.net/rapid"

	"github.com/autoscale/autoscale/binpack"
	"github.com/autoscale/autoscale/nodegroup"
	"github.com/autoscale/autoscale/nodegroup/kube"
)

// observerFixture is an Observer whose informer events the test sends directly.
type observerFixture struct {
	*kube.Observer
	t        require.TestingT
	handlers map[reflect.Type]cache.ResourceEventHandler
}

type informerFunc func(cache.ResourceEventHandler)

type syncedRegistration struct {
	cache.ResourceEventHandlerRegistration
}

func (syncedRegistration) HasSynced() bool { return true }

func (f informerFunc) AddEventHandler(handler cache.ResourceEventHandler) (cache.ResourceEventHandlerRegistration, error) {
	f(handler)
	return syncedRegistration{}, nil
}

func newObserverFixture(t require.TestingT) *observerFixture {
	return newObserverFixtureWithConfig(t, binpack.ClusterConfig{})
}

func allocateNoDevices(binpack.AllocationRequest) ([]resourcev1.AllocationResult, error) {
	return nil, nil
}

func newObserverFixtureWithConfig(t require.TestingT, config binpack.ClusterConfig) *observerFixture {
	f := &observerFixture{t: t, handlers: map[reflect.Type]cache.ResourceEventHandler{}}
	var err error
	f.Observer, err = kube.NewObserver(func(kind kube.Object) (kube.Informer, error) {
		return informerFunc(func(handler cache.ResourceEventHandler) { f.handlers[reflect.TypeOf(kind)] = handler }), nil
	}, config)
	require.NoError(t, err)
	return f
}

func (f *observerFixture) sendUpdate(object kube.Object) {
	f.handlers[reflect.TypeOf(object)].OnUpdate(nil, object)
}

func (f *observerFixture) sendDelete(object kube.Object, asTombstone bool) {
	var event any = object
	if asTombstone {
		event = cache.DeletedFinalStateUnknown{Obj: object}
	}
	f.handlers[reflect.TypeOf(object)].OnDelete(event)
}

func (f *observerFixture) mustObserve() nodegroup.Observation {
	observation, err := f.Observe(context.Background())
	require.NoError(f.t, err)
	return observation
}

func podsByNode(cluster *binpack.Cluster) map[*corev1.Node]map[*corev1.Pod]bool {
	all := map[*corev1.Node]map[*corev1.Pod]bool{}
	for view := range cluster.Nodes() {
		all[view.Node()] = map[*corev1.Pod]bool{}
		for pod := range view.Pods() {
			all[view.Node()][pod] = true
		}
	}
	return all
}

func TestObserve_IncrementalClusterEqualsRebuiltCluster(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		f, nodes, pods := newObserverFixture(t), map[string]*corev1.Node{}, map[string]*corev1.Pod{}
		nodeName, podName := rapid.SampledFrom([]string{"a", "b", "c"}), rapid.StringMatching("p[0-5]")
		t.Repeat(map[string]func(*rapid.T){
			"node": func(t *rapid.T) {
				node := newNode(nodeName.Draw(t, "name"))
				nodes[node.Name] = node
				f.sendUpdate(node)
				if rapid.Bool().Draw(t, "deleted") {
					f.sendDelete(node, rapid.Bool().Draw(t, "asTombstone"))
					delete(nodes, node.Name)
				}
			},
			"pod": func(t *rapid.T) {
				pod := newPod(podName.Draw(t, "name"), rapid.OneOf(nodeName, rapid.Just("")).Draw(t, "node"), 1500)
				if pod.Spec.NodeName != "" && rapid.Bool().Draw(t, "finished") {
					pod.Status.Phase = corev1.PodSucceeded
				}
				pods[pod.Name] = pod
				f.sendUpdate(pod)
			},
			"delete pod": func(t *rapid.T) {
				if pod := pods[podName.Draw(t, "name")]; pod != nil {
					f.sendDelete(pod, rapid.Bool().Draw(t, "asTombstone"))
					delete(pods, pod.Name)
				}
			},
			"namespace": func(t *rapid.T) {
				f.sendUpdate(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: podName.Draw(t, "name")}})
			},
			"observe": func(t *rapid.T) {
				all := slices.Collect(maps.Values(pods))
				expected, err := binpack.NewCluster(binpack.Objects{Nodes: slices.Collect(maps.Values(nodes)), Pods: all}, binpack.ClusterConfig{})
				require.NoError(t, err)
				actual := f.mustObserve()
				require.True(t, reflect.DeepEqual(podsByNode(expected), podsByNode(actual.Cluster)))
				require.ElementsMatch(t, slices.DeleteFunc(all, func(pod *corev1.Pod) bool { return pod.Spec.NodeName != "" }), actual.Objects.Pods)
			},
		})
	})
}

func TestObserve_SuppliesAndUpdatesEveryKind(t *testing.T) {
	f := newObserverFixtureWithConfig(t, binpack.ClusterConfig{Devices: allocateNoDevices})
	for i := range reflect.TypeFor[binpack.Objects]().NumField() {
		field := reflect.TypeFor[binpack.Objects]().Field(i)
		if field.Name == "Nodes" {
			continue // nodes are in Observation.Cluster
		}
		list := func() reflect.Value { return reflect.ValueOf(f.mustObserve().Objects).Field(i) }
		require.False(t, list().IsNil(), field.Name)
		object := reflect.New(field.Type.Elem().Elem()).Interface().(kube.Object)
		object.SetName("one")
		f.sendUpdate(object)
		assert.Equal(t, 1, list().Len(), field.Name)
		f.sendDelete(object, true)
		assert.Zero(t, list().Len(), field.Name)
	}
	assert.NotNil(t, f.mustObserve().Budgets)
	f.sendUpdate(&policyv1.PodDisruptionBudget{})
	assert.Len(t, f.mustObserve().Budgets, 1)
}

func TestNewObserver_WatchesOnlyEnabledAndServedDeviceKinds(t *testing.T) {
	assert.NotContains(t, newObserverFixture(t).handlers, reflect.TypeFor[*resourcev1.ResourceClaim]())
	older := newObserverFixtureWithConfig(t, binpack.ClusterConfig{Devices: allocateNoDevices, Version: "v1.36.2"})
	assert.NotContains(t, older.handlers, reflect.TypeFor[*resourcev1.DeviceTaintRule]())
	assert.NotNil(t, older.mustObserve().Objects.DeviceTaintRules)

	factory := informers.NewSharedInformerFactory(fake.NewSimpleClientset(), 0)
	_, err := kube.NewObserver(kube.FromFactory(factory), binpack.ClusterConfig{Devices: allocateNoDevices})
	assert.NoError(t, err)
}

func TestObserve_DefersUpdatesAndIgnoresNamespaceAnnotations(t *testing.T) {
	f := newObserverFixture(t)
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: "shop"}}
	f.sendUpdate(namespace)
	cluster := f.mustObserve().Cluster
	revision := cluster.Revision()

	namespace = namespace.DeepCopy()
	namespace.Annotations = map[string]string{"note": "no label"}
	f.sendUpdate(namespace)
	assert.Equal(t, revision, f.mustObserve().Cluster.Revision())

	namespace = namespace.DeepCopy()
	namespace.Labels = map[string]string{"team": "a"}
	f.sendUpdate(namespace)
	assert.Equal(t, revision, cluster.Revision())
	assert.NotEqual(t, revision, f.mustObserve().Cluster.Revision())
}

func TestObserve_FailsUntilInvalidPodIsCorrected(t *testing.T) {
	f := newObserverFixture(t)
	f.sendUpdate(newNode("a"))
	f.sendUpdate(newPod("invalid", "a", -1))
	f.sendUpdate(newPod("valid", "a", 1))
	for range 2 {
		_, err := f.Observe(t.Context())
		assert.ErrorContains(t, err, "invalid")
	}
	f.sendUpdate(newPod("invalid", "a", 1))
	for _, pods := range podsByNode(f.mustObserve().Cluster) {
		assert.Len(t, pods, 2)
	}
}

func TestObserve_FailsWithoutSyncedInformers(t *testing.T) {
	observer, err := kube.NewObserver(kube.FromFactory(informers.NewSharedInformerFactory(fake.NewSimpleClientset(), 0)), binpack.ClusterConfig{})
	require.NoError(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), time.Millisecond)
	defer cancel()
	_, err = observer.Observe(ctx)
	assert.ErrorContains(t, err, "Pod, PodDisruptionBudget")

	_, err = kube.NewObserver(func(kube.Object) (kube.Informer, error) { return nil, errors.New("no such kind") }, binpack.ClusterConfig{})
	assert.ErrorContains(t, err, "informer for CSINode: no such kind")
	_, err = kube.NewObserver(kube.FromFactory(nil), binpack.ClusterConfig{})
	assert.ErrorContains(t, err, "informers")
}

// BenchmarkObserve uses 30 pods on each node. It compares building the cluster from lists with
// an observation after 1% of the pods have changed.
func BenchmarkObserve(b *testing.B) {
	for _, size := range []int{500, 5000} {
		f := newObserverFixture(b)
		var objects binpack.Objects
		for i := range size * 30 {
			if i < size {
				objects.Nodes = append(objects.Nodes, newNode(fmt.Sprint("node", i)))
				f.sendUpdate(objects.Nodes[i])
			}
			objects.Pods = append(objects.Pods, newPod(fmt.Sprint("pod", i), fmt.Sprint("node", i%size), int64(50+i%50)))
			f.sendUpdate(objects.Pods[i])
		}
		f.mustObserve()
		b.Run(fmt.Sprintf("nodes=%d/lists", size), func(b *testing.B) {
			for b.Loop() {
				_, err := binpack.NewCluster(objects, binpack.ClusterConfig{})
				require.NoError(b, err)
			}
		})
		b.Run(fmt.Sprintf("nodes=%d/events", size), func(b *testing.B) {
			for next := 0; b.Loop(); {
				for range len(objects.Pods) / 100 {
					next = (next + 7919) % len(objects.Pods)
					f.sendUpdate(objects.Pods[next])
				}
				f.mustObserve()
			}
		})
	}
}
