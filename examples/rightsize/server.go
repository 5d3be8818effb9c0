package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"maps"
	"net/http"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/autoscale/autoscale/internal/cmdutil/cli"
	"github.com/autoscale/autoscale/internal/cmdutil/usagefile"
	"github.com/autoscale/autoscale/vpa/prometheus"
)

// requestTimeout exceeds Prometheus' default query timeout of 2 minutes, so that its own error is reported.
const requestTimeout = 150 * time.Second

// serverOptions holds the flags for reading from a Prometheus server.
type serverOptions struct {
	url, tokenFile string
	namespaces     []string
	config         prometheus.Config
}

func (o *serverOptions) registerFlags(flags *flag.FlagSet) {
	o.config.MatchLabels = map[string]string{}
	flags.StringVar(&o.url, "prometheus-url", "", "`URL` of a Prometheus server to read usage from")
	flags.StringVar(&o.tokenFile, "prometheus-token-file", "", "`file` with a bearer token for -prometheus-url")
	flags.DurationVar(&o.config.Lookback, "prometheus-lookback", 8*24*time.Hour, "how much history to read from -prometheus-url")
	flags.DurationVar(&o.config.Step, "prometheus-step", 5*time.Minute, "interval between the samples from -prometheus-url")
	flags.Func("prometheus-namespace", "`namespace` to read from -prometheus-url; repeatable (default all)", func(namespace string) error {
		o.namespaces = append(o.namespaces, namespace)
		return nil
	})
	flags.Func("prometheus-label", "`name=value` that the series from -prometheus-url must have; repeatable", func(text string) error {
		name, value, found := strings.Cut(text, "=")
		if !found {
			return errors.New("expected name=value")
		}
		o.config.MatchLabels[name] = value
		return nil
	})
}

func (o *serverOptions) newSource() (*prometheus.Source, error) {
	config := o.config
	config.HTTPClient = &http.Client{Timeout: requestTimeout}
	if o.tokenFile != "" {
		token, err := os.ReadFile(o.tokenFile)
		if err != nil {
			return nil, err
		}
		config.BearerToken = strings.TrimSpace(string(token))
	}
	return prometheus.New(o.url, config)
}

// readServer records the usage of each namespace in turn.
func readServer(program *cli.Program, options *serverOptions, grouping usagefile.Grouping, recorder *recorder) error {
	source, err := options.newSource()
	if err != nil {
		return err
	}
	ctx, now := context.Background(), program.NowOr(time.Now())
	namespaces := slices.Compact(slices.Sorted(slices.Values(options.namespaces)))
	if namespaces == nil {
		namespaces, err = source.ListNamespaces(ctx, now)
		if err != nil {
			return err
		}
	}
	for i, namespace := range namespaces {
		program.Notef("reading namespace %s (%d of %d)", namespace, i+1, len(namespaces))
		keys := map[usagefile.SeriesKey]bool{}
		err := source.ReadUsage(ctx, namespace, now, func(sample prometheus.Sample) error {
			key := usagefile.SeriesKey{Series: namespace + "/" + sample.Workload + "/" + sample.Container, Pod: sample.Pod}
			if grouping == usagefile.GroupByPod {
				key = usagefile.SeriesKey{Series: namespace + "/" + sample.Pod + "/" + sample.Container}
			}
			keys[key] = true
			return recorder.Add(key, sample.Resource, sample.Time, sample.Amount)
		})
		if err != nil {
			return err
		}
		if err := finishAllSeries(recorder, keys); err != nil {
			return err
		}
	}
	if recorder.results == nil {
		return fmt.Errorf("no cAdvisor metrics in the %v before %s", options.config.Lookback, now.Format(time.RFC3339))
	}
	return nil
}

func finishAllSeries(recorder *recorder, keys map[usagefile.SeriesKey]bool) error {
	podCounts := map[string]int{}
	for key := range keys {
		if key.Pod == "" {
			podCounts[key.Series] = 0
		} else {
			podCounts[key.Series]++
		}
	}
	for _, series := range slices.Sorted(maps.Keys(podCounts)) {
		if err := recorder.Finish(series, podCounts[series]); err != nil {
			return err
		}
	}
	return nil
}
