package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	strictjson "sigs.k8s.io/json"

	"github.com/autoscale/autoscale/internal/cmdutil/manifest"
)

// The limits that the help states.
const (
	maxDays      = 100
	maxRows      = 10_000_000
	maxWorkloads = 100
	maxGroups    = 50
	maxEpisodes  = 100
	maxReplicas  = 150_000
	maxNodes     = 5_000
	maxNameBytes = 253
)

// A scenario is what is simulated. sample.yaml explains its fields.
type scenario struct {
	Days            float64          `json:"days"`
	Load            loadSpec         `json:"load"`
	SpotOutages     []episode        `json:"spotOutages"`
	Consolidate     bool             `json:"consolidate"`
	ScaleDownWindow *metav1.Duration `json:"scaleDownWindow"`
	Workloads       []workloadSpec   `json:"workloads"`
	Groups          []groupSpec      `json:"groups"`
}

type loadSpec struct {
	Low     float64  `json:"low"`
	High    float64  `json:"high"`
	Weekend *float64 `json:"weekend"`
	Noise   float64  `json:"noise"`
	Spikes  []spike  `json:"spikes"`
}

// An episode is an interval of time, counted from the start.
type episode struct {
	After metav1.Duration `json:"after"`
	Lasts metav1.Duration `json:"lasts"`
}

type spike struct {
	episode
	Factor float64 `json:"factor"`
}

type workloadSpec struct {
	Name                string  `json:"name"`
	CPUMillisPerRequest float64 `json:"cpuMillisPerRequest"`
	CPUMillicores       int64   `json:"cpuMillicores"`
	MemoryMiB           int64   `json:"memoryMiB"`
	MemoryUsedMiB       int64   `json:"memoryUsedMiB"`
	TargetPercent       int32   `json:"targetPercent"`
	SpotPercent         int32   `json:"spotPercent"`
	MinReplicas         int32   `json:"minReplicas"`
	MaxReplicas         int32   `json:"maxReplicas"`
}

type groupSpec struct {
	Name          string  `json:"name"`
	Spot          bool    `json:"spot"`
	CPUMillicores int64   `json:"cpuMillicores"`
	MemoryMiB     int64   `json:"memoryMiB"`
	HourlyPrice   float64 `json:"hourlyPrice"`
	MaxSize       int     `json:"maxSize"`
}

func (e episode) covers(elapsed time.Duration) bool {
	return elapsed >= e.After.Duration && elapsed-e.After.Duration < e.Lasts.Duration
}

func (s *scenario) read(r io.Reader) error {
	data, err := manifest.JSON(r)
	if err != nil {
		return err
	}
	unknown, err := strictjson.UnmarshalStrict(data, s)
	if err != nil {
		return err
	}
	if len(unknown) > 0 {
		return unknown[0]
	}
	return s.validate()
}

func (s *scenario) validate() error {
	err := cmp.Or(
		checkRange("the number of workloads", len(s.Workloads), 1, maxWorkloads),
		checkRange("the number of groups", len(s.Groups), 1, maxGroups),
		checkRange("days", s.Days, 0.01, maxDays),
		checkRange("scaleDownWindow", s.scaleDownWindow(), 0, time.Hour),
		checkRange("load.low", s.Load.Low, 0, 1e9),
		checkRange("load.high", s.Load.High, max(s.Load.Low, 0.001), 1e9),
		checkRange("load.weekend", s.Load.weekend(), 0, 100),
		checkRange("load.noise", s.Load.Noise, 0, 1),
		checkRange("the number of spikes and outages", len(s.Load.Spikes)+len(s.SpotOutages), 0, maxEpisodes),
		validateEach("load.spikes", s.Load.Spikes, spike.validate),
		validateEach("spotOutages", s.SpotOutages, episode.validate),
		validateEach("workloads", s.Workloads, s.validateWorkload),
		validateEach("groups", s.Groups, groupSpec.validate),
		validateNames("workloads", s.Workloads, func(w workloadSpec) string { return w.Name }),
		validateNames("groups", s.Groups, func(g groupSpec) string { return g.Name }),
	)
	replicas := 0
	for _, w := range s.Workloads {
		replicas += int(w.MaxReplicas)
	}
	if !slices.ContainsFunc(s.Groups, func(g groupSpec) bool { return !g.Spot }) {
		err = cmp.Or(err, errors.New("groups: all are spot, and the add-on and the fallback need one that is not"))
	}
	return cmp.Or(err, checkRange("the sum of maxReplicas", replicas, 1, maxReplicas))
}

func (s *scenario) scaleDownWindow() time.Duration {
	return cmp.Or(s.ScaleDownWindow, &metav1.Duration{Duration: 5 * time.Minute}).Duration
}

func (l loadSpec) weekend() float64 { return *cmp.Or(l.Weekend, new(1.0)) }

func (e episode) validate() error {
	return cmp.Or(checkRange("after", e.After.Duration, 0, maxDays*day), checkRange("lasts", e.Lasts.Duration, tick, maxDays*day))
}

func (s spike) validate() error {
	return cmp.Or(s.episode.validate(), checkRange("factor", s.Factor, 0.001, 100))
}

func (s *scenario) validateWorkload(w workloadSpec) error {
	err := cmp.Or(
		checkRange("cpuMillisPerRequest", w.CPUMillisPerRequest, 0.001, 1e6),
		checkRange("cpuMillicores", w.CPUMillicores, 10, 1e7),
		checkRange("memoryMiB", w.MemoryMiB, 1, 1e7),
		checkRange("memoryUsedMiB", w.MemoryUsedMiB, 1, 1e7),
		// A pod uses no more than it requests, so a higher target is within the tolerance of full load.
		checkRange("targetPercent", w.TargetPercent, 1, 90),
		checkRange("spotPercent", w.SpotPercent, 0, 100),
		checkRange("minReplicas", w.MinReplicas, 1, maxReplicas),
		checkRange("maxReplicas", w.MaxReplicas, w.MinReplicas, maxReplicas),
	)
	if err == nil && w.SpotPercent > 0 && !slices.ContainsFunc(s.Groups, func(g groupSpec) bool { return g.Spot }) {
		return fmt.Errorf("spotPercent is %d, but no group is spot", w.SpotPercent)
	}
	if err == nil && !slices.ContainsFunc(s.Groups, func(g groupSpec) bool { return g.CPUMillicores >= w.CPUMillicores && g.MemoryMiB >= w.MemoryMiB }) {
		return errors.New("no group's nodes have the cpuMillicores and memoryMiB that it requests")
	}
	return err
}

func (g groupSpec) validate() error {
	return cmp.Or(
		checkRange("cpuMillicores", g.CPUMillicores, 1, 1e7),
		checkRange("memoryMiB", g.MemoryMiB, 1, 1e8),
		checkRange("hourlyPrice", g.HourlyPrice, 0.0001, 1e6),
		checkRange("maxSize", g.MaxSize, 1, maxNodes),
	)
}

func validateEach[T any](field string, list []T, validate func(T) error) error {
	for i, item := range list {
		if err := validate(item); err != nil {
			return fmt.Errorf("%s[%d]: %w", field, i, err)
		}
	}
	return nil
}

func validateNames[T any](field string, list []T, nameOf func(T) string) error {
	taken := map[string]bool{}
	return validateEach(field, list, func(item T) error {
		name := nameOf(item)
		if taken[name] {
			return fmt.Errorf("the name %q is taken", name)
		}
		taken[name] = true
		return checkRange("the length of name", len(name), 1, maxNameBytes)
	})
}

// checkRange also refuses NaN.
func checkRange[T ~int | ~int32 | ~int64 | ~float64](field string, value, least, most T) error {
	if value >= least && value <= most {
		return nil
	}
	return fmt.Errorf("%s is %v: expected %v to %v", field, value, least, most)
}
