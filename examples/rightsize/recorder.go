package main

import (
	"errors"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/autoscale/autoscale/internal/cmdutil/usagefile"
	"github.com/autoscale/autoscale/vpa"
)

// A recorder adds samples to a history and to backtests, and collects each series' result.
type recorder struct {
	recommender *vpa.Recommender
	history     *vpa.History
	// backtests is nil without -backtest. Each resource has its own, since it may come in its own file.
	backtests []*vpa.Backtest
	results   []result
}

func newRecorder(recommender *vpa.Recommender, withBacktest bool) (*recorder, error) {
	history, err := vpa.NewHistory(vpa.HistoryConfig{})
	if err != nil {
		return nil, err
	}
	r := &recorder{recommender: recommender, history: history}
	if !withBacktest {
		return r, nil
	}
	for range []vpa.Resource{vpa.CPU, vpa.Memory} {
		backtest, err := vpa.NewBacktest(recommender, vpa.HistoryConfig{})
		if err != nil {
			return nil, err
		}
		r.backtests = append(r.backtests, backtest)
	}
	return r, nil
}

// Add records a sample. The pods of a series share its history.
func (r *recorder) Add(key usagefile.SeriesKey, resource vpa.Resource, at time.Time, amount int64) error {
	err := r.history.AddOne(vpa.ContainerID{Autoscaler: key.Series, Pod: key.Pod}, resource, at, amount)
	if err == nil && r.backtests != nil {
		err = r.backtests[resource].AddPodSample(key.Series, key.Pod, resource, at, amount)
	}
	if err != nil && !errors.Is(err, vpa.ErrStale) {
		return err
	}
	return nil
}

// Finish adds a series' result, and frees its history.
func (r *recorder) Finish(series string, podCount int) error {
	var autoscaler vpa.Autoscaler
	autoscaler.Name = series
	recommendation, err := r.recommender.Recommend(r.history, &autoscaler, nil)
	if err != nil {
		return err
	}
	r.history.Forget(types.NamespacedName{Name: series})
	next := result{Series: series, PodCount: podCount, CPUReason: recommendation.Reason, MemoryReason: recommendation.Reason}
	for _, container := range recommendation.Containers {
		next.CPUMillicores, next.CPUReason = container.CPU.Target, container.CPU.Reason
		next.MemoryBytes, next.MemoryReason = container.Memory.Target, container.Memory.Reason
	}
	if r.backtests != nil {
		next.Backtest = &scores{r.backtests[vpa.CPU].Finish(series).CPU, r.backtests[vpa.Memory].Finish(series).Memory}
	}
	r.results = append(r.results, next)
	return nil
}
