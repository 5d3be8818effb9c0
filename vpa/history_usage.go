package vpa

import (
	"cmp"
	"slices"
	"time"

	"github.com/autoscale/autoscale/vpa/histogram"
)

const (
	// The weights are upstream's, so that its checkpoints mix with our samples.
	cpuWeight  = 0.1
	peakWeight = 1
	// Upstream's first CPU bucket, up to 10m, is split into single millicores.
	// That raises the index of each later bucket by extraCPUBuckets.
	extraCPUBuckets = 9
	// Up to maxUnindexedPods, a linear search is faster and smaller than a map.
	maxUnindexedPods = 8
)

// Usage is the history of one container name across a workload's pods, as an
// [Estimator] sees it. Its methods only read, and are safe for concurrent use
// until the [History] next changes; do not keep it past then.
type Usage struct {
	// The fields that a recommendation reads come first, to share cache lines.
	name   string
	counts [resourceCount]sampleCount
	// ooms is in order of time. Each needs less than the one before; others would decide nothing.
	ooms       []recordedOOM
	histograms [resourceCount]histogram.Histogram
	// latest is the time of the newest sample or OOM that was counted.
	latest int64
	// unconfirmed holds the samples that are dated far after latest. It is usually nil.
	unconfirmed *unconfirmedSamples
	pods        []podUsage
	podIndex    map[string]int
	// onePod backs pods until there is a second, which saves a cache miss.
	onePod    [1]podUsage
	recent    recentMemory
	recentCPU recentCPU
}

// sampleCount is the number of one resource's samples, and the times of the first and last.
type sampleCount struct {
	timeRange
	count int64
}

func (c *sampleCount) add(times timeRange, count int64) {
	if c.first == unsetTime || times.first < c.first {
		c.first = times.first
	}
	c.last = max(c.last, times.last)
	c.count += count
}

// podUsage is the state of one pod's container.
type podUsage struct {
	name string
	// ranges holds, by resource, the newest range of times whose samples are counted.
	ranges  [resourceCount]timeRange
	lastOOM int64
	// window is the newest memory window. Its highest sample is peak, which an OOM does not raise.
	window  memoryWindow
	peak    int64
	plateau cpuPlateau
	// backfill is nil until samples arrive out of order or after a gap.
	backfill *backfill
}

// A memoryWindow is one pod's single entry in the memory histogram for the period before end.
type memoryWindow struct {
	end int64
	// counted is the value in the histogram: the highest sample, or what an OOM needed.
	counted int64
}

// Percentiles replaces each fraction in ps with that percentile of the CPU
// samples, in millicores, or of the memory windows' peaks, in bytes. See
// [histogram.Histogram.Percentiles].
func (u *Usage) Percentiles(r Resource, ps []float64) {
	if r == CPU {
		u.histograms[CPU].Percentiles(ps)
	} else {
		u.histograms[Memory].Percentiles(ps)
	}
}

// ResourceConfidence returns the length of one resource's history, in intervals.
// History with less than a sample a minute counts in proportion.
func (u *Usage) ResourceConfidence(r Resource, interval time.Duration) float64 {
	samples := &u.counts[Memory]
	if r == CPU {
		samples = &u.counts[CPU]
	}
	return min(float64(samples.last-samples.first)/float64(interval), float64(samples.count)/interval.Minutes())
}

// Confidence returns the higher [Usage.ResourceConfidence] of CPU and memory.
func (u *Usage) Confidence(interval time.Duration) float64 {
	return max(u.ResourceConfidence(CPU, interval), u.ResourceConfidence(Memory, interval))
}

func newBuckets() (buckets [resourceCount]*histogram.Buckets, err error) {
	const growth = 1.05
	cores, err := histogram.Exponential(0.01, growth, 1000)
	if err != nil {
		return buckets, err
	}
	millicores := make([]float64, 0, extraCPUBuckets+cores.Len())
	for i := range extraCPUBuckets {
		millicores = append(millicores, float64(i+1))
	}
	for i := 1; i < cores.Len(); i++ {
		millicores = append(millicores, cores.Start(i)*1000)
	}
	buckets[CPU], err = histogram.Edges(millicores)
	if err != nil {
		return buckets, err
	}
	buckets[Memory], err = histogram.Exponential(1e7, growth, 1e12)
	return buckets, err
}

// resetUsage makes u the empty history of the container with the given name.
func (h *History) resetUsage(u *Usage, name string) (err error) {
	*u = Usage{name: name, latest: unsetTime, recent: recentMemory{first: unsetTime}}
	u.pods = u.onePod[:0]
	for r := range resourceCount {
		u.counts[r].timeRange = emptyRange()
		u.histograms[r], err = histogram.New(h.buckets[r], h.halfLives[r])
		if err != nil {
			return err
		}
	}
	return nil
}

// findOrAddPod returns the state of the pod with the given name.
func (u *Usage) findOrAddPod(name string) *podUsage {
	if u.podIndex == nil {
		for i := range u.pods {
			if u.pods[i].name == name {
				return &u.pods[i]
			}
		}
	} else if i, found := u.podIndex[name]; found {
		return &u.pods[i]
	}
	u.pods = append(u.pods, podUsage{
		name:    name,
		ranges:  [...]timeRange{emptyRange(), emptyRange()},
		lastOOM: unsetTime,
		window:  memoryWindow{end: unsetTime},
		plateau: cpuPlateau{start: unsetTime},
	})
	if u.podIndex == nil {
		u.indexPods()
	} else {
		u.podIndex[name] = len(u.pods) - 1
	}
	return &u.pods[len(u.pods)-1]
}

func (u *Usage) indexPods() {
	u.podIndex = nil
	if len(u.pods) > maxUnindexedPods {
		u.podIndex = make(map[string]int, len(u.pods))
		for i := range u.pods {
			u.podIndex[u.pods[i].name] = i
		}
	}
}

// dropBefore drops the OOMs, and the pods whose last record is, at or before cutoff.
func (u *Usage) dropBefore(cutoff int64) {
	podCount := len(u.pods)
	u.pods = slices.DeleteFunc(u.pods, func(p podUsage) bool {
		return max(p.ranges[CPU].last, p.ranges[Memory].last, p.lastOOM) <= cutoff
	})
	if len(u.pods) < podCount {
		u.pods = append(u.onePod[:0], u.pods...)
		u.indexPods()
	}
	u.ooms = slices.DeleteFunc(u.ooms, func(o recordedOOM) bool { return o.at <= cutoff })
}

func (u *Usage) addCPU(pod *podUsage, at, millicores int64) error {
	order := pod.recordTime(CPU, at)
	if order == orderCovered {
		return ErrStale
	}
	if order == orderNewest {
		u.recentCPU.add(&pod.plateau, at, millicores)
	}
	u.counts[CPU].add(timeRange{at, at}, 1)
	u.latest = max(u.latest, at)
	return u.histograms[CPU].Add(float64(millicores), cpuWeight, time.Unix(0, at))
}

func (h *History) addMemory(w *workloadHistory, u *Usage, pod *podUsage, at, bytes int64) error {
	// A higher value for the time of the last sample corrects that sample.
	isCorrection := at == pod.ranges[Memory].last && bytes > pod.peak
	order := pod.recordTime(Memory, at)
	if order == orderCovered && !isCorrection {
		return ErrStale
	}
	if !isCorrection {
		u.counts[Memory].add(timeRange{at, at}, 1)
	}
	u.latest = max(u.latest, at)
	u.recent.add(at, bytes)
	if order == orderLate {
		length := h.resolveSettings(w, u.name).window
		if at < pod.window.end-length {
			return h.updateBackfillPeak(u, pod, length, at, bytes)
		}
	}
	err := h.updateWindowPeak(w, u, pod, at, bytes)
	pod.peak = max(pod.peak, bytes)
	return err
}

// updateWindowPeak keeps the pod's entry for its newest window at the highest value seen.
func (h *History) updateWindowPeak(w *workloadHistory, u *Usage, pod *podUsage, at, bytes int64) error {
	if at < pod.window.end {
		return h.raiseWindow(u, &pod.window, bytes)
	}
	if pod.window.end == unsetTime {
		pod.window.end = at
	}
	length := h.resolveSettings(w, u.name).window
	pod.window.end += ((at-pod.window.end)/length + 1) * length
	pod.window.counted, pod.peak = bytes, 0
	return u.histograms[Memory].Add(float64(bytes), peakWeight, time.Unix(0, pod.window.end))
}

// raiseWindow replaces the window's entry in the histogram if bytes is higher.
func (h *History) raiseWindow(u *Usage, window *memoryWindow, bytes int64) error {
	if bytes <= window.counted {
		return nil
	}
	previous := float64(window.counted)
	window.counted = bytes
	if h.buckets[Memory].Index(previous) == h.buckets[Memory].Index(float64(bytes)) {
		return nil
	}
	peaks, end := &u.histograms[Memory], time.Unix(0, window.end)
	return cmp.Or(peaks.Subtract(previous, peakWeight, end), peaks.Add(float64(bytes), peakWeight, end))
}
