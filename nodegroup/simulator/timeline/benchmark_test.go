package timeline_test

import (
	"context"
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"

	"github.com/autoscale/autoscale/cloud/memory"
	"github.com/autoscale/autoscale/internal/kubeobj"
	"github.com/autoscale/autoscale/nodegroup/simulator"
	"github.com/autoscale/autoscale/nodegroup/simulator/timeline"
)

// BenchmarkReplay times the simulator alone over 36 hours. It records the writes of this library's
// autoscaler once, and then repeats them without planning.
func BenchmarkReplay(b *testing.B) {
	scenario, err := timeline.Generate(timeline.Diurnal, 1, 1)
	require.NoError(b, err)
	recorded := recordWrites(b, scenario)
	require.GreaterOrEqual(b, recorded.peakPodCount, 4700)
	for b.Loop() {
		require.Equal(b, recorded.report, recorded.replay(b, scenario))
	}
	b.ReportMetric(float64(recorded.peakPodCount), "peak-pods")
}

func TestReplay_SameWritesGiveSameReport(t *testing.T) {
	scenario := generateShort(t, timeline.Spot, 0.1)
	recorded := recordWrites(t, scenario)
	require.Positive(t, recorded.report.PodsInterrupted)
	require.Equal(t, recorded.report, recorded.replay(t, scenario))
}

type write func(context.Context, *simulator.Cluster) error

// recording holds an autoscaler's writes by time, and the report that they led to.
type recording struct {
	writes       map[time.Time][]write
	report       *timeline.Report
	peakPodCount int // without daemon pods
}

func recordWrites(t testing.TB, scenario *timeline.Timeline) recording {
	cluster, autoscaler := newClusterWithAutoscaler(t, scenario)
	r := recording{writes: map[time.Time][]write{}}
	var stepWrites []write
	cluster.Cloud().Inject(func(call memory.Call) memory.Fault {
		if call.Op.Writes() {
			stepWrites = append(stepWrites, repeatCloudCall(call))
		}
		return memory.Fault{}
	})
	podCount := 0
	cluster.Watch(func(event simulator.Event) {
		if repeat := repeatUpdate(event); repeat != nil {
			stepWrites = append(stepWrites, repeat)
		}
		podCount += countWorkloadPod(event.New) - countWorkloadPod(event.Old)
		r.peakPodCount = max(r.peakPodCount, podCount)
	})
	var err error
	r.report, err = scenario.Replay(t.Context(), cluster, simulator.AutoscalerFunc(func(ctx context.Context) error {
		stepWrites = nil // these were the cluster's own
		err := autoscaler.Step(ctx)
		r.writes[cluster.Now()] = slices.Clip(stepWrites)
		return err
	}))
	require.NoError(t, err)
	return r
}

func (r recording) replay(t testing.TB, scenario *timeline.Timeline) *timeline.Report {
	cluster, err := scenario.NewCluster(simulator.Config{})
	require.NoError(t, err)
	report, err := scenario.Replay(t.Context(), cluster, simulator.AutoscalerFunc(func(ctx context.Context) error {
		var errs []error
		for _, repeat := range r.writes[cluster.Now()] {
			errs = append(errs, repeat(ctx, cluster))
		}
		return errors.Join(errs...)
	}))
	require.NoError(t, err)
	return report
}

func countWorkloadPod(object simulator.Object) int {
	if pod, ok := object.(*corev1.Pod); ok && !kubeobj.IsDaemonPod(pod) {
		return 1
	}
	return 0
}

// repeatUpdate returns nil unless the event is a node update or the start of a pod's termination.
func repeatUpdate(event simulator.Event) write {
	if node, ok := event.New.(*corev1.Node); ok && event.Old != nil {
		return func(ctx context.Context, cluster *simulator.Cluster) error {
			return cluster.PatchNode(ctx, event.Old.(*corev1.Node), node)
		}
	}
	if pod, ok := event.New.(*corev1.Pod); ok && pod.DeletionTimestamp != nil {
		return func(ctx context.Context, cluster *simulator.Cluster) error {
			return cluster.Evict(ctx, &policyv1.Eviction{ObjectMeta: pod.ObjectMeta})
		}
	}
	return nil
}

func repeatCloudCall(call memory.Call) write {
	return func(ctx context.Context, cluster *simulator.Cluster) error {
		provider := cluster.Cloud()
		group, err := provider.Group(ctx, call.Group)
		switch {
		case err != nil:
			return err
		case call.Op == memory.OpGrow:
			return provider.Grow(ctx, group, call.Count)
		case call.Op == memory.OpCancel:
			return provider.Cancel(ctx, group, call.Count)
		}
		return provider.Delete(ctx, group, call.Instances)
	}
}
