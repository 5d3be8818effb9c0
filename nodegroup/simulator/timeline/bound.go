package timeline

import (
	"context"
	"fmt"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/autoscale/autoscale/binpack"
	"github.com/autoscale/autoscale/nodegroup/simulator"
)

// LowerBound is the least cost of running the desired pods, sampled once in each SampleInterval.
type LowerBound struct {
	// Total is for the whole time after the warm-up.
	Total float64
	// HourlyCosts has one element for each sample of a [Report], taken at the start of its interval.
	HourlyCosts []float64
}

// LowerBound packs the desired pods onto an empty cluster at the start of each SampleInterval, and
// sums [binpack.Packing.LowerBound]. It ignores rollouts and spot outages, assumes that a Job's pods
// run from their creation, and leaves out pods that no group can hold.
func (t *Timeline) LowerBound(ctx context.Context) (LowerBound, error) {
	simulated, err := t.NewCluster(simulator.Config{})
	if err != nil {
		return LowerBound{}, err
	}
	emptyCluster, err := binpack.NewCluster(simulated.Objects(), binpack.ClusterConfig{})
	if err != nil {
		return LowerBound{}, err
	}
	offers := make([]binpack.Offer, len(t.Groups))
	for index, group := range t.Groups {
		offers[index] = binpack.Offer{Name: group.ID, Template: group.Template, Price: group.HourlyPrice, MaxNodes: &group.MaxSize}
	}
	replicas := make([][]*corev1.Pod, len(t.Workloads))
	for index, workload := range t.Workloads {
		replicas[index] = workload.newPods(workload.peakReplicas())
	}
	var bound LowerBound
	for interval := range t.measuredIntervals() {
		var pods []*corev1.Pod
		for index, workload := range t.Workloads {
			pods = append(pods, replicas[index][:workload.desiredCount(interval.Start)]...)
		}
		packing, err := binpack.Pack(ctx, emptyCluster, pods, offers, binpack.Config{PlacementsOnly: true})
		if err != nil {
			return LowerBound{}, fmt.Errorf("pack the pods at %v: %w", interval.Start, err)
		}
		bound.HourlyCosts = append(bound.HourlyCosts, packing.LowerBound)
		bound.Total += packing.LowerBound * (interval.End - interval.Start).Hours()
	}
	return bound, nil
}

func (w *Workload) desiredCount(at time.Duration) int {
	if w.Kind == simulator.Job && at-w.Replicas[0].At >= w.RunTime {
		return 0
	}
	count := 0
	for _, change := range w.Replicas {
		if change.At <= at {
			count = change.Count
		}
	}
	return count
}

func (w *Workload) newPods(count int) []*corev1.Pod {
	template := w.podTemplate()
	pods := make([]*corev1.Pod, count)
	for index := range pods {
		pods[index] = &corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec}
		pods[index].Name = w.Name + "-" + strconv.Itoa(index)
	}
	return pods
}
