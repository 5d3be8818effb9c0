package timeline

import (
	"fmt"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/autoscale/autoscale/cloud/memory"
	"github.com/autoscale/autoscale/internal/kubeobj"
	"github.com/autoscale/autoscale/internal/validation"
	"github.com/autoscale/autoscale/nodegroup/simulator"
)

// MaxDuration is the longest timeline.
const MaxDuration = 100 * 24 * time.Hour

// Timeline describes a cluster's node groups and load over time. All times are offsets from its start.
type Timeline struct {
	// Warmup is the initial part of Duration that is not measured.
	Warmup, Duration time.Duration
	// Groups start without nodes. Each needs a template and a price.
	Groups     []memory.GroupSpec
	DaemonSets []*appsv1.DaemonSet
	// Workloads may have simulator.MaxReplicas pods in all, at their peaks.
	Workloads []Workload

	// SpotInterruptionsPerHour is the mean rate for one node with the label karpenter.sh/capacity-type=spot.
	// An interruption has two minutes of notice.
	SpotInterruptionsPerHour float64
	// SpotOutages are when spot groups have no stock, and interruptions are 20 times as frequent.
	SpotOutages []Interval
}

// Interval includes Start and excludes End.
type Interval struct{ Start, End time.Duration }

// Workload is a workload of the default namespace, whose pods have the label app=Name.
type Workload struct {
	Name string
	// Kind is simulator.Deployment, simulator.StatefulSet or simulator.Job. Empty means Deployment.
	Kind        simulator.Kind
	Spec        corev1.PodSpec
	Annotations map[string]string
	// Replicas are in order of time. There is no pod before the first. A Job has exactly one.
	Replicas []ReplicaChange
	// Rollouts are when a rolling update starts, with maxSurge 25% and maxUnavailable 0.
	Rollouts []time.Duration
	// MaxUnavailable, if not nil, gives the workload a PodDisruptionBudget.
	MaxUnavailable *intstr.IntOrString
	// RunTime is how long a Job's pods run once they are ready.
	RunTime time.Duration
}

// ReplicaChange sets a workload's desired replicas.
type ReplicaChange struct {
	At    time.Duration
	Count int
}

// Validate returns an error that names the invalid fields. Pod specs and groups are checked by
// [Timeline.NewCluster].
func (t *Timeline) Validate() error {
	var check validation.Checker
	check.InRange(nil, "Duration", t.Duration, time.Second, MaxDuration)
	if t.Warmup < 0 || t.Warmup >= t.Duration {
		check.Invalid(nil, "Warmup", t.Warmup, "must be at least 0 and less than Duration")
	}
	check.NonNegative(nil, "SpotInterruptionsPerHour", t.SpotInterruptionsPerHour)
	for index, outage := range t.SpotOutages {
		check.InRange(field.NewPath("SpotOutages").Index(index), "Start", outage.Start, 0, outage.End)
	}
	for index, group := range t.Groups {
		if group.Template == nil || group.HourlyPrice == nil {
			check.Add(field.Required(field.NewPath("Groups").Index(index), "a template and an hourly price"))
		}
	}
	names, totalPeak := map[string]bool{}, 0
	for _, daemonSet := range t.DaemonSets {
		if daemonSet == nil {
			return kubeobj.ValidateNoNil("DaemonSets", t.DaemonSets)
		}
		names[daemonSet.Name] = true
	}
	for index, workload := range t.Workloads {
		path := field.NewPath("Workloads").Index(index)
		if names[workload.Name] {
			check.Add(field.Duplicate(path.Child("Name"), workload.Name))
		}
		names[workload.Name] = true
		workload.validate(&check, path)
		totalPeak += workload.peakReplicas()
	}
	if totalPeak > simulator.MaxReplicas {
		check.Invalid(nil, "Workloads", totalPeak, fmt.Sprintf("the peak replicas must add up to at most %d", simulator.MaxReplicas))
	}
	return check.Err()
}

func (w *Workload) validate(check *validation.Checker, path *field.Path) {
	if w.Kind != "" {
		check.OneOf(path, "Kind", w.Kind, simulator.Deployment, simulator.StatefulSet, simulator.Job)
	}
	if w.Kind == simulator.Job {
		check.InRange(path, "len(Replicas)", len(w.Replicas), 1, 1)
		check.InRange(path, "len(Rollouts)", len(w.Rollouts), 0, 0)
	} else {
		check.AtLeast(path, "len(Replicas)", len(w.Replicas), 1)
	}
	var previous time.Duration
	for index, change := range w.Replicas {
		changePath := path.Child("Replicas").Index(index)
		check.AtLeast(changePath, "At", change.At, previous)
		check.InRange(changePath, "Count", change.Count, 0, simulator.MaxReplicas)
		previous = change.At
	}
}

func (w *Workload) peakReplicas() int {
	peak := 0
	for _, change := range w.Replicas {
		peak = max(peak, change.Count)
	}
	return peak
}

// NewCluster returns a cluster with the timeline's groups and DaemonSets, and with a timer for each
// change. Its results are reset at the end of the warm-up. config.Seed also determines the spot interruptions.
func (t *Timeline) NewCluster(config simulator.Config) (*simulator.Cluster, error) {
	if err := t.Validate(); err != nil {
		return nil, err
	}
	cluster, err := simulator.New(config)
	if err != nil {
		return nil, err
	}
	for index, group := range t.Groups {
		if err := cluster.Cloud().AddGroup(group, 0); err != nil {
			return nil, fmt.Errorf("timeline Groups[%d]: %w", index, err)
		}
	}
	for _, daemonSet := range t.DaemonSets {
		template := daemonSet.Spec.Template
		template.Namespace = daemonSet.Namespace
		if err := cluster.SetWorkload(simulator.Workload{Name: daemonSet.Name, Kind: simulator.DaemonSet, Template: template}); err != nil {
			return nil, err
		}
	}
	cluster.After(t.Warmup, func() error {
		cluster.ResetResults()
		return nil
	})
	for _, workload := range t.Workloads {
		if err := scheduleWorkload(cluster, workload); err != nil {
			return nil, err
		}
	}
	t.scheduleSpotEvents(cluster, config.Seed)
	return cluster, nil
}

// scheduleWorkload creates the workload without replicas, so that an invalid one fails before the run.
func scheduleWorkload(cluster *simulator.Cluster, workload Workload) error {
	template := workload.podTemplate()
	err := cluster.SetWorkload(simulator.Workload{
		Name: workload.Name, Kind: workload.Kind, Template: template,
		MaxUnavailable: new(intstr.FromInt32(0)), RunTime: workload.RunTime,
	})
	if err != nil {
		return err
	}
	for _, change := range workload.Replicas {
		cluster.After(change.At, func() error { return cluster.Scale(workload.Name, change.Count) })
	}
	for _, start := range workload.Rollouts {
		cluster.After(start, func() error { return cluster.Restart(workload.Name) })
	}
	if workload.MaxUnavailable == nil {
		return nil
	}
	return cluster.SetBudget(&policyv1.PodDisruptionBudget{
		ObjectMeta: metav1.ObjectMeta{Name: workload.Name},
		Spec:       policyv1.PodDisruptionBudgetSpec{Selector: selectApp(workload.Name), MaxUnavailable: workload.MaxUnavailable},
	})
}

func (w *Workload) podTemplate() corev1.PodTemplateSpec {
	meta := metav1.ObjectMeta{Namespace: metav1.NamespaceDefault, Labels: selectApp(w.Name).MatchLabels, Annotations: w.Annotations}
	return corev1.PodTemplateSpec{ObjectMeta: meta, Spec: w.Spec}
}

func selectApp(name string) *metav1.LabelSelector {
	return &metav1.LabelSelector{MatchLabels: map[string]string{"app": name}}
}
