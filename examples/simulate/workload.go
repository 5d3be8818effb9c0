package main

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	autoscalingv2 "k8s.io/api/autoscaling/v2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/autoscale/autoscale/balancer"
	"github.com/autoscale/autoscale/hpa"
)

// balancing starts a copy elsewhere of a pod that has been pending for longer than a new node takes.
var balancing = balancer.Config{StartupTimeout: new(4 * time.Minute), Ease: true}

// A workload serves every request. hpa counts its replicas by CPU, and balancer divides them between
// two deployments.
type workload struct {
	workloadSpec
	*app
	cluster *cluster

	autoscaler *hpa.Autoscaler
	history    hpa.History
	replicas   int32
	policy     balancer.Policy
	sizer      *sizer

	// busy is the share of its CPU request that each ready pod uses, and dropped the share of the
	// requests that is beyond them.
	busy, dropped float64
	// These are reused in each tick.
	pods    []*corev1.Pod
	samples []*hpa.Sample
}

func cpuAndMemory(millicores, mib int64) corev1.ResourceList {
	return corev1.ResourceList{
		corev1.ResourceCPU:    *resource.NewMilliQuantity(millicores, resource.DecimalSI),
		corev1.ResourceMemory: *resource.NewQuantity(mib<<20, resource.BinarySI),
	}
}

func newWorkload(c *cluster, spec workloadSpec, all *scenario) (*workload, error) {
	a, err := c.newApp()
	if err != nil {
		return nil, err
	}
	w := &workload{workloadSpec: spec, app: a, cluster: c, replicas: spec.MinReplicas}
	w.policy.Proportions = map[string]int32{onDemand: 100 - spec.SpotPercent, spot: spec.SpotPercent}
	w.sizer, err = newSizer(w, all.Groups)
	if err != nil {
		return nil, err
	}
	resources := corev1.ResourceRequirements{Requests: cpuAndMemory(spec.CPUMillicores, spec.MemoryMiB)}
	for _, capacity := range []string{onDemand, spot} {
		if _, err := c.newDeployment(a, spec.Name+"-"+capacity, capacity, resources); err != nil {
			return nil, err
		}
	}
	w.autoscaler, err = hpa.New(autoscalingv2.HorizontalPodAutoscalerSpec{
		MinReplicas: &spec.MinReplicas,
		MaxReplicas: spec.MaxReplicas,
		Metrics: []autoscalingv2.MetricSpec{{Type: autoscalingv2.ResourceMetricSourceType, Resource: &autoscalingv2.ResourceMetricSource{
			Name:   corev1.ResourceCPU,
			Target: autoscalingv2.MetricTarget{Type: autoscalingv2.UtilizationMetricType, AverageUtilization: &spec.TargetPercent},
		}}},
	}, hpa.Config{DownscaleStabilization: new(all.scaleDownWindow())})
	return w, err
}

func (w *workload) step(ctx context.Context, rate float64) error {
	w.serve(rate)
	if err := w.scale(); err != nil {
		return err
	}
	if err := w.balance(); err != nil {
		return err
	}
	return w.sizer.step(ctx)
}

// serve spreads the requests over the ready pods, none of which uses more CPU than it requests.
func (w *workload) serve(rate float64) {
	demand, capacity := rate*w.CPUMillisPerRequest, float64(w.countReadyPods())*float64(w.CPUMillicores)
	w.busy, w.dropped = 0, 0
	if demand > capacity {
		w.busy, w.dropped = 1, 1-capacity/demand
	} else if demand > 0 {
		w.busy = demand / capacity
	}
}

func (w *workload) usedMillicores() int64 { return int64(w.busy * float64(w.CPUMillicores)) }

func (w *workload) scale() error {
	now := w.cluster.Now()
	sample := &hpa.Sample{MilliValue: w.usedMillicores(), Time: now, Window: tick}
	w.pods, w.samples = w.pods[:0], w.samples[:0]
	for _, d := range w.deployments {
		for _, pod := range d.pods {
			if isReady(pod) {
				w.pods, w.samples = append(w.pods, pod), append(w.samples, sample)
			} else if !balancer.Stuck(now, pod, balancing) {
				// hpa would take a stuck pod for capacity on its way, and add none while an outage lasts.
				w.pods, w.samples = append(w.pods, pod), append(w.samples, nil)
			}
		}
	}
	seen := hpa.Observation{Now: now, Replicas: w.replicas, Pods: w.pods, Readings: []hpa.Reading{{Samples: w.samples}}}
	decision, err := w.autoscaler.Decide(seen, &w.history)
	if err != nil || decision.Desired == w.replicas {
		return err
	}
	w.history.RecordScale(now, w.replicas, decision.Desired)
	w.replicas = decision.Desired
	w.cluster.record.addDecision(now, byHPA, w.Name, string(decision.Reason),
		fmt.Sprintf("%d → %d replicas: %s", decision.Current, decision.Desired, strings.Join(decision.Explain(), "; ")))
	return nil
}

func (w *workload) balance() error {
	targets := make([]balancer.Target, len(w.deployments))
	for i, d := range w.deployments {
		targets[i] = balancer.Target{Name: d.capacity(), CurrentReplicas: &d.replicas, Pods: d.pods}
	}
	decision, err := balancer.Decide(w.cluster.Now(), w.replicas, targets, w.policy, balancing)
	if err != nil {
		return err
	}
	var changes []string
	reason := balancer.ReasonPolicy
	for i, d := range w.deployments {
		placement, _ := decision.Target(targets[i].Name)
		if placement.Replicas == d.replicas {
			continue
		}
		change := fmt.Sprintf("%s %d → %d", placement.Name, d.replicas, placement.Replicas)
		if placement.Fallback > 0 {
			change += fmt.Sprintf(", %d of them for stuck pods", placement.Fallback)
		}
		if placement.Held > 0 {
			change += fmt.Sprintf(", %d of them until others are ready", placement.Held)
		}
		if placement.Reason != balancer.ReasonPolicy {
			reason = placement.Reason
		}
		changes = append(changes, change)
		if err := d.setReplicas(placement.Replicas); err != nil {
			return err
		}
	}
	if changes != nil {
		w.cluster.record.addDecision(w.cluster.Now(), byBalancer, w.Name, string(reason), strings.Join(changes, "; "))
	}
	return nil
}

func (w *workload) allPods() []*corev1.Pod {
	return slices.Concat(w.deployments[0].pods, w.deployments[1].pods)
}
