package vpa

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
)

// warmUpDays is how many days of a series pass before the first is scored.
const warmUpDays = 2

// A Backtest replays usage through a recommender and scores what it would have
// recommended. Each series is one container, and its days count from its first
// sample. After two days of warm-up it is resized at the start of every day.
//
// The replay is open-loop: an overrun kills nothing, and so adds no OOM. A
// Backtest keeps one day of samples for each series, and is not safe for
// concurrent use.
type Backtest struct {
	recommender *Recommender
	history     *History
	series      map[string]*replay
	// last is the replay that was last added to.
	last *replay
}

// A Score sums up the scored days of one resource.
type Score struct {
	Days int `json:"days"`
	// Overruns counts the days whose peak was above the recommendation.
	Overruns int `json:"overruns"`
	// Slack is the days' mean of (recommendation − p95) / recommendation, each at least 0.
	Slack float64 `json:"slack"`
	// Recommended is the days' mean recommendation, in millicores or bytes.
	Recommended float64 `json:"recommended"`
}

// Plus returns the score of both sets of days together.
func (s Score) Plus(other Score) Score {
	if other.Days == 0 {
		return s
	}
	s.Days, s.Overruns = s.Days+other.Days, s.Overruns+other.Overruns
	fraction := float64(other.Days) / float64(s.Days)
	s.Slack += (other.Slack - s.Slack) * fraction
	s.Recommended += (other.Recommended - s.Recommended) * fraction
	return s
}

// A SeriesScore is the outcome of one series.
type SeriesScore struct {
	Series string `json:"series"`
	CPU    Score  `json:"cpu"`
	Memory Score  `json:"memory"`
}

type replay struct {
	name         string
	start, today int64
	workload     *workloadHistory
	usage        *Usage
	resources    [resourceCount]replayedResource
}

type replayedResource struct {
	last    int64
	lastPod string
	target  int64 // 0 while there is none
	today   []int64
	past    Score
}

// NewBacktest returns a backtest with a history of its own.
func NewBacktest(recommender *Recommender, config HistoryConfig) (*Backtest, error) {
	history, err := NewHistory(config)
	if err := cmp.Or(recommender.checkInitialized(), err); err != nil {
		return nil, err
	}
	return &Backtest{recommender: recommender, history: history, series: map[string]*replay{}}, nil
}

// Add replays the next sample of a series. Series may be interleaved, but each
// must come in order of time. The errors are those of [History.Add].
func (b *Backtest) Add(series string, s Sample) error {
	if err := s.validate(); err != nil {
		return err
	}
	return cmp.Or(b.AddOne(series, CPU, s.Time, s.CPUMillicores), b.AddOne(series, Memory, s.Time, s.MemoryBytes))
}

// AddOne is [Backtest.Add] for one resource.
func (b *Backtest) AddOne(series string, r Resource, t time.Time, amount int64) error {
	return b.AddPodSample(series, "", r, t, amount)
}

// AddPodSample is [Backtest.AddOne] for a series of several pods, which share one history and one size.
// Samples must come in order of time across the pods. A day overruns if any pod's peak is above the size.
func (b *Backtest) AddPodSample(series, pod string, r Resource, t time.Time, amount int64) error {
	if err := validateResourceSample(r, t, amount); err != nil {
		return err
	}
	at := t.UnixNano()
	if b.last == nil || b.last.name != series {
		if err := b.selectSeries(series, at); err != nil {
			return err
		}
	}
	p := b.last
	today, resource := (at-p.start)/int64(day), &p.resources[r]
	isRepeated := at == resource.last && pod == resource.lastPod
	if isRepeated || at < resource.last || at < p.start || today < p.today {
		return ErrStale
	}
	if today > p.today {
		p.today = today
		b.resize(p)
	}
	resource.last, resource.lastPod = at, pod
	err := b.history.addRecord(p.workload, p.usage, &record{pod: pod, at: at, resource: r, amount: amount})
	if err == nil && resource.target > 0 {
		resource.today = append(resource.today, amount)
	}
	return err
}

// selectSeries makes a series the last, and starts it at the given time if it is new.
func (b *Backtest) selectSeries(series string, at int64) error {
	b.last = b.series[series]
	if b.last != nil {
		return nil
	}
	w, u, err := b.history.findOrAddUsage(&ContainerID{Autoscaler: series})
	if err != nil {
		return err
	}
	b.last = &replay{name: series, start: at, workload: w, usage: u, resources: [...]replayedResource{{last: unsetTime}, {last: unsetTime}}}
	b.series[series] = b.last
	return nil
}

func (b *Backtest) resize(p *replay) {
	for r := range p.resources {
		resource := &p.resources[r]
		resource.past, resource.today = resource.score(), resource.today[:0]
	}
	if p.today < warmUpDays {
		return
	}
	var a Autoscaler
	a.Spec.Recommenders = []RecommenderSelector{{b.recommender.name}}
	for _, c := range b.recommender.recommend(b.history, p.workload, &Workload{Autoscaler: &a}, nil).Containers {
		p.resources[CPU].target, p.resources[Memory].target = c.CPU.Target, c.Memory.Target
	}
}

// Scores returns each series' score so far, in order of name. The last day
// counts even if it is not over.
func (b *Backtest) Scores() []SeriesScore {
	scores := make([]SeriesScore, 0, len(b.series))
	for _, name := range slices.Sorted(maps.Keys(b.series)) {
		scores = append(scores, b.series[name].score())
	}
	return scores
}

// Finish returns a series' score and forgets the series. An unknown one has no days.
func (b *Backtest) Finish(series string) SeriesScore {
	p := b.series[series]
	if p == nil {
		return SeriesScore{Series: series}
	}
	b.last = nil
	delete(b.series, series)
	b.history.Forget(types.NamespacedName{Name: series})
	return p.score()
}

func (p *replay) score() SeriesScore {
	return SeriesScore{p.name, p.resources[CPU].score(), p.resources[Memory].score()}
}

func (r *replayedResource) score() Score {
	n := len(r.today)
	if n == 0 {
		return r.past
	}
	slices.Sort(r.today)
	p95, peak := r.today[(95*n+99)/100-1], r.today[n-1]
	today := Score{Days: 1, Slack: max(0, float64(r.target-p95)/float64(r.target)), Recommended: float64(r.target)}
	if peak > r.target {
		today.Overruns = 1
	}
	return r.past.Plus(today)
}
