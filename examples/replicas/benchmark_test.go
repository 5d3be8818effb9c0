package main

import (
	"flag"
	"fmt"
	"io"
	"math"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/autoscale/autoscale/hpa"
	"github.com/autoscale/autoscale/internal/cmdutil/cli"
)

var (
	tracePaths  = flag.String("traces", "", "comma-separated CSV `files` of unix_seconds,requests for BenchmarkHindsight")
	meanPods    = flag.Float64("mean-pods", 50, "sets the pod capacity, so that a trace's mean load needs this many pods")
	maxUnserved = flag.Float64("max-unserved", 0.001, "the limit of the predictive policy")
)

// BenchmarkHindsight compares predictive scaling with the best HPA: the one with the least idle
// capacity among all targets and windows that leave no more load unserved on the same trace. As
// that can be far below the limit, it also reports the best HPA at the limit.
func BenchmarkHindsight(b *testing.B) {
	if *tracePaths == "" {
		b.Skip("needs -traces")
	}
	for path := range strings.SplitSeq(*tracePaths, ",") {
		trace := hpa.Trace{WarmUp: defaultWarmUp}
		_, err := new(cli.Program).ReadText(path, nil, func(text io.Reader) (err error) {
			trace.Start, trace.Loads, err = readTrace(text)
			return err
		})
		require.NoError(b, err)
		for _, load := range trace.Loads {
			trace.PodCapacity += load / float64(len(trace.Loads)) / *meanPods
		}
		for _, trace.Startup = range []time.Duration{2 * time.Minute, 10 * time.Minute} {
			b.Run(fmt.Sprintf("%s/startup=%v", filepath.Base(path), trace.Startup), func(b *testing.B) {
				var predictive policyResult
				for b.Loop() {
					predictive, err = backtestPredictive(trace, *maxUnserved)
					require.NoError(b, err)
				}
				search := hindsightSearch{b, trace, map[hpaSettings]policyResult{}}
				bestIdle := search.findLowestIdle(predictive.UnservedFraction)
				b.ReportMetric(100*predictive.UnservedFraction, "unserved%")
				b.ReportMetric(100*predictive.IdleFraction, "idle%")
				b.ReportMetric(100*bestIdle, "hpa-idle%")
				b.ReportMetric(predictive.IdleFraction/bestIdle, "ratio")
				b.ReportMetric(100*search.findLowestIdle(*maxUnserved), "hpa-idle-at-limit%")
			})
		}
	}
}

type hpaSettings struct {
	targetPercent int32
	window        time.Duration
}

type hindsightSearch struct {
	t       require.TestingT
	trace   hpa.Trace
	results map[hpaSettings]policyResult
}

// findLowestIdle returns the lowest idle fraction of an HPA within maxUnserved, or infinity if there
// is none. For each window it bisects the target, as unserved load grows with it.
func (s *hindsightSearch) findLowestIdle(maxUnserved float64) float64 {
	lowest := math.Inf(1)
	for _, minutes := range []time.Duration{0, 2, 5, 10, 15, 30, 45, 60} {
		for low, high := int32(1), int32(100); low <= high; {
			target := (low + high) / 2
			if result := s.backtest(hpaSettings{target, minutes * time.Minute}); result.UnservedFraction <= maxUnserved {
				lowest, low = min(lowest, result.IdleFraction), target+1
			} else {
				high = target - 1
			}
		}
	}
	return lowest
}

func (s *hindsightSearch) backtest(settings hpaSettings) policyResult {
	result, isCached := s.results[settings]
	if !isCached {
		var err error
		result, err = backtestHPA(s.trace, settings.targetPercent, settings.window)
		require.NoError(s.t, err)
		s.results[settings] = result
	}
	return result
}
