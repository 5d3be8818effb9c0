package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/autoscale/autoscale/binpack"
	"github.com/autoscale/autoscale/binpack/kubescheduler"
	"github.com/autoscale/autoscale/internal/peers/packbench/scenario"
	"github.com/autoscale/autoscale/internal/peers/report"
	"github.com/autoscale/autoscale/internal/sliceutil"
	"github.com/autoscale/autoscale/nodegroup"
)

type timedPass struct {
	report.Spent
	plan  *nodegroup.Plan
	state nodegroup.State
}

// A churn is a cluster in which pods end and others start.
type churn struct {
	seen     nodegroup.Observation
	random   *rand.Rand
	planner  *nodegroup.Planner
	original []*corev1.Pod
}

// passes compares a first pass, which builds its cluster, with later ones on a cluster that is kept
// up to date. Those are timed with the first pass's state, whose nodes are on their way, as in a
// running controller, and with an empty state, so that they decide the whole scale-up again.
func (b *bench) passes(ctx context.Context, label string, s *scenario.Scenario) (err error) {
	c := &churn{seen: s.Observe(time.Now()), random: rand.New(rand.NewPCG(1, 0))}
	c.original = c.seen.Objects.Pods
	if c.planner, err = nodegroup.New(nodegroup.Config{}); err != nil {
		return err
	}
	first, err := c.fresh(ctx, nodegroup.State{})
	if err != nil {
		return err
	}
	if b.verify {
		if err := kubescheduler.Verify(ctx, c.seen.Objects, first.plan.Packing, kubescheduler.Config{}); err != nil {
			return err
		}
	}
	if b.first == 0 {
		b.first = first.Time
	}
	cells := []string{label, fmt.Sprint(len(s.Nodes)), fmt.Sprint(len(c.seen.Objects.Pods)), report.Duration(first.Time), report.Times(first.Time, b.first)}
	for _, state := range []nodegroup.State{first.state, {}} {
		kept, err := c.kept(ctx, state)
		if err != nil {
			return err
		}
		fresh, err := c.fresh(ctx, state)
		if err != nil {
			return err
		}
		if summary(fresh.plan) != summary(kept.plan) {
			return errors.New("the plan on the kept cluster is not that of a fresh pass")
		}
		cells = append(cells, report.Duration(fresh.Time), report.Duration(kept.Time), report.Times(kept.Time, fresh.Time))
	}
	b.start("Passes", "Scenario", "Nodes", "Pods", "First pass", "Against the first row",
		"Next pass, fresh", "Next pass, kept", "Share", "Without state, fresh", "Without state, kept", "Share")
	report.Row(b.out, cells...)
	return nil
}

func (c *churn) fresh(ctx context.Context, state nodegroup.State) (timed timedPass, err error) {
	timed.Spent, err = report.Sample(func() (report.Spent, error) {
		return report.Measure(func() (err error) {
			timed.plan, timed.state, err = c.planner.Plan(ctx, c.seen, state)
			return err
		})
	})
	return timed, err
}

// kept times the updates to the cluster as well as the pass. Each run changes other pods of the
// original cluster, and the last run's changes stay in the observation.
func (c *churn) kept(ctx context.Context, state nodegroup.State) (timed timedPass, err error) {
	c.seen.Objects.Pods = c.original
	cluster, err := binpack.NewCluster(c.seen.Objects, binpack.ClusterConfig{})
	if err != nil {
		return timed, err
	}
	var ended, started []*corev1.Pod
	timed.Spent, err = report.Sample(func() (report.Spent, error) {
		if err := update(cluster, started, ended); err != nil {
			return report.Spent{}, err
		}
		ended, started = c.change()
		seen := c.seen
		seen.Cluster = cluster
		seen.Objects = binpack.Objects{Pods: sliceutil.Filter(c.seen.Objects.Pods, func(pod *corev1.Pod) bool { return pod.Spec.NodeName == "" })}
		return report.Measure(func() (err error) {
			if err = update(cluster, ended, started); err == nil {
				timed.plan, _, err = c.planner.Plan(ctx, seen, state)
			}
			return err
		})
	})
	return timed, err
}

func update(cluster *binpack.Cluster, ended, started []*corev1.Pod) error {
	for _, pod := range ended {
		cluster.RemovePod(pod)
	}
	for _, pod := range started {
		if err := cluster.AddPod(pod); err != nil {
			return err
		}
	}
	return nil
}

// change ends a hundredth of the pods, running and pending alike. A new pod takes the place of nine
// in ten of them, so that both the free room and the pending pods differ.
func (c *churn) change() (ended, started []*corev1.Pod) {
	pods := slices.Clone(c.original)
	for turn, i := range c.random.Perm(len(pods))[:max(1, len(pods)/100)] {
		if ended = append(ended, pods[i]); turn%10 == 0 {
			pods[i] = nil
			continue
		}
		pods[i] = pods[i].DeepCopy()
		pods[i].Name += "-new"
		pods[i].CreationTimestamp.Time = c.seen.Now.Add(-5 * time.Second)
		pods[i].UID, started = types.UID(pods[i].Name), append(started, pods[i])
	}
	c.seen.Objects.Pods = slices.DeleteFunc(pods, func(pod *corev1.Pod) bool { return pod == nil })
	return ended, started
}

// summary spells out every decision of a plan.
func summary(plan *nodegroup.Plan) string {
	var text strings.Builder
	fmt.Fprintln(&text, plan.Growths, plan.Removals, plan.Groups)
	placements := plan.Packing.Placements
	for _, shrink := range plan.Shrinks {
		for _, departure := range shrink.Nodes {
			fmt.Fprintln(&text, departure.Node, shrink.Waits)
			placements = slices.Concat(placements, departure.Moves)
		}
	}
	for _, placed := range placements {
		fmt.Fprintln(&text, placed.Pod.Name, placed.Node)
	}
	for _, left := range plan.Packing.Unplaced {
		fmt.Fprintln(&text, left.Pod.Name, left.Cause)
	}
	for _, ignored := range plan.Ignored {
		fmt.Fprintln(&text, ignored.Pod.Name, ignored.Reason)
	}
	for _, kept := range plan.Kept {
		fmt.Fprintln(&text, kept.Node, kept.Cause)
	}
	return text.String()
}
