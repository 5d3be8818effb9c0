package main

import (
	"context"
	"runtime/debug"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/autoscale/autoscale/internal/peers/childprocess"
	"github.com/autoscale/autoscale/nodegroup/simulator"
)

// A job is one contender on one scenario.
type job struct {
	Scenario  scenario
	Contender string
}

// A result holds a job's figures. Cost to NodesLaunched leave out the timeline's warm-up.
type result struct {
	Scenario            string  `json:"scenario"`
	Contender           string  `json:"contender"`
	Cost                float64 `json:"cost"`
	LowerBound          float64 `json:"lowerBound"`
	Evictions           int     `json:"evictions"`
	UnavailablePodHours float64 `json:"unavailablePodHours"`
	NodesLaunched       int     `json:"nodesLaunched"`
	// CPUSeconds is the process's CPU time during the autoscaler's steps.
	CPUSeconds     float64 `json:"cpuSeconds"`
	PeakNodeCount  int     `json:"peakNodeCount"`
	FinalNodeCount int     `json:"finalNodeCount"`
	// FinalPendingPodCount includes the pods whose nodes are still starting.
	FinalPendingPodCount int `json:"finalPendingPodCount"`
	ViolationCount       int `json:"violationCount"`
}

// gcPercent is GOGC for every contender. At the default of 100, collecting a small heap takes a
// quarter of the peers' CPU time.
const gcPercent = 400

// serveIfChild does not return in a child process. It runs the job in a synctest bubble, which
// Cluster Autoscaler needs and which only package testing can start.
func serveIfChild() {
	childprocess.Serve(func(j job, exit func(result, error)) {
		debug.SetGCPercent(gcPercent)
		runInBubble := func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) { exit(j.run(t.Context())) })
		}
		matchAll := func(_, _ string) (bool, error) { return true, nil }
		testing.Main(matchAll, []testing.InternalTest{{Name: "loopbench", F: runInBubble}}, nil, nil)
	})
}

func (j job) run(ctx context.Context) (result, error) {
	contender, err := findContender(j.Contender)
	if err != nil {
		return result{}, err
	}
	timeline, err := j.Scenario.loadTimeline()
	if err != nil {
		return result{}, err
	}
	cluster, err := timeline.NewCluster(simulator.Config{Tick: tick})
	if err != nil {
		return result{}, err
	}
	autoscaler, err := contender.newAutoscaler(ctx, cluster)
	if err != nil {
		return result{}, err
	}
	meter := &meteredAutoscaler{cluster: cluster, autoscaler: autoscaler}
	if err := cluster.Run(ctx, meter, timeline.Duration); err != nil {
		return result{}, err
	}
	bound, err := timeline.LowerBound(ctx)
	if err != nil {
		return result{}, err
	}
	results := cluster.Results()
	return result{
		Scenario:             j.Scenario.String(),
		Contender:            j.Contender,
		Cost:                 results.Cost,
		LowerBound:           bound.Total,
		Evictions:            results.Evictions,
		UnavailablePodHours:  results.UnavailablePodHours,
		NodesLaunched:        results.NodesLaunched,
		CPUSeconds:           meter.cpuTime.Seconds(),
		PeakNodeCount:        meter.peakNodeCount,
		FinalNodeCount:       meter.nodeCount,
		FinalPendingPodCount: len(cluster.PendingPods()),
		ViolationCount:       len(results.Violations),
	}, nil
}

// A meteredAutoscaler records the CPU time of an autoscaler's steps, and the number of nodes before each.
type meteredAutoscaler struct {
	cluster    *simulator.Cluster
	autoscaler simulator.Autoscaler

	cpuTime                  time.Duration
	nodeCount, peakNodeCount int
}

func (m *meteredAutoscaler) Step(ctx context.Context) error {
	nodes, err := m.cluster.Nodes(ctx)
	if err != nil {
		return err
	}
	m.nodeCount = len(nodes)
	m.peakNodeCount = max(m.peakNodeCount, m.nodeCount)
	before, err := readCPUTime()
	if err != nil {
		return err
	}
	if err := m.autoscaler.Step(ctx); err != nil {
		return err
	}
	after, err := readCPUTime()
	m.cpuTime += after - before
	return err
}

// readCPUTime returns the user and system time of this process.
func readCPUTime() (time.Duration, error) {
	var usage syscall.Rusage
	err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano()), err
}
