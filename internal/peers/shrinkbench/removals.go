package main

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/autoscale/autoscale/binpack"
	"github.com/autoscale/autoscale/internal/kubeobj"
	"github.com/autoscale/autoscale/internal/peers/packbench/autoscaler"
	"github.com/autoscale/autoscale/internal/peers/packbench/scenario"
	"github.com/autoscale/autoscale/internal/peers/report"
	"github.com/autoscale/autoscale/nodegroup"
)

// A change is what a contender would do. All are priced alike.
type change struct {
	removed, added []string // nodes, and the groups of new ones
	moves          int
}

// A ledger prices changes.
type ledger struct {
	byNode, byGroup map[string]float64
	total, bound    float64
}

func (b *bench) start(title string, columns ...string) {
	if b.heading != title {
		b.heading = title
		report.Table(b.out, title, columns...)
	}
}

func (b *bench) removals(ctx context.Context, label string, s *scenario.Scenario) error {
	seen := s.Observe(time.Now())
	l, err := newLedger(ctx, seen)
	if err != nil {
		return err
	}
	b.start("Removals", "Scenario", "Contender", "Time", "Against ours", "Allocated", "Nodes removed", "Nodes added", "Pods moved", "$/hour before", "Saved", "Left", "Over the bound of")
	var ours time.Duration
	row := func(contender string, spent report.Spent, made change) {
		if ours == 0 {
			ours = spent.Time
		}
		saved := l.saving(made)
		report.Row(b.out, label, contender, report.Duration(spent.Time), report.Times(spent.Time, ours), report.Size(spent.Bytes),
			fmt.Sprint(len(made.removed)), fmt.Sprint(len(made.added)), fmt.Sprint(made.moves),
			report.Dollars(l.total), report.Dollars(saved), report.Dollars(l.total-saved), report.Dollars(l.bound)+": "+report.Excess(l.total-saved, l.bound))
	}
	consolidating := nodegroup.Disruption{Consolidate: true, Budget: new(1.0)}
	for _, contender := range []struct {
		name   string
		config nodegroup.Config
	}{
		{"nodegroup", nodegroup.Config{}},
		{"nodegroup, consolidating", nodegroup.Config{Disruption: consolidating}},
		{"nodegroup, consolidating tightly", nodegroup.Config{Disruption: consolidating, ScaleUp: nodegroup.ScaleUp{Rounds: new(0)}}},
	} {
		spent, made, err := b.plan(ctx, seen, contender.config)
		if err != nil {
			return err
		}
		row(contender.name, spent, made)
	}
	if !b.peer {
		return nil
	}
	spent, made, err := peer(ctx, s)
	if err == nil {
		row("ca", spent, made)
	}
	return err
}

// plan times a whole pass, from the decoded objects.
func (b *bench) plan(ctx context.Context, seen nodegroup.Observation, config nodegroup.Config) (spent report.Spent, made change, err error) {
	planner, err := nodegroup.New(config)
	if err != nil {
		return spent, made, err
	}
	var plan *nodegroup.Plan
	spent, err = report.Sample(func() (report.Spent, error) {
		return report.Measure(func() (err error) {
			plan, _, err = planner.Plan(ctx, seen, nodegroup.State{})
			return err
		})
	})
	if err != nil {
		return spent, made, err
	}
	for _, shrink := range plan.Shrinks {
		for _, node := range shrink.NewNodes {
			made.added = append(made.added, node.Offer)
		}
		for _, departure := range shrink.Nodes {
			made.removed, made.moves = append(made.removed, departure.Node), made.moves+len(departure.Moves)
		}
	}
	if b.verify {
		err = verify(ctx, seen, plan)
	}
	return spent, made, err
}

// peer counts a pod each time that it is moved.
func peer(ctx context.Context, s *scenario.Scenario) (spent report.Spent, made change, err error) {
	simulate, err := autoscaler.PrepareRemovals(ctx, s)
	if err != nil {
		return spent, made, err
	}
	spent, err = report.Sample(func() (report.Spent, error) {
		return report.Measure(func() error {
			removed, err := simulate(ctx)
			made = change{}
			for _, one := range removed {
				made.removed, made.moves = append(made.removed, one.Node.Name), made.moves+len(one.PodsToReschedule)
			}
			return err
		})
	})
	return spent, made, err
}

// newLedger takes its bound from packing all workloads into an empty cluster.
func newLedger(ctx context.Context, seen nodegroup.Observation) (*ledger, error) {
	l := &ledger{byNode: map[string]float64{}, byGroup: map[string]float64{}}
	var offers []binpack.Offer
	for _, group := range seen.Groups {
		offers, l.byGroup[group.ID] = append(offers, binpack.Offer{Name: group.ID, Template: group.Template, Price: group.HourlyPrice}), *group.HourlyPrice
		for _, instance := range group.Instances {
			l.byNode[instance.NodeName], l.total = *group.HourlyPrice, l.total+*group.HourlyPrice
		}
	}
	var pods []*corev1.Pod
	for _, pod := range seen.Objects.Pods {
		if !kubeobj.IsDaemonPod(pod) {
			pods = append(pods, unbound(pod))
		}
	}
	empty, err := binpack.NewCluster(binpack.Objects{DaemonSets: seen.Objects.DaemonSets}, binpack.ClusterConfig{})
	if err != nil {
		return nil, err
	}
	packing, err := binpack.Pack(ctx, empty, pods, offers, binpack.Config{})
	if err != nil {
		return nil, err
	}
	l.bound = packing.LowerBound
	return l, nil
}

func (l *ledger) saving(made change) (saved float64) {
	for _, node := range made.removed {
		saved += l.byNode[node]
	}
	for _, group := range made.added {
		saved -= l.byGroup[group]
	}
	return saved
}

func unbound(pod *corev1.Pod) *corev1.Pod {
	successor := *pod
	successor.Spec.NodeName, successor.Status = "", corev1.PodStatus{Phase: corev1.PodPending}
	return &successor
}
