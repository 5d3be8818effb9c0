package vpa

import (
	"fmt"
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	api "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"
	"k8s.io/autoscaler/vertical-pod-autoscaler/pkg/recommender/logic"
	"k8s.io/autoscaler/vertical-pod-autoscaler/pkg/recommender/model"
	"k8s.io/autoscaler/vertical-pod-autoscaler/pkg/recommender/util"
	vpautils "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/utils/vpa"

	"github.com/autoscale/autoscale/vpa"
	"github.com/autoscale/autoscale/vpa/histogram"
)

// compareBenchmarks alternates the two sides, each doing the same number of operations a
// call, and reports the time of one operation and the ratio. prepare is not timed.
func compareBenchmarks(b *testing.B, operations int, prepare, ours, theirs func()) {
	var spent [2]time.Duration
	calls := 0
	for b.Loop() {
		prepare()
		for i, side := range [...]func(){ours, theirs} {
			began := time.Now()
			side()
			spent[i] += time.Since(began)
		}
		calls++
	}
	each := float64(calls * operations)
	b.ReportMetric(float64(spent[0])/each, "ns/op")
	b.ReportMetric(float64(spent[1])/each, "upstream-ns/op")
	b.ReportMetric(float64(spent[1])/float64(spent[0]), "x-faster")
}

func nothing() {}

// A fleet is containers that replay the series, on both sides.
type fleet struct {
	ids       []vpa.ContainerID
	workloads []vpa.Workload
	ours      *vpa.History
	oracle    oracle
	theirs    []*model.Vpa

	all []series
	// step counts the rounds, and samples holds the current one for each container.
	step    int
	samples []vpa.Sample
}

var fleets = map[[2]int]*fleet{}

// newFleet gives each autoscaler that many pods of one container, and two days of history.
// The benchmarks share the fleets.
func newFleet(b *testing.B, containers, replicas int) *fleet {
	if f := fleets[[2]int{containers, replicas}]; f != nil {
		return f
	}
	f := &fleet{ours: newHistory(b), oracle: newOracle(), all: usage(b), samples: make([]vpa.Sample, containers)}
	for i := range containers {
		name := fmt.Sprintf("service-%d", i/replicas)
		id := vpa.ContainerID{Namespace: fmt.Sprint("team-", i/replicas%200), Autoscaler: name, Pod: fmt.Sprintf("%s-7d9c5b6f84-%05d", name, i), Container: "app"}
		if i%replicas == 0 {
			f.workloads = append(f.workloads, vpa.Workload{Autoscaler: named(name)})
		}
		w := &f.workloads[len(f.workloads)-1]
		w.Autoscaler.Namespace = id.Namespace
		w.Pods = append(w.Pods, &corev1.Pod{Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "app"}}}})
		f.ids = append(f.ids, id)
	}
	for _, w := range f.workloads {
		f.theirs = append(f.theirs, f.oracle.addAutoscaler(b, w.Autoscaler))
	}
	// Upstream tries each new pod on every autoscaler, which would take minutes, so it sees one at a time.
	registered := f.oracle.VPAs()
	for i, id := range f.ids {
		if i%replicas == 0 {
			clear(registered)
			registered[f.theirs[i/replicas].ID] = f.theirs[i/replicas]
		}
		f.oracle.addContainer(b, id)
	}
	for _, v := range f.theirs {
		registered[v.ID] = v
	}
	for range 96 {
		f.advance(6)
		f.addOurs(b, f.samples)
		f.addTheirs(b, f.samples)
	}
	fleets[[2]int{containers, replicas}] = f
	return f
}

// advance moves on by steps of five minutes. No two containers share a time, as no two kubelets do.
func (f *fleet) advance(steps int) {
	f.step += steps
	for i := range f.samples {
		samples := f.all[i*101%len(f.all)].samples
		f.samples[i] = samples[(f.step+i)%len(samples)]
		f.samples[i].Time = start.Add(time.Duration(f.step)*5*time.Minute + time.Duration(i)*time.Millisecond)
	}
}

func (f *fleet) addOurs(b *testing.B, samples []vpa.Sample) {
	for i := range f.ids {
		if err := f.ours.Add(f.ids[i], samples[i]); err != nil {
			b.Fatal(err)
		}
	}
}

func (f *fleet) addTheirs(b *testing.B, samples []vpa.Sample) {
	for i, id := range f.ids {
		s := &samples[i]
		if f.oracle.add(id, model.ResourceCPU, s.Time, s.CPUMillicores) != nil || f.oracle.add(id, model.ResourceMemory, s.Time, s.MemoryBytes) != nil {
			b.Fatal("upstream dropped a sample")
		}
	}
}

// eachFleet also passes how many rounds make a call long enough to time.
func eachFleet(b *testing.B, run func(b *testing.B, f *fleet, rounds int)) {
	for _, size := range [][2]int{{10, 1}, {20000, 1}, {20000, 100}} {
		b.Run(fmt.Sprintf("containers=%d/replicas=%d", size[0], size[1]), func(b *testing.B) {
			run(b, newFleet(b, size[0], size[1]), max(1, 2000/size[0]))
		})
	}
}

// BenchmarkAdd adds one CPU and one memory sample, finding the container by name.
func BenchmarkAdd(b *testing.B) { eachFleet(b, raceAdd) }

// BenchmarkAddWithoutMetrics spares upstream the Prometheus metrics that it
// keeps on each sample, unless the container's mode is Off.
func BenchmarkAddWithoutMetrics(b *testing.B) {
	off := api.ContainerResourcePolicy{ContainerName: vpa.AnyContainer, Mode: new(api.ContainerScalingModeOff)}
	eachFleet(b, func(b *testing.B, f *fleet, rounds int) {
		for _, v := range f.theirs {
			v.SetResourcePolicy(&api.PodResourcePolicy{ContainerPolicies: []api.ContainerResourcePolicy{off}})
		}
		raceAdd(b, f, rounds)
		for _, v := range f.theirs {
			v.SetResourcePolicy(nil)
		}
	})
}

func raceAdd(b *testing.B, f *fleet, rounds int) {
	batch := make([][]vpa.Sample, rounds)
	side := func(add func(*testing.B, []vpa.Sample)) func() {
		return func() {
			for _, samples := range batch {
				add(b, samples)
			}
		}
	}
	compareBenchmarks(b, rounds*len(f.ids), func() {
		for i := range batch {
			f.advance(1)
			batch[i] = append(batch[i][:0], f.samples...)
		}
	}, side(f.addOurs), side(f.addTheirs))
}

func repeat(times int, run func()) func() {
	return func() {
		for range times {
			run()
		}
	}
}

func (f *fleet) recommend(b *testing.B, recommender *vpa.Recommender) []vpa.Result {
	results := recommender.RecommendAll(f.ours, f.workloads)
	if last := results[len(results)-1]; last.Err != nil || len(last.Containers) != 1 {
		b.Fatal(last)
	}
	return results
}

// BenchmarkRecommend times all of our recommendation against only upstream's
// estimators: its merging before and its formatting and policy after are left out.
func BenchmarkRecommend(b *testing.B) {
	ours, theirs := newRecommender(b, vpa.RecommenderConfig{}), theirRecommender(0)
	eachFleet(b, func(b *testing.B, f *fleet, rounds int) {
		var merged []model.ContainerNameToAggregateStateMap
		for _, v := range f.theirs {
			merged = append(merged, aggregates(v))
			require.Positive(b, merged[len(merged)-1]["app"].TotalSamplesCount)
		}
		compareBenchmarks(b, rounds*len(f.workloads), nothing, repeat(rounds, func() { f.recommend(b, ours) }), repeat(rounds, func() {
			for _, states := range merged {
				theirs.GetRecommendedPodResources(states)
			}
		}))
	})
}

// BenchmarkRecommendToStatus goes from history to the object that is published, on both sides.
func BenchmarkRecommendToStatus(b *testing.B) {
	ours, theirs := newRecommender(b, vpa.RecommenderConfig{}), theirRecommender(0)
	eachFleet(b, func(b *testing.B, f *fleet, rounds int) {
		var published *vpa.RecommendedResources
		compareBenchmarks(b, rounds*len(f.workloads), nothing, repeat(rounds, func() {
			for _, result := range f.recommend(b, ours) {
				published = result.Resources()
			}
		}), repeat(rounds, func() {
			for _, v := range f.theirs {
				list := logic.MapToListOfRecommendedContainerResources(theirs.GetRecommendedPodResources(aggregates(v)), unrounded)
				if _, err := vpautils.ApplyVPAPolicy(list, nil, nil); err != nil {
					b.Fatal(err)
				}
			}
		}))
		require.NotNil(b, published)
	})
}

func liveBytes() float64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc)
}

// BenchmarkMemory weighs the heap after each container has had a whole series.
// Ours is the whole History. Upstream's is only its two structs for a container,
// without the pods, labels, autoscalers and maps of its ClusterState.
func BenchmarkMemory(b *testing.B) {
	all := usage(b)
	for _, containers := range []int{10, 20000} {
		b.Run(fmt.Sprint("containers=", containers), func(b *testing.B) {
			for b.Loop() {
				ours := weighOurs(b, all, containers)
				before, states := liveBytes(), make([]*model.ContainerState, containers)
				for i := range states {
					// Its size does not depend on the samples.
					states[i] = model.NewContainerState(nil, model.NewAggregateContainerState())
				}
				theirs := (liveBytes() - before) / float64(containers)
				runtime.KeepAlive(states)
				b.ReportMetric(0, "ns/op")
				b.ReportMetric(ours, "B/container")
				b.ReportMetric(theirs, "upstream-B/container")
				b.ReportMetric(theirs/ours, "x-smaller")
			}
		})
	}
}

// weighOurs leaves out the bucket tables of an empty history, as upstream's shared options are left out.
func weighOurs(b *testing.B, all []series, containers int) float64 {
	// Many small histories average over all series, and drown the runtime's own allocations.
	histories := make([]*vpa.History, max(1, 10*len(all)/containers))
	for i := range histories {
		histories[i] = newHistory(b)
	}
	before := liveBytes()
	for i := range len(histories) * containers {
		id := vpa.ContainerID{Namespace: namespace, Autoscaler: fmt.Sprint("service-", i), Container: "app"}
		id.Pod = id.Autoscaler + "-7d9c5b6f84-x2v9q"
		for _, sample := range all[i*101%len(all)].samples {
			if err := histories[i/containers].Add(id, sample); err != nil {
				b.Fatal(err)
			}
		}
	}
	defer runtime.KeepAlive(histories)
	return (liveBytes() - before) / float64(len(histories)*containers)
}

// BenchmarkHistogram adds to the bare histograms.
func BenchmarkHistogram(b *testing.B) {
	buckets, err := histogram.Exponential(0.01, 1.05, 1000)
	require.NoError(b, err)
	ours, err := histogram.New(buckets, day)
	require.NoError(b, err)
	theirs, samples := util.NewDecayingHistogram(model.GetAggregationsConfig().CPUHistogramOptions, day), usage(b)[len(usage(b))-1].samples
	compareBenchmarks(b, len(samples), nothing, func() {
		for _, s := range samples {
			if err := ours.Add(float64(s.CPUMillicores)/1000, 0.1, s.Time); err != nil {
				b.Fatal(err)
			}
		}
	}, func() {
		for _, s := range samples {
			theirs.AddSample(float64(s.CPUMillicores)/1000, 0.1, s.Time)
		}
	})
}
