// Replicas says what each HorizontalPodAutoscaler in a snapshot of a cluster would
// do, and why. With -requests, it replays a load through an HPA and through predictive scaling.
package main

import (
	_ "embed"
	"flag"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/autoscale/autoscale/hpa"
	"github.com/autoscale/autoscale/internal/cmdutil/cli"
)

const help = `
replicas says what each HorizontalPodAutoscaler in a snapshot would do, and why.
Without -cluster it runs on a synthetic sample. To take a snapshot:

  {
    kubectl get hpa,deployments,statefulsets,replicasets,pods -A -o json
    kubectl get --raw /apis/metrics.k8s.io/v1beta1/pods
    # For each Pods, Object and External metric, if you have any:
    kubectl get --raw '/apis/custom.metrics.k8s.io/v1beta2/namespaces/NAMESPACE/pods/*/METRIC'
    kubectl get --raw /apis/custom.metrics.k8s.io/v1beta2/namespaces/NAMESPACE/RESOURCE/NAME/METRIC
    kubectl get --raw /apis/external.metrics.k8s.io/v1beta1/namespaces/NAMESPACE/METRIC
  } > cluster.json

If a metric has a selector, add it to the address: ?metricLabelSelector=KEY%3DVALUE
for a Pods or Object metric, and ?labelSelector=KEY%3DVALUE for an External one.

Without -now, the time is that of the snapshot's newest metric.

With -requests, it replays a trace through an HPA and through predictive scaling,
and compares their replica-hours and unserved requests:

  replicas -requests requests.csv -pod-capacity 100 -startup 2m -report report.html
`

//go:embed sample.yaml
var sample []byte

// A result is one autoscaler's decision.
type result struct {
	Name        string     `json:"name"`
	Current     int32      `json:"current"`
	Recommended int32      `json:"recommended"`
	Desired     int32      `json:"desired"`
	Reason      hpa.Reason `json:"reason"`
	Explanation []string   `json:"explanation"`
}

func main() {
	os.Exit(cli.Run("replicas", os.Args[1:], os.Stdin, os.Stdout, os.Stderr, run))
}

func run(program *cli.Program) error {
	path := program.Flags.String("cluster", "", "read the snapshot from this JSON or YAML `file`, or - for standard input")
	var options backtestOptions
	options.addFlags(program.Flags)
	if err := program.Parse(help); err != nil {
		return err
	}
	if err := checkFlagsMatchMode(program.Flags, options.requestsPath != ""); err != nil {
		return err
	}
	if options.requestsPath != "" {
		return runBacktest(program, &options)
	}
	return runSnapshot(program, *path)
}

// checkFlagsMatchMode rejects a flag that would have no effect.
func checkFlagsMatchMode(flags *flag.FlagSet, isBacktest bool) (err error) {
	flags.Visit(func(f *flag.Flag) {
		isSnapshotFlag := f.Name == "cluster" || f.Name == "now"
		switch {
		case f.Name == "o" || f.Name == "requests":
		case isBacktest && isSnapshotFlag:
			err = fmt.Errorf("-%s cannot be used with -requests", f.Name)
		case !isBacktest && !isSnapshotFlag:
			err = fmt.Errorf("-%s needs -requests", f.Name)
		}
	})
	return err
}

func runSnapshot(program *cli.Program, path string) error {
	input, err := program.Open(path, sample)
	if err != nil {
		return err
	}
	defer input.Close()
	cluster, err := readSnapshot(input.Name, input)
	if err != nil {
		return err
	}
	program.Notef("Read %s from %s.", cluster.counts, input.Name)
	if len(cluster.autoscalers) == 0 {
		program.Notef("%s has no HorizontalPodAutoscaler (-h shows how to take a snapshot)", input.Name)
	}

	now := program.NowOr(cluster.metrics.newestOr(time.Now()))
	results := make([]result, len(cluster.autoscalers))
	for i, scaler := range cluster.autoscalers {
		results[i], err = decide(cluster, scaler, now)
		if err != nil {
			return fmt.Errorf("%s: HorizontalPodAutoscaler %q: %w", input.Name, getName(scaler), err)
		}
	}
	return program.Print(results, func(table *cli.Table) { printResults(table, results) })
}

func decide(cluster *snapshot, scaler *autoscaler, now time.Time) (result, error) {
	autoscaler, err := hpa.New(scaler.Spec, hpa.Config{})
	if err != nil {
		return result{}, err
	}
	target, err := cluster.getTarget(scaler)
	if err != nil {
		return newMissingTargetResult(scaler, err), nil
	}

	observation := hpa.Observation{Now: now, Replicas: target.replicas(), StatusReplicas: target.Status.Replicas, Conditions: scaler.Status.Conditions}
	observation.Pods, observation.PodsErr = cluster.getPods(scaler)
	for _, metric := range autoscaler.Metrics() {
		observation.Readings = append(observation.Readings, cluster.metrics.read(metric.Spec(), getName(scaler).Namespace, observation.Pods))
	}
	// A snapshot has no history, so this decides as a controller that just started.
	decision, err := autoscaler.Decide(observation, &hpa.History{})
	if err != nil {
		return result{}, err
	}
	pods, err := describeUnmeasuredPods(decision, observation)
	return result{getName(scaler).String(), decision.Current, decision.Recommended, decision.Desired, decision.Reason, append(decision.Explain(), pods...)}, err
}

// newMissingTargetResult is a result and no error, as real clusters have such autoscalers.
func newMissingTargetResult(scaler *autoscaler, cause error) result {
	count := scaler.Status.CurrentReplicas
	return result{getName(scaler).String(), count, count, count, "FailedGetScale", []string{cause.Error()}}
}

// describeUnmeasuredPods returns a line for each reason why some metric did not measure a pod.
func describeUnmeasuredPods(decision hpa.Decision, observation hpa.Observation) (lines []string, err error) {
	pods := map[hpa.Reason][]string{}
	for i, proposal := range decision.Proposals {
		if observation.Readings[i].Err != nil || proposal.Pods == (hpa.PodCounts{}) {
			continue
		}
		verdicts, err := proposal.Metric.Verdicts(observation)
		if err != nil {
			return nil, err
		}
		for _, verdict := range verdicts {
			if verdict.Class != hpa.Ready {
				pods[verdict.Reason] = append(pods[verdict.Reason], verdict.Pod)
			}
		}
	}
	const shown = 3
	for _, reason := range slices.Sorted(maps.Keys(pods)) {
		names := slices.Compact(slices.Sorted(slices.Values(pods[reason])))
		line := fmt.Sprintf("not measured (%s): %s", reason, strings.Join(names[:min(shown, len(names))], ", "))
		if len(names) > shown {
			line += fmt.Sprintf(" and %d more", len(names)-shown)
		}
		lines = append(lines, line)
	}
	return lines, nil
}

func printResults(table *cli.Table, results []result) {
	table.Row("NAME", "CURRENT", "RECOMMENDED", "DESIRED", "REASON")
	for _, r := range results {
		table.Row(r.Name, r.Current, r.Recommended, r.Desired, r.Reason)
	}
	for _, r := range results {
		table.Linef("")
		table.Linef("%s", r.Name)
		for _, line := range r.Explanation {
			table.Linef("  %s", line)
		}
	}
	if slices.ContainsFunc(results, func(r result) bool {
		return r.Reason == hpa.ReasonScaleDownStabilized || r.Reason == hpa.ReasonScaleUpStabilized
	}) {
		table.Linef("")
		table.Linef("A snapshot has no history, so each window starts with the current count in it.")
		table.Linef("If the load lasts for the window, the count moves toward RECOMMENDED.")
	}
}
