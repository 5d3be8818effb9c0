package vpa

import (
	"cmp"
	"errors"
	"maps"
	"math"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/autoscale/autoscale/internal/saturate"
	"github.com/autoscale/autoscale/internal/validation"
	"github.com/autoscale/autoscale/vpa/histogram"
)

// ErrStale says that a sample or an OOM was dropped because its time is already
// counted, or too old. Polling faster than the metrics change causes it; it is harmless.
var ErrStale = errors.New("repeated or out of order")

var errNoHistory = errors.New("history: required; create it with NewHistory")

const (
	day = 24 * time.Hour
	// Times are kept as Unix nanoseconds, from 1970 to 2099, or unsetTime.
	unsetTime      = -1
	maxUnixSeconds = 4102444800
	// The longest window that the API can express. It keeps a window's end within a histogram's times.
	maxWindow = math.MaxInt32 * time.Second
)

// HistoryConfig tunes a [History]. Its zero value means upstream's defaults.
type HistoryConfig struct {
	// CPUHalfLife and MemoryHalfLife are how long a sample takes to lose half
	// of its weight. The default is a day.
	CPUHalfLife, MemoryHalfLife time.Duration
	// MemoryWindow is the time over which each pod contributes one memory
	// peak. The default is a day.
	MemoryWindow time.Duration
	// Windows is for how many memory windows an idle container is kept, and an
	// OOM keeps the target raised. The default is 8.
	Windows int64
	// After an OOM the container is taken to need OOMBumpRatio times the size
	// that failed (default 1.2), and at least OOMMinBump bytes more (default 100Mi).
	OOMBumpRatio float64
	OOMMinBump   *int64
}

// A ContainerID names one container of one pod.
type ContainerID struct {
	// Namespace and Autoscaler name the [Autoscaler] that the pod belongs to.
	// All of its pods share one history for each container name.
	Namespace, Autoscaler string
	// Pod is any string that tells the autoscaler's pods apart.
	Pod       string
	Container string
}

// A Sample is a container's usage at one time, from 1970 to 2099. Amounts run
// from 0 to [MaxAmount].
type Sample struct {
	Time          time.Time
	CPUMillicores int64
	MemoryBytes   int64
}

// A History holds the usage of any number of workloads. Create it with
// [NewHistory]. It is not safe for concurrent use, except that recommendations,
// Save and Export may run together while nothing changes it.
type History struct {
	defaults  memorySettings
	buckets   [resourceCount]*histogram.Buckets
	halfLives [resourceCount]time.Duration
	workloads map[types.NamespacedName]*workloadHistory
	// Samples mostly come workload by workload, so the last one found is cached.
	lastKey types.NamespacedName
	last    *workloadHistory
}

type workloadHistory struct {
	containers []*Usage // by name
	// twoContainers backs containers until there is a third, which saves a cache miss.
	twoContainers [2]*Usage
	overrides     []override
}

func newWorkloadHistory() *workloadHistory {
	w := &workloadHistory{}
	w.containers = w.twoContainers[:0]
	return w
}

type memorySettings struct {
	window, retention int64
	oomRatio          float64
	oomMinBump        int64
	windows           int64
}

// An override is what one container policy says of the history.
type override struct {
	Container     string `json:"container"`
	WindowSeconds int32  `json:"windowSeconds,omitzero"`
	Windows       int64  `json:"windows,omitzero"`
	OOMRatioMilli int64  `json:"oomRatioMilli,omitzero"`
	OOMMinBump    *int64 `json:"oomMinBump,omitzero"`
}

// NewHistory returns an empty history.
func NewHistory(config HistoryConfig) (*History, error) {
	h := &History{
		defaults: memorySettings{
			window:     int64(cmp.Or(config.MemoryWindow, day)),
			windows:    cmp.Or(config.Windows, 8),
			oomRatio:   cmp.Or(config.OOMBumpRatio, 1.2),
			oomMinBump: ptr.Deref(config.OOMMinBump, 100<<20),
		},
		halfLives: [...]time.Duration{cmp.Or(config.CPUHalfLife, day), cmp.Or(config.MemoryHalfLife, day)},
		workloads: map[types.NamespacedName]*workloadHistory{},
	}
	var c validation.Checker
	c.InRange(nil, "CPUHalfLife", h.halfLives[CPU], time.Second, histogram.MaxHalfLife)
	c.InRange(nil, "MemoryHalfLife", h.halfLives[Memory], time.Second, histogram.MaxHalfLife)
	c.InRange(nil, "MemoryWindow", time.Duration(h.defaults.window), time.Second, maxWindow)
	c.AtLeast(nil, "Windows", h.defaults.windows, 1)
	c.AtLeast(nil, "OOMBumpRatio", h.defaults.oomRatio, 1)
	c.NonNegative(nil, "OOMMinBump", h.defaults.oomMinBump)
	if err := toError(withFieldPrefix("HistoryConfig", c.Errors)); err != nil {
		return nil, err
	}
	buckets, err := newBuckets()
	if err != nil {
		return nil, err
	}
	h.buckets = buckets
	return h, nil
}

// Add records a sample of both resources. It returns [ErrStale] if either was
// dropped as stale. After any other error nothing was recorded.
//
// Older history may be loaded after live samples, in order of time. A pod's sample
// counts if it precedes the pod's others or falls in a gap of over an hour.
//
// A sample that is dated over two days after its container's latest does not count
// until its time is confirmed: by [History.Expire], or by samples that continue
// from it for ten minutes.
func (h *History) Add(id ContainerID, s Sample) error {
	if err := s.validate(); err != nil {
		return err
	}
	w, u, err := h.findOrAddUsage(&id)
	if err != nil {
		return err
	}
	at := s.Time.UnixNano()
	return cmp.Or(
		h.addRecord(w, u, &record{pod: id.Pod, at: at, resource: CPU, amount: s.CPUMillicores}),
		h.addRecord(w, u, &record{pod: id.Pod, at: at, resource: Memory, amount: s.MemoryBytes}))
}

// AddOne is [History.Add] for sources that report each resource separately.
func (h *History) AddOne(id ContainerID, r Resource, at time.Time, amount int64) error {
	if err := validateResourceSample(r, at, amount); err != nil {
		return err
	}
	w, u, err := h.findOrAddUsage(&id)
	if err != nil {
		return err
	}
	return h.addRecord(w, u, &record{pod: id.Pod, at: at.UnixNano(), resource: r, amount: amount})
}

// Configure adopts the OOM and memory-window settings of an autoscaler's
// container policies for what is recorded from now on. Call it when the
// autoscaler is created or changed.
func (h *History) Configure(a *Autoscaler) error {
	if err := cmp.Or(h.checkInitialized(), a.Validate()); err != nil {
		return err
	}
	var overrides []override
	needed := false
	for _, p := range a.Spec.containerPolicies() {
		o := override{
			Container:     p.ContainerName,
			WindowSeconds: ptr.Deref(p.MemoryAggregationIntervalSeconds, 0),
			Windows:       ptr.Deref(p.MemoryAggregationIntervalCount, 0),
		}
		if p.OOMBumpUpRatio != nil {
			o.OOMRatioMilli = saturate.Milli(*p.OOMBumpUpRatio)
		}
		if p.OOMMinBumpUp != nil {
			o.OOMMinBump = new(saturate.Value(*p.OOMMinBumpUp))
		}
		needed = needed || o != override{Container: p.ContainerName}
		overrides = append(overrides, o)
	}
	if needed {
		h.findOrAddWorkload(a.Namespace, a.Name).overrides = overrides
	} else if w := h.workloads[a.key()]; w != nil {
		w.overrides = nil
	}
	return nil
}

// Expire forgets the containers that have been idle for [HistoryConfig.Windows]
// memory windows, and the pods that have had no sample for as long. It also counts the
// unconfirmed samples that now confirms, and drops the others. Call it at least hourly.
func (h *History) Expire(now time.Time) {
	h.last = nil
	maps.DeleteFunc(h.workloads, func(_ types.NamespacedName, w *workloadHistory) bool {
		w.containers = slices.DeleteFunc(w.containers, func(u *Usage) bool {
			h.resolveUnconfirmed(w, u, now)
			retention := h.resolveSettings(w, u.name).retention
			u.dropBefore(u.latest - retention)
			return now.Sub(time.Unix(0, u.latest)) >= time.Duration(retention)
		})
		return len(w.containers) == 0 && w.overrides == nil
	})
}

// Forget drops all that is known of a deleted autoscaler.
func (h *History) Forget(autoscaler types.NamespacedName) {
	h.last = nil
	delete(h.workloads, autoscaler)
}

func (a *Autoscaler) key() types.NamespacedName {
	return types.NamespacedName{Namespace: a.Namespace, Name: a.Name}
}

func (h *History) checkInitialized() error {
	if h == nil || h.workloads == nil {
		return errNoHistory
	}
	return nil
}

func (h *History) findOrAddWorkload(namespace, name string) *workloadHistory {
	if h.last != nil && name == h.lastKey.Name && namespace == h.lastKey.Namespace {
		return h.last
	}
	key := types.NamespacedName{Namespace: namespace, Name: name}
	w := h.workloads[key]
	if w == nil {
		w = newWorkloadHistory()
		h.workloads[key] = w
	}
	h.lastKey, h.last = key, w
	return w
}

// findOrAddUsage returns the history of a container name, and of its workload.
func (h *History) findOrAddUsage(id *ContainerID) (*workloadHistory, *Usage, error) {
	if err := h.checkInitialized(); err != nil {
		return nil, nil, err
	}
	w := h.findOrAddWorkload(id.Namespace, id.Autoscaler)
	for _, u := range w.containers {
		if u.name == id.Container {
			return w, u, nil
		}
	}
	u := &Usage{}
	if err := h.resetUsage(u, id.Container); err != nil {
		return nil, nil, err
	}
	index, _ := slices.BinarySearchFunc(w.containers, u, compareUsageNames)
	w.containers = slices.Insert(w.containers, index, u)
	return w, u, nil
}

func compareUsageNames(a, b *Usage) int { return cmp.Compare(a.name, b.name) }

func (h *History) resolveSettings(w *workloadHistory, container string) memorySettings {
	var o override
	for _, candidate := range w.overrides {
		if candidate.Container == container || candidate.Container == AnyContainer && o.Container == "" {
			o = candidate
		}
	}
	s := memorySettings{
		window:     cmp.Or(int64(o.WindowSeconds)*int64(time.Second), h.defaults.window),
		windows:    cmp.Or(o.Windows, h.defaults.windows),
		oomRatio:   cmp.Or(float64(o.OOMRatioMilli)/1000, h.defaults.oomRatio),
		oomMinBump: ptr.Deref(o.OOMMinBump, h.defaults.oomMinBump),
	}
	s.retention = saturate.Mul(s.window, s.windows)
	return s
}
