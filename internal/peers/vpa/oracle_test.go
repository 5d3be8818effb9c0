package vpa

import (
	"encoding/json"
	"io"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	api "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"
	"k8s.io/autoscaler/vertical-pod-autoscaler/pkg/features"
	"k8s.io/autoscaler/vertical-pod-autoscaler/pkg/recommender/logic"
	"k8s.io/autoscaler/vertical-pod-autoscaler/pkg/recommender/model"
	vpautils "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/utils/vpa"
	"k8s.io/klog/v2"

	"github.com/autoscale/autoscale/vpa"
)

const (
	day       = 24 * time.Hour
	namespace = "shop"
)

var (
	start     = time.Date(2026, 3, 1, 0, 0, 0, 0, time.UTC)
	resources = [...]vpa.Resource{vpa.CPU, vpa.Memory}
	unrounded = logic.RecommendationFormat{RoundCPUMillicores: 1, RoundMemoryBytes: 1}
)

func TestMain(m *testing.M) {
	klog.LogToStderr(false)
	klog.SetOutput(io.Discard)
	if err := features.MutableFeatureGate.Set("PerVPAConfig=true,CPUStartupBoost=true,InPlace=true"); err != nil {
		panic(err)
	}
	os.Exit(m.Run())
}

// convert goes through JSON, as objects do between us and upstream.
func convert[To, From any](t require.TestingT, from *From) *To {
	data, err := json.Marshal(from)
	require.NoError(t, err)
	var to To
	require.NoError(t, json.Unmarshal(data, &to))
	return &to
}

func amount(r vpa.Resource, list corev1.ResourceList) int64 {
	if r == vpa.CPU {
		return list.Cpu().MilliValue()
	}
	return list.Memory().Value()
}

func named(name string) *vpa.Autoscaler {
	return &vpa.Autoscaler{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}}
}

func newHistory(t require.TestingT) *vpa.History {
	h, err := vpa.NewHistory(vpa.HistoryConfig{})
	require.NoError(t, err)
	return h
}

func newRecommender(t require.TestingT, config vpa.RecommenderConfig) *vpa.Recommender {
	r, err := vpa.NewRecommender(config)
	require.NoError(t, err)
	return r
}

// theirRecommender has upstream's defaults, but for a shift of each percentile.
func theirRecommender(shift float64) logic.PodResourceRecommender {
	return logic.CreatePodResourceRecommender(logic.RecommendationConfig{
		SafetyMarginFraction: 0.15, PodMinCPUMillicores: 25, PodMinMemoryMb: 250,
		LowerBoundCPUPercentile: 0.5 + shift, TargetCPUPercentile: 0.9 + shift, UpperBoundCPUPercentile: 0.95 + shift,
		LowerBoundMemoryPercentile: 0.5 + shift, TargetMemoryPercentile: 0.9 + shift, UpperBoundMemoryPercentile: 0.95 + shift,
		ConfidenceIntervalCPU: day, ConfidenceIntervalMemory: day,
	})
}

// An oracle is upstream's ClusterState, with each autoscaler's pods selected by one label.
type oracle struct{ model.ClusterState }

func newOracle() oracle { return oracle{model.NewClusterState(time.Hour)} }

func (o oracle) addAutoscaler(t require.TestingT, a *vpa.Autoscaler) *model.Vpa {
	require.NoError(t, o.AddOrUpdateVpa(convert[api.VerticalPodAutoscaler](t, a), labels.SelectorFromSet(labels.Set{"app": a.Name})))
	return o.VPAs()[model.VpaID{Namespace: a.Namespace, VpaName: a.Name}]
}

func theirID(id vpa.ContainerID) model.ContainerID {
	return model.ContainerID{PodID: model.PodID{Namespace: id.Namespace, PodName: id.Pod}, ContainerName: id.Container}
}

func (o oracle) addContainer(t require.TestingT, id vpa.ContainerID) {
	o.AddOrUpdatePod(theirID(id).PodID, labels.Set{"app": id.Autoscaler}, corev1.PodRunning)
	require.NoError(t, o.AddOrUpdateContainer(theirID(id), nil))
}

func (o oracle) add(id vpa.ContainerID, resource model.ResourceName, at time.Time, usage int64) error {
	return o.AddSample(&model.ContainerUsageSampleWithKey{
		ContainerUsageSample: model.ContainerUsageSample{MeasureStart: at, Usage: model.ResourceAmount(usage), Resource: resource},
		Container:            theirID(id),
	})
}

func theirName(r vpa.Resource) model.ResourceName { return model.ResourceName(r.Name()) }

// aggregates returns the input of upstream's recommender. Upstream's routines package does this too,
// but does not compile with the Prometheus client that Karpenter requires.
func aggregates(v *model.Vpa) model.ContainerNameToAggregateStateMap {
	states := v.AggregateStateByContainerName()
	for container, state := range states {
		state.UpdateFromPolicy(vpautils.GetContainerResourcePolicy(container, v.ResourcePolicy))
	}
	return states
}
