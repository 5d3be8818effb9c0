package kube_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	clienttesting "k8s.io/client-go/testing"

	"github.com/autoscale/autoscale/vpa"
	"github.com/autoscale/autoscale/vpa/kube"
	"github.com/autoscale/autoscale/vpa/vpatest"
)

const modeOff = `updatePolicy: {updateMode: "Off"}`

func TestNew_InvalidConfigNamesField(t *testing.T) {
	for expected, config := range map[string]kube.Config{
		"Config.Interval":          {Interval: -1},
		"HistoryConfig.Windows":    {History: vpa.HistoryConfig{Windows: -1}},
		"UpdateConfig.MinReplicas": {Update: vpa.UpdateConfig{MinReplicas: -1}},
	} {
		_, err := kube.New(&rest.Config{Host: "127.0.0.1:0"}, config) // New sends no request.
		assert.ErrorContains(t, err, expected)
	}
}

func TestReconcile_ErrorInOneAutoscalerAffectsNoOther(t *testing.T) {
	runInFakeCluster(t, func(t *testing.T, c *fakeCluster) {
		c.createAutoscaler("valid", modeOff)
		c.createAutoscaler("invalid", "updatePolicy: {updateMode: Sometimes}")
		c.createAutoscaler("undecodable", `resourcePolicy: {containerPolicies: [{containerName: app, minAllowed: {cpu: "1e-999999999"}}]}`)
		c.createAutoscaler("foreign", "recommenders: [{name: other}]")
		controller := c.startController(kube.Config{})
		assert.ErrorContains(t, c.reconcile(controller), "autoscaler shop/invalid")
		assert.Contains(t, c.getConditions("valid"), kube.ConditionNoPodsMatched)

		c.createPod("a")
		c.createPod("b")
		assert.ErrorContains(t, c.reconcile(controller), "autoscaler shop/undecodable")
		assert.Equal(t, map[string]string{kube.ConditionRecommendationProvided: "True: "}, c.getConditions("valid"))
		assert.Equal(t, "587m", c.getTarget("valid").Cpu().String())
		assert.Contains(t, c.getConditions("invalid")[kube.ConditionConfigUnsupported], "spec.updatePolicy.updateMode")
		assert.Contains(t, c.getConditions("undecodable")[kube.ConditionConfigUnsupported], "1e-999999999")
		assert.Zero(t, c.getStatus("foreign"))
		assert.Zero(t, c.evictions.Load())

		c.metricsErr = errors.New("metrics-server is down")
		assert.ErrorContains(t, c.reconcile(controller), "list pod metrics: metrics-server is down")
		assert.Equal(t, "587m", c.getTarget("valid").Cpu().String())
	})
}

func TestReconcile_ResourceOfHPAGetsNoTarget(t *testing.T) {
	runInFakeCluster(t, func(t *testing.T, c *fakeCluster) {
		c.createAutoscaler("web", "")
		c.createPod("a")
		c.createPod("b")
		require.NoError(t, c.typed.Tracker().Add(&autoscalingv2.HorizontalPodAutoscaler{
			ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "web"},
			Spec:       autoscalingv2.HorizontalPodAutoscalerSpec{ScaleTargetRef: autoscalingv2.CrossVersionObjectReference{Kind: "Deployment", Name: "web"}, MaxReplicas: 9},
		}))
		require.NoError(t, c.reconcile(c.startController(kube.Config{RecommendOnly: true})))
		assert.NotContains(t, *c.getTarget("web"), corev1.ResourceCPU)
		assert.Equal(t, "True: app cpu: HorizontallyScaled", c.getConditions("web")[kube.ConditionRecommendationProvided])
		assert.Zero(t, c.evictions.Load())
	})
}

func TestReconcile_OOMsBetweenPassesCount(t *testing.T) {
	runInFakeCluster(t, func(t *testing.T, c *fakeCluster) {
		c.createAutoscaler("web", modeOff)
		c.createPod("evicted")
		killed := c.createPod("killed", func(pod *corev1.Pod) { pod.Spec.Containers[0].Resources.Requests = vpatest.Resources(0, 2*gi) })
		// With this percentile, only the OOMs themselves raise the target.
		config := vpa.RecommenderConfig{Estimator: vpa.Percentile{Memory: vpa.Percentiles{Target: 0.01}}}
		controller, pods := c.startController(kube.Config{Recommender: config}), c.typed.CoreV1().Pods(namespace)
		require.NoError(t, c.reconcile(controller))

		killed.Status.ContainerStatuses = []corev1.ContainerStatus{{Name: "app", State: corev1.ContainerState{
			Terminated: &corev1.ContainerStateTerminated{Reason: "OOMKilled", FinishedAt: metav1.Now()},
		}}}
		_, err := pods.UpdateStatus(t.Context(), killed, metav1.UpdateOptions{})
		require.NoError(t, err)
		synctest.Wait()
		require.NoError(t, pods.Delete(t.Context(), "killed", metav1.DeleteOptions{}))
		require.NoError(t, c.reconcile(controller))
		assert.EqualValues(t, 2*gi*12/10, c.getTarget("web").Memory().Value())

		require.NoError(t, c.typed.Tracker().Add(&corev1.Event{
			ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "eviction", CreationTimestamp: metav1.Now(), Annotations: map[string]string{
				"offending_containers": "app", "offending_containers_usage": "2304Mi", "starved_resource": "memory",
			}},
			Reason: "Evicted", InvolvedObject: corev1.ObjectReference{Kind: "Pod", Namespace: namespace, Name: "evicted"},
		}))
		require.NoError(t, c.reconcile(controller))
		assert.GreaterOrEqual(t, c.getTarget("web").Memory().Value(), int64(2304<<20*12/10))
	})
}

func TestReconcile_EvictionsBackOffWhileWebhookIsDown(t *testing.T) {
	runInFakeCluster(t, func(t *testing.T, c *fakeCluster) {
		c.createAutoscaler("web", "")
		c.createPod("a")
		c.createPod("b")
		controller := c.startController(kube.Config{})
		var evictionMinutes []int
		for minute := range 100 {
			if minute == 20 {
				controller = c.startController(kube.Config{}) // A restart keeps the backoff.
			}
			before := c.evictions.Load()
			if err := c.reconcile(controller); err != nil {
				assert.ErrorContains(t, err, "the admission webhook did not size a replacement pod")
			}
			if c.evictions.Load() > before {
				evictionMinutes = append(evictionMinutes, minute)
				c.createPod(fmt.Sprint("unsized-", minute))
			}
		}
		assert.Equal(t, []int{0, 10, 30, 70}, evictionMinutes)

		require.NoError(t, c.typed.CoreV1().Pods(namespace).Delete(t.Context(), "unsized-70", metav1.DeleteOptions{}))
		c.createPod("sized", func(pod *corev1.Pod) { pod.Annotations = map[string]string{vpa.ObservedAnnotation: "app"} })
		require.NoError(t, c.reconcile(controller))
		assert.EqualValues(t, 5, c.evictions.Load(), "a sized pod ends the backoff")
	})
}

func TestReconcile_StaleCacheDelaysEvictions(t *testing.T) {
	runInFakeCluster(t, func(t *testing.T, c *fakeCluster) {
		c.createAutoscaler("web", "")
		c.createPod("a")
		c.createPod("b")
		c.typed.PrependReactor("create", "pods", func(clienttesting.Action) (bool, runtime.Object, error) {
			c.evictions.Add(1)
			return true, nil, nil
		})
		controller := c.startController(kube.Config{})
		for _, expected := range []int32{1, 1, 2} {
			require.NoError(t, c.reconcile(controller))
			assert.Equal(t, expected, c.evictions.Load())
		}
	})
}

func TestReconcile_RejectedResizeFallsBackToEviction(t *testing.T) {
	runInFakeCluster(t, func(t *testing.T, c *fakeCluster) {
		c.createAutoscaler("web", "updatePolicy: {updateMode: InPlaceOrRecreate}")
		c.createPod("a", withTinyRequests)
		c.createPod("b", withTinyRequests)
		c.typed.PrependReactor("patch", "pods", func(action clienttesting.Action) (bool, runtime.Object, error) {
			return true, nil, apierrors.NewForbidden(action.GetResource().GroupResource(), "a", errors.New("exceeded quota"))
		})
		assert.ErrorContains(t, c.reconcile(c.startController(kube.Config{})), "ResizeInPlace pod a")
		assert.Zero(t, c.evictions.Load())
		require.NoError(t, c.reconcile(c.startController(kube.Config{})), "a restart keeps the rejection")
		assert.EqualValues(t, 1, c.evictions.Load())
	})
}

// fakeSource has a day at 2 cores for the pod "a".
type fakeSource struct {
	err       error
	callCount int
}

func (s *fakeSource) LoadHistory(_ context.Context, history *vpa.History, a *vpa.Autoscaler, now time.Time) error {
	s.callCount++
	if s.err != nil {
		return s.err
	}
	id := vpa.ContainerID{Namespace: a.Namespace, Autoscaler: a.Name, Pod: "a", Container: "app"}
	return vpatest.AddSamples(history, id, vpa.Sample{Time: now.Add(-24 * time.Hour), CPUMillicores: 2000}, 23*time.Hour)
}

func TestReconcile_HistorySourceIsRetriedUntilItSucceedsOnce(t *testing.T) {
	runInFakeCluster(t, func(t *testing.T, c *fakeCluster) {
		c.createAutoscaler("web", modeOff)
		c.createPod("a")
		source := &fakeSource{err: errors.New("connection refused")}
		controller := c.startController(kube.Config{HistorySource: source})
		assert.ErrorContains(t, c.reconcile(controller), "load initial history: connection refused")
		assert.Contains(t, c.getConditions("web"), kube.ConditionFetchingHistory)
		assert.Equal(t, "587m", c.getTarget("web").Cpu().String())

		source.err = nil
		for range 10 {
			require.NoError(t, c.reconcile(controller))
		}
		require.NoError(t, c.reconcile(c.startController(kube.Config{HistorySource: source})))
		assert.NotContains(t, c.getConditions("web"), kube.ConditionFetchingHistory)
		assert.InEpsilon(t, 2000*1.15, c.getTarget("web").Cpu().MilliValue(), 0.05)
		assert.Equal(t, 2, source.callCount)
	})
}

func TestReconcile_PodWithinBoundsIsKeptUntilHistoryIsLoaded(t *testing.T) {
	runInFakeCluster(t, func(t *testing.T, c *fakeCluster) {
		c.createAutoscaler("web", "")
		for _, name := range []string{"a", "b"} {
			c.createPod(name, func(pod *corev1.Pod) {
				pod.Spec.Containers[0].Resources.Requests = vpatest.Resources(2300, 2*gi)
				pod.Status = vpatest.RunningSince(time.Now().Add(-48 * time.Hour))
			})
		}
		source := &fakeSource{err: errors.New("connection refused")}
		controller := c.startController(kube.Config{HistorySource: source})
		assert.ErrorContains(t, c.reconcile(controller), "connection refused")
		for range 4 {
			require.NoError(t, c.reconcile(controller))
		}
		assert.Zero(t, c.evictions.Load())

		source.err = nil
		require.NoError(t, c.reconcile(controller))
		assert.EqualValues(t, 1, c.evictions.Load())
	})
}

func TestReconcile_EvictionWaitsUntilReplacementIsReady(t *testing.T) {
	runInFakeCluster(t, func(t *testing.T, c *fakeCluster) {
		c.createAutoscaler("web", "")
		c.createPod("a")
		c.createPod("b")
		controller := c.startController(kube.Config{})
		require.NoError(t, c.reconcile(controller))
		replacement := c.createPod("replacement", func(pod *corev1.Pod) {
			pod.Annotations = map[string]string{vpa.ObservedAnnotation: "app"}
			pod.Spec.Containers[0].Resources.Requests = *c.getTarget("web")
			pod.Status.Conditions[0].Status = corev1.ConditionFalse
		})
		require.NoError(t, c.reconcile(controller))
		assert.EqualValues(t, 1, c.evictions.Load())

		replacement.Status.Conditions[0].Status = corev1.ConditionTrue
		_, err := c.typed.CoreV1().Pods(namespace).UpdateStatus(t.Context(), replacement, metav1.UpdateOptions{})
		require.NoError(t, err)
		require.NoError(t, c.reconcile(controller))
		assert.EqualValues(t, 2, c.evictions.Load())
	})
}
