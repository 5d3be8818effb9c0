package vpa

import (
	"fmt"
	"math"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	api "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/apis/autoscaling.k8s.io/v1"
	"k8s.io/autoscaler/vertical-pod-autoscaler/pkg/recommender/logic"
	"k8s.io/autoscaler/vertical-pod-autoscaler/pkg/recommender/model"
	vpautils "k8s.io/autoscaler/vertical-pod-autoscaler/pkg/utils/vpa"
	"pgregory.net/rapid"

	"github.com/autoscale/autoscale/vpa"
	"github.com/autoscale/autoscale/vpa/vpatest"
)

// differentialPair gives one autoscaler's events to both sides. Each comment that starts
// with "Differs" is a row of docs/upstream.md.
type differentialPair struct {
	t          require.TestingT
	autoscaler *vpa.Autoscaler
	ours       *vpa.History
	oracle     oracle
	theirs     *model.Vpa

	pods     map[vpa.ContainerID]*podFacts
	ooms     map[string][]oomFacts
	latest   map[string]time.Time
	memory   map[string]*memoryFacts
	imported map[string]api.VerticalPodAutoscalerCheckpointStatus
}

type podFacts struct {
	peak    int64
	lastOOM time.Time
	// sampleTimes holds, by resource and in order, the times of the samples that both sides counted.
	sampleTimes [2][]time.Time
}

// memoryFacts describes the memory samples of one container name.
type memoryFacts struct {
	first, last time.Time
	count       int
	// highestByWeek is keyed by weeks since 1970.
	highestByWeek map[int64]int64
	isImported    bool
}

const weekSeconds = 7 * 24 * 60 * 60

func (w *differentialPair) memoryOf(container string) *memoryFacts {
	if w.memory[container] == nil {
		w.memory[container] = &memoryFacts{highestByWeek: map[int64]int64{}}
	}
	return w.memory[container]
}

func (m *memoryFacts) addTime(at time.Time) {
	if m.count == 0 || at.Before(m.first) {
		m.first = at
	}
	if at.After(m.last) {
		m.last = at
	}
	m.count++
}

type oomFacts struct {
	at             time.Time
	failed, needed int64
}

func newDifferentialPair(t require.TestingT, a *vpa.Autoscaler) *differentialPair {
	w := &differentialPair{
		t: t, autoscaler: a, ours: newHistory(t), oracle: newOracle(),
		pods: map[vpa.ContainerID]*podFacts{}, ooms: map[string][]oomFacts{}, latest: map[string]time.Time{}, memory: map[string]*memoryFacts{},
		imported: map[string]api.VerticalPodAutoscalerCheckpointStatus{},
	}
	w.theirs = w.oracle.addAutoscaler(t, a)
	require.NoError(t, w.ours.Configure(a))
	return w
}

func (w *differentialPair) pod(id vpa.ContainerID) (*podFacts, *model.ContainerState) {
	if w.pods[id] == nil {
		w.pods[id] = &podFacts{}
		w.oracle.addContainer(w.t, id)
	}
	return w.pods[id], w.oracle.GetContainer(theirID(id))
}

func (w *differentialPair) updateLatest(container string, at time.Time) {
	if at.After(w.latest[container]) {
		w.latest[container] = at
	}
}

func (w *differentialPair) add(id vpa.ContainerID, r vpa.Resource, at time.Time, usage int64) {
	w.confirmTime(id, at)
	w.addUnconfirmed(id, r, at, usage)
}

// confirmTime gives both sides ten minutes of CPU samples if at is over two days after the container's latest.
// Differs: we count nothing that far ahead until its time is confirmed.
func (w *differentialPair) confirmTime(id vpa.ContainerID, at time.Time) {
	if latest := w.latest[id.Container]; !latest.IsZero() && at.Sub(latest) > 2*day {
		id.Pod = "confirming"
		w.addUnconfirmed(id, vpa.CPU, at.Add(-10*time.Minute), 100)
		w.addUnconfirmed(id, vpa.CPU, at, 100)
	}
}

func (w *differentialPair) addUnconfirmed(id vpa.ContainerID, r vpa.Resource, at time.Time, usage int64) {
	facts, state := w.pod(id)
	times := facts.sampleTimes[r]
	next, isRepeat := slices.BinarySearchFunc(times, at, time.Time.Compare)
	if isNewest := next == len(times) || isRepeat && next == len(times)-1; !isNewest {
		// Differs: we count a sample from before the pod's first or from a gap of over an hour, so neither side gets those.
		if isRepeat || next > 0 && times[next].Sub(times[next-1]) <= time.Hour {
			require.ErrorIs(w.t, w.ours.AddOne(id, r, at, usage), vpa.ErrStale)
		}
		return
	}
	windowEnd, theirUsage := state.WindowEnd, usage
	if r == vpa.Memory {
		theirUsage = max(usage, 1) // Differs: upstream loses the peak of a window that starts at zero.
	}
	theirErr := w.oracle.add(id, theirName(r), at, theirUsage)
	if theirErr != nil && r == vpa.Memory && at.Before(facts.lastOOM) {
		return // Differs: we count a sample from just before the pod's OOM.
	}
	ourErr := w.ours.AddOne(id, r, at, usage)
	if theirErr != nil {
		require.ErrorIs(w.t, ourErr, vpa.ErrStale)
		return
	}
	if !isRepeat {
		facts.sampleTimes[r] = append(times, at)
	}
	w.updateLatest(id.Container, at)
	if !state.WindowEnd.Equal(windowEnd) {
		facts.peak = 0
	}
	if r == vpa.Memory {
		facts.peak = max(facts.peak, usage)
		memory, week := w.memoryOf(id.Container), at.Unix()/weekSeconds
		memory.highestByWeek[week] = max(memory.highestByWeek[week], usage)
		if !isRepeat {
			memory.addTime(at)
		}
	}
}

func (w *differentialPair) retention(state *model.ContainerState) time.Duration {
	return 8 * state.GetMemoryAggregationIntervalDuration()
}

func (w *differentialPair) addOOM(id vpa.ContainerID, at time.Time, request int64) {
	w.confirmTime(id, at)
	facts, state := w.pod(id)
	// Differs: upstream counts a repeat again, and forgets a peak that is below an earlier bump.
	failed := max(request, facts.peak)
	needed := max(failed+int64(state.GetOOMMinBumpUp()), int64(float64(failed)*state.GetOOMBumpUpRatio()))
	if w.exceedsBumpLimit(id.Container, needed) {
		return // Differs: we cap this bump, so neither side gets it.
	}
	windowEnd, ourErr := state.WindowEnd, w.ours.AddOOM(id, vpa.OOM{Time: at, RequestBytes: request})
	if at.Equal(facts.lastOOM) || w.latest[id.Container].Sub(at) >= w.retention(state) ||
		w.oracle.RecordOOM(theirID(id), at, model.ResourceAmount(failed)) != nil {
		require.ErrorIs(w.t, ourErr, vpa.ErrStale)
		return
	}
	require.NoError(w.t, ourErr)
	w.updateLatest(id.Container, at)
	if facts.lastOOM = at; !state.WindowEnd.Equal(windowEnd) {
		facts.peak = 0
	}
	w.ooms[id.Container] = append(w.ooms[id.Container], oomFacts{at.Add(w.retention(state)), failed, needed})
}

// exceedsBumpLimit reports whether an OOM follows another, and needs more than that one and than three times the highest recent sample.
func (w *differentialPair) exceedsBumpLimit(container string, needed int64) bool {
	memory, earlier := w.memoryOf(container), w.findLargestOOM(container)
	week := memory.last.Unix() / weekSeconds
	highest := max(memory.highestByWeek[week], memory.highestByWeek[week-1])
	return earlier.needed > 0 && (highest > 0 || memory.isImported) && needed > max(earlier.needed, 3*highest)
}

func (w *differentialPair) findLargestOOM(container string) (largest oomFacts) {
	for _, oom := range w.ooms[container] {
		if oom.at.After(w.latest[container]) && oom.needed > largest.needed {
			largest = oom
		}
	}
	return largest
}

// recommendTheirs runs upstream's recommender, for memory with the count and times of the memory samples.
// Differs: upstream takes the confidence of both resources from the CPU samples.
func (w *differentialPair) recommendTheirs(recommender logic.PodResourceRecommender, states model.ContainerNameToAggregateStateMap) logic.RecommendedPodResources {
	memoryStates := model.ContainerNameToAggregateStateMap{}
	for container, state := range states {
		memory := w.memoryOf(container)
		memoryState := model.NewAggregateContainerState()
		memoryState.AggregateMemoryPeaks = state.AggregateMemoryPeaks
		memoryState.FirstSampleStart, memoryState.LastSampleStart, memoryState.TotalSamplesCount = memory.first, memory.last, memory.count
		memoryStates[container] = memoryState
	}
	recommended := recommender.GetRecommendedPodResources(states)
	for container, fromMemory := range recommender.GetRecommendedPodResources(memoryStates) {
		recommended[container].LowerBound[model.ResourceMemory] = fromMemory.LowerBound[model.ResourceMemory]
		recommended[container].UpperBound[model.ResourceMemory] = fromMemory.UpperBound[model.ResourceMemory]
	}
	return recommended
}

var theirRecommenders = [...]logic.PodResourceRecommender{theirRecommender(0), theirRecommender(-1e-9), theirRecommender(1e-9)}

// differenceCounts counts the values compared, and those that needed each excuse.
type differenceCounts struct{ values, ties, tinyCPU, faded, bumpLimit int }

// compare returns upstream's recommendation, changed only where ours is known to differ.
func (w *differentialPair) compare(count *differenceCounts) logic.RecommendedPodResources {
	states := aggregates(w.theirs)
	var theirs [len(theirRecommenders)]logic.RecommendedPodResources
	for i, recommender := range theirRecommenders {
		theirs[i] = w.recommendTheirs(recommender, states)
	}
	ours, err := newRecommender(w.t, vpa.RecommenderConfig{}).Recommend(w.ours, named(w.autoscaler.Name), nil)
	require.NoError(w.t, err)
	require.Len(w.t, ours.Containers, len(states))
	for _, c := range ours.Containers {
		for r, size := range [...]vpa.Size{c.CPU, c.Memory} {
			name, state := theirName(vpa.Resource(r)), states[c.Name]
			empty := vpa.Resource(r) == vpa.CPU && state.AggregateCPUUsage.IsEmpty() || vpa.Resource(r) == vpa.Memory && state.AggregateMemoryPeaks.IsEmpty()
			require.Equal(w.t, empty, size.Target == 0) // Differs: upstream recommends the floor without samples.
			for i, actual := range [...]int64{size.Lower, size.Target, min(size.Upper, vpa.MaxAmount)} {
				list := func(of int) model.Resources {
					return [...]model.Resources{theirs[of][c.Name].LowerBound, theirs[of][c.Name].Target, theirs[of][c.Name].UpperBound}[i]
				}
				expected := func(of int) int64 { return w.applyOOM(c.Name, vpa.Resource(r), i, int64(list(of)[name])) }
				count.values++
				switch {
				case empty:
					delete(list(0), name)
					continue
				case actual == expected(0):
				case actual >= expected(1) && actual <= expected(2):
					count.ties++ // Differs: at an exact tie, upstream's rounding decides.
				case vpa.Resource(r) == vpa.CPU && actual < expected(0) && state.AggregateCPUUsage.Percentile([...]float64{0.5, 0.9, 0.95}[i]-1e-9) <= 0.01:
					count.tinyCPU++ // Differs: our buckets are finer below 10m.
				case vpa.Resource(r) == vpa.Memory && i < 2 && actual < expected(0) && actual == size.Target && w.isAtBumpLimit(c.Name, size):
					count.bumpLimit++ // Differs: our margin does not take a bump past three times the highest sample.
				case actual < expected(0) && actual >= w.applyOOM(c.Name, vpa.Resource(r), i, w.withFaded(states, c.Name, vpa.Resource(r), i)):
					count.faded++
				default:
					require.Equal(w.t, expected(0), actual, "value %d of %s of %s", i, name, c.Name)
				}
				list(0)[name] = model.ResourceAmount(actual)
			}
		}
	}
	return theirs[0]
}

// isAtBumpLimit reports whether the bump limit, or the pod minimum above it, set a target that still covers every OOM.
func (w *differentialPair) isAtBumpLimit(container string, size vpa.Size) bool {
	needed := w.findLargestOOM(container).needed
	return needed > 0 && size.Target >= needed && (size.Reason == vpa.ReasonOOMBumpLimit || size.Reason == vpa.ReasonPodMinimum)
}

// withFaded returns the least that upstream's lower bound, target or upper bound
// could be with the imported buckets that have faded below 1e-4.
// Differs: in merging, upstream drops those buckets but keeps them in the total.
func (w *differentialPair) withFaded(states model.ContainerNameToAggregateStateMap, container string, r vpa.Resource, value int) int64 {
	imported := w.imported[container]
	merged, err := states[container].SaveToCheckpoint()
	require.NoError(w.t, err)
	buckets := len([...]api.HistogramCheckpoint{imported.CPUHistogram, imported.MemoryHistogram}[r].BucketWeights)
	total := [...]api.HistogramCheckpoint{merged.CPUHistogram, merged.MemoryHistogram}[r].TotalWeight
	shifted := w.recommendTheirs(theirRecommender(-1e-4*float64(buckets)/total), states)[container]
	return int64([...]model.Resources{shifted.LowerBound, shifted.Target, shifted.UpperBound}[value][theirName(r)])
}

// applyOOM applies a recent OOM to upstream's lower bound, target or upper bound.
// Differs: upstream lets other replicas and later days outvote an OOM.
func (w *differentialPair) applyOOM(container string, r vpa.Resource, value int, theirs int64) int64 {
	if r != vpa.Memory {
		return theirs
	}
	worst := w.findLargestOOM(container)
	if value == 0 && worst.needed > 0 {
		return max(theirs, worst.failed+1)
	}
	return max(theirs, worst.needed)
}

// cross restarts both sides from one side's checkpoints, after checking that the two sides' agree.
func (w *differentialPair) cross(fromOurs bool, now time.Time) *differentialPair {
	next, states := newDifferentialPair(w.t, w.autoscaler), aggregates(w.theirs)
	for _, ours := range w.ours.Export(types.NamespacedName{Namespace: namespace, Name: w.autoscaler.Name}, now) {
		name := ours.Spec.ContainerName
		// Differs: upstream's writer would now remove the open windows' peaks.
		status, err := states[name].SaveToCheckpoint()
		require.NoError(w.t, err)
		status.LastUpdateTime = metav1.NewTime(now)
		checkpoint := convert[api.VerticalPodAutoscalerCheckpoint](w.t, &ours)
		theirs := convert[api.VerticalPodAutoscalerCheckpointStatus](w.t, status)
		sameHistogram(w.t, theirs.CPUHistogram, checkpoint.Status.CPUHistogram)
		sameHistogram(w.t, theirs.MemoryHistogram, checkpoint.Status.MemoryHistogram)
		theirs.CPUHistogram, theirs.MemoryHistogram = checkpoint.Status.CPUHistogram, checkpoint.Status.MemoryHistogram
		require.Equal(w.t, *theirs, checkpoint.Status)
		if !fromOurs {
			checkpoint.Status = *status
		}
		require.NoError(w.t, next.ours.Import(convert[vpa.UpstreamCheckpoint](w.t, checkpoint)))
		state := model.NewAggregateContainerState()
		require.NoError(w.t, state.LoadFromCheckpoint(&convert[api.VerticalPodAutoscalerCheckpoint](w.t, checkpoint).Status))
		next.theirs.ContainersInitialAggregateState[name], next.imported[name] = state, checkpoint.Status
		if memory := next.memoryOf(name); !state.AggregateMemoryPeaks.IsEmpty() {
			memory.first, memory.last, memory.count, memory.isImported = state.FirstSampleStart, state.LastSampleStart, state.TotalSamplesCount, true
		}
		if next.latest[name] = state.LastSampleStart; state.LastSampleStart.IsZero() {
			next.latest[name] = now
		}
	}
	return next
}

func sameHistogram(t require.TestingT, theirs, ours api.HistogramCheckpoint) {
	if theirs.TotalWeight == 0 {
		require.Zero(t, ours.TotalWeight)
		return
	}
	rebased := ours.TotalWeight * math.Exp2(float64(ours.ReferenceTimestamp.Sub(theirs.ReferenceTimestamp.Time))/float64(day))
	require.InEpsilon(t, theirs.TotalWeight, rebased, 1e-6)
	for bucket := range 176 {
		// A weight that ends in a half may round either way, and upstream leaves out the outer ones under 1e-4.
		slack := 1 + 1e-4/theirs.TotalWeight*10000*float64(len(theirs.BucketWeights))
		require.InDelta(t, theirs.BucketWeights[bucket], ours.BucketWeights[bucket], slack, "bucket %d", bucket)
	}
}

func TestRandomHistoriesMatchUpstream(t *testing.T) {
	var count differenceCounts
	rapid.Check(t, func(t *rapid.T) {
		a := named("web")
		if rapid.Bool().Draw(t, "own settings") {
			a.Spec.ResourcePolicy = &vpa.ResourcePolicy{ContainerPolicies: []vpa.ContainerPolicy{{
				ContainerName: "app", OOMBumpUpRatio: new(vpa.CPU.Quantity(rapid.Int64Range(1000, 3000).Draw(t, "ratio"))),
				OOMMinBumpUp:                     new(vpa.Memory.Quantity(vpatest.Amounts(30).Draw(t, "bump"))),
				MemoryAggregationIntervalSeconds: new(rapid.Int32Range(60, 200000).Draw(t, "window")),
			}}}
		}
		w, now := newDifferentialPair(t, a), start.Add(time.Duration(rapid.Int64Range(0, 86400).Draw(t, "start"))*time.Second)
		for range rapid.IntRange(1, 150).Draw(t, "steps") {
			now = now.Add(rapid.SampledFrom([]time.Duration{0, time.Minute, time.Hour, 7 * time.Hour, 0, time.Minute, 3 * day, 40 * day}).Draw(t, "wait"))
			at := now.Add(-rapid.SampledFrom([]time.Duration{0, 0, 0, 10 * time.Second, 30 * time.Hour}).Draw(t, "lateness"))
			id := vpa.ContainerID{
				Namespace: namespace, Autoscaler: a.Name, Pod: fmt.Sprint(rapid.IntRange(0, 10).Draw(t, "pod")),
				Container: rapid.SampledFrom([]string{"app", "proxy", "log"}).Draw(t, "container"),
			}
			switch step := rapid.IntRange(0, 30).Draw(t, "step"); {
			case step < 24 && step%2 == 0:
				w.add(id, vpa.CPU, at, vpatest.Amounts(21).Draw(t, "cpu")-1)
			case step < 24:
				w.add(id, vpa.Memory, at, vpatest.Amounts(41).Draw(t, "memory")-1)
			case step < 29:
				// A new pod's OOM could leave upstream with a container that has nothing in it.
				w.add(id, vpa.CPU, at, 100)
				w.addOOM(id, at, vpatest.Amounts(36).Draw(t, "request"))
			default:
				w = w.cross(step == 29, now)
			}
			w.compare(&count)
		}
		w.compareFinishing(t)
	})
	t.Logf("%+v", count)
}

// roundUpToWholeCores is the documented effect of the integerCPU annotation on a container.
func roundUpToWholeCores(recommendation *api.RecommendedPodResources, container string) {
	for _, c := range recommendation.ContainerRecommendations {
		for _, list := range []corev1.ResourceList{c.LowerBound, c.Target, c.UncappedTarget, c.UpperBound} {
			if _, hasCPU := list[corev1.ResourceCPU]; hasCPU && c.ContainerName == container {
				list[corev1.ResourceCPU] = *resource.NewQuantity(list.Cpu().Value(), resource.DecimalSI)
			}
		}
	}
}

// compareFinishing covers rounding, whole cores and the policy's bounds.
func (w *differentialPair) compareFinishing(t *rapid.T) {
	a := named(w.autoscaler.Name)
	policy := vpatest.ContainerPolicies(rapid.SampledFrom([]string{"*", "app"}).Draw(t, "container")).Draw(t, "policy")
	a.Spec.ResourcePolicy = &vpa.ResourcePolicy{ContainerPolicies: []vpa.ContainerPolicy{policy}}
	wholeCores := rapid.Bool().Draw(t, "whole cores")
	a.Annotations = map[string]string{"vpa-post-processor.kubernetes.io/proxy_integerCPU": fmt.Sprint(wholeCores)}
	config := vpa.RecommenderConfig{RoundUpTo: vpatest.ResourceLists().Draw(t, "step"), MaxAllowed: vpatest.ResourceLists().Draw(t, "global maximum")}
	format := logic.RecommendationFormat{
		RoundCPUMillicores: int(max(1, amount(vpa.CPU, config.RoundUpTo))), RoundMemoryBytes: int(max(1, amount(vpa.Memory, config.RoundUpTo))),
	}
	object := convert[api.VerticalPodAutoscaler](t, a)
	theirs := logic.MapToListOfRecommendedContainerResources(w.compare(new(differenceCounts)), format)
	if wholeCores {
		roundUpToWholeCores(theirs, "proxy")
	}
	theirs, cappingErr := vpautils.ApplyVPAPolicy(theirs, object.Spec.ResourcePolicy, config.MaxAllowed)
	require.NoError(t, cappingErr)
	for _, c := range theirs.ContainerRecommendations {
		for _, r := range resources {
			if amount(r, c.UpperBound) >= vpa.MaxAmount {
				delete(c.UpperBound, r.Name()) // Differs: we leave out an unknown bound.
			}
		}
	}
	ours, err := newRecommender(t, config).Recommend(w.ours, a, nil)
	require.NoError(t, err)
	require.Len(t, ours.Containers, len(theirs.ContainerRecommendations))
	for i, expected := range theirs.ContainerRecommendations {
		actual := ours.Resources().ContainerRecommendations[i]
		require.Equal(t, expected.ContainerName, actual.ContainerName)
		require.Equal(t, amounts(expected.LowerBound, expected.Target, expected.UpperBound, expected.UncappedTarget), amounts(actual.LowerBound, actual.Target, actual.UpperBound, actual.UncappedTarget))
	}
}

func amounts(lists ...corev1.ResourceList) (all [][2]int64) {
	for _, list := range lists {
		all = append(all, [2]int64{amount(vpa.CPU, list), amount(vpa.Memory, list)})
	}
	return all
}

func TestUsageMatchesUpstream(t *testing.T) {
	var count differenceCounts
	for _, s := range usage(t) {
		w := newDifferentialPair(t, named(s.name))
		id := vpa.ContainerID{Namespace: namespace, Autoscaler: s.name, Pod: s.name, Container: "app"}
		for i, sample := range s.samples {
			w.add(id, vpa.CPU, sample.Time, sample.CPUMillicores)
			w.add(id, vpa.Memory, sample.Time, sample.MemoryBytes)
			if i%48 == 0 || i == len(s.samples)-1 {
				w.compare(&count)
			}
		}
		end := s.samples[len(s.samples)-1].Time
		w.cross(true, end).compare(&count)
		w.cross(false, end).compare(&count)
	}
	t.Logf("%+v", count)
}

func TestBucketEdgesMatchUpstream(t *testing.T) {
	config := model.GetAggregationsConfig()
	var count differenceCounts
	for bucket := range config.MemoryHistogramOptions.NumBuckets() {
		edges := [...]float64{config.CPUHistogramOptions.GetBucketStart(bucket) * 1000, config.MemoryHistogramOptions.GetBucketStart(bucket)}
		for _, offset := range []int64{-1, 0, 1} {
			w := newDifferentialPair(t, named("web"))
			for r, edge := range edges {
				w.add(vpa.ContainerID{Namespace: namespace, Autoscaler: "web", Container: "app"}, vpa.Resource(r), start, max(0, int64(edge)+offset))
			}
			w.compare(&count)
		}
	}
	assert.Zero(t, count.ties)
}
