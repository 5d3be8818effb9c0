package kube_test

import (
	"context"
	"errors"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	clienttesting "k8s.io/client-go/testing"

	"github.com/autoscale/autoscale/vpa/kube"
	"github.com/autoscale/autoscale/vpa/vpatest"
)

func TestRun_SavesHistoryOnShutdown(t *testing.T) {
	for name, c := range map[string]struct{ patch, expectedCPU, expectedErr string }{
		// Upstream's format has one bucket below 10m, so only the annotation gives 3m.
		"whole state":         {patch: `{}`, expectedCPU: "3m"},
		"written by upstream": {patch: `{"status": {"lastUpdateTime": "2000-01-01T00:06:00Z"}}`, expectedCPU: "11m"},
		"corrupt annotation": {
			patch: `{"metadata": {"annotations": {"autoscale.autoscale.github.io/vpa-state": "?"}}}`, expectedCPU: "11m", expectedErr: "checkpoint web-app: annotations",
		},
	} {
		runInFakeCluster(t, func(t *testing.T, cluster *fakeCluster) {
			cluster.createAutoscaler("web", modeOff)
			cluster.createPod("a")
			var config kube.Config
			config.Recommender.PodMinimum = vpatest.Resources(1, 0)
			cluster.usage = vpatest.Resources(2, gi)
			ctx, cancel := context.WithTimeout(t.Context(), 330*time.Second)
			defer cancel()
			require.NoError(t, cluster.newController(config).Run(ctx))

			saved, err := cluster.dynamic.Resource(checkpoints).Namespace(namespace).Patch(t.Context(), "web-app", types.MergePatchType, []byte(c.patch), metav1.PatchOptions{})
			require.NoError(t, err)
			assert.EqualValues(t, 6, saved.Object["status"].(map[string]any)["totalSamplesCount"])
			assert.Equal(t, types.UID("web"), saved.GetOwnerReferences()[0].UID)

			cluster.usage = nil
			err = cluster.reconcile(cluster.startController(config))
			if c.expectedErr == "" {
				assert.NoError(t, err, name)
			} else {
				assert.ErrorContains(t, err, c.expectedErr)
			}
			assert.Equal(t, c.expectedCPU, cluster.getTarget("web").Cpu().String(), name)
		})
	}
}

// The fixture's annotation has every key of version 1 of the saved state.
func TestReconcile_RestoresStateVersion1(t *testing.T) {
	fixture, err := os.ReadFile("testdata/checkpoint-v1.json")
	require.NoError(t, err)
	runInFakeCluster(t, func(t *testing.T, c *fakeCluster) {
		c.create(checkpoints, string(fixture))
		c.createAutoscaler("web", "updatePolicy: {updateMode: InPlaceOrRecreate}")
		time.Sleep(5 * time.Minute)
		c.createPod("a", withTinyRequests)
		c.createPod("b", withTinyRequests)
		c.usage = nil
		source := &fakeSource{}
		// Pod a's resize was rejected, and evictions have failed twice.
		assert.ErrorContains(t, c.reconcile(c.startController(kube.Config{HistorySource: source})), "evictions are paused for 40m")
		assert.Equal(t, "587m", c.getTarget("web").Cpu().String())
		assert.Zero(t, source.callCount)
	})
}

func TestReconcile_UnreadableCheckpointsAreNotOverwritten(t *testing.T) {
	runInFakeCluster(t, func(t *testing.T, c *fakeCluster) {
		c.createAutoscaler("web", modeOff)
		c.createPod("a")
		c.dynamic.PrependReactor("list", checkpoints.Resource, func(clienttesting.Action) (bool, runtime.Object, error) {
			return true, nil, errors.New("timeout")
		})
		controller := c.startController(kube.Config{})
		c.dynamic.ClearActions()
		assert.ErrorContains(t, c.reconcile(controller), "list checkpoints: timeout")
		assert.Len(t, c.dynamic.Actions(), 1)
	})
}

func TestReconcile_DeletesCheckpointOfExpiredContainer(t *testing.T) {
	runInFakeCluster(t, func(t *testing.T, c *fakeCluster) {
		c.createAutoscaler("web", modeOff)
		c.createPod("a")
		c.create(checkpoints, `{apiVersion: autoscaling.k8s.io/v1, kind: VerticalPodAutoscalerCheckpoint, metadata: {name: web-old},
			spec: {vpaObjectName: web, containerName: old}, status: {version: v3, lastUpdateTime: "1999-01-01T00:00:00Z"}}`)
		require.NoError(t, c.reconcile(c.startController(kube.Config{})))
		list, err := c.dynamic.Resource(checkpoints).Namespace(namespace).List(t.Context(), metav1.ListOptions{})
		require.NoError(t, err)
		require.Len(t, list.Items, 1)
		assert.Equal(t, "web-app", list.Items[0].GetName())
	})
}
