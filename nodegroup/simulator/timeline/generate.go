package timeline

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/autoscale/autoscale/internal/validation"
	"github.com/autoscale/autoscale/nodegroup/simulator"
)

// Scenario names a kind of generated timeline. The sizes are those at scale 1.
type Scenario string

const (
	// Diurnal has 200 Deployments with about 5,000 pods at the peak, most of which follow a daily
	// cycle. Some have scheduling constraints, budgets and rollouts. There are 36 groups in 3 zones.
	Diurnal Scenario = "diurnal"
	// Spot is Diurnal with a cheaper spot copy of each group, interruptions, and two outages of an hour.
	Spot Scenario = "spot"
	// Jobs has 4,000 Jobs of one pod that must not be evicted, most of them with GPUs, and with run
	// times from seconds to days. There are 21 groups in one zone.
	Jobs Scenario = "jobs"
)

const (
	generatedWarmup   = 12 * time.Hour
	generatedDuration = 36 * time.Hour
	deploymentCount   = 200
	jobCount          = 4000
	maxScale          = 10
	// spotInterruptionsPerHour gives a spot node a mean lifetime of about two days.
	spotInterruptionsPerHour = 0.02
)

// Generate returns a synthetic timeline of 36 hours, of which 12 are the warm-up. scale, from 0.01 to
// 10, multiplies the number of workloads. Equal arguments give equal timelines.
func Generate(scenario Scenario, seed uint64, scale float64) (*Timeline, error) {
	var check validation.Checker
	check.OneOf(nil, "scenario", scenario, Diurnal, Spot, Jobs)
	check.InRange(nil, "scale", scale, 0.01, maxScale)
	if err := check.Err(); err != nil {
		return nil, err
	}
	g := generator{rand.New(rand.NewPCG(seed, 0))}
	t := &Timeline{Warmup: generatedWarmup, Duration: generatedDuration}
	t.DaemonSets = []*appsv1.DaemonSet{newDaemonSet("network", 50, 128), newDaemonSet("logging", 100, 256)}
	if scenario == Jobs {
		t.Groups = newJobGroups()
		for index := range int(math.Round(jobCount * scale)) {
			t.Workloads = append(t.Workloads, g.drawJob(fmt.Sprint("job", index)))
		}
		return t, nil
	}
	t.Groups = newZonalGroups()
	for index := range int(math.Round(deploymentCount * scale)) {
		t.Workloads = append(t.Workloads, g.drawDeployment(fmt.Sprint("service", index)))
	}
	if scenario == Spot {
		t.Groups = append(t.Groups, newSpotGroups(t.Groups)...)
		t.SpotInterruptionsPerHour = spotInterruptionsPerHour
		// One outage falls in each half of the measured day.
		for _, earliest := range []time.Duration{13 * time.Hour, 25 * time.Hour} {
			start := earliest + g.drawDuration(8*time.Hour)
			t.SpotOutages = append(t.SpotOutages, Interval{start, start + time.Hour})
		}
	}
	return t, nil
}

func newDaemonSet(name string, milliCPU, memoryMiB int64) *appsv1.DaemonSet {
	daemonSet := &appsv1.DaemonSet{}
	daemonSet.Name, daemonSet.Spec.Template = name, simulator.NewPodTemplate(milliCPU, memoryMiB)
	daemonSet.Spec.Template.Spec.Tolerations = []corev1.Toleration{{Operator: corev1.TolerationOpExists}}
	return daemonSet
}

// generator's methods hold the distributions. Their numbers are chosen to give many small workloads
// and a few large ones, and are not fitted to any real cluster.
type generator struct{ *rand.Rand }

// choose returns one of the values with equal probability. Repeat a value to weight it.
func (g generator) choose[T any](values ...T) T { return values[g.IntN(len(values))] }

// drawDuration returns whole seconds below limit.
func (g generator) drawDuration(limit time.Duration) time.Duration {
	return time.Duration(g.Int64N(int64(limit))).Truncate(time.Second)
}

func (g generator) drawLogNormal(median, sigma float64) float64 {
	return median * math.Exp(sigma*g.NormFloat64())
}

func (g generator) drawDeployment(name string) Workload {
	const medianPeak, peakSigma, maxPeak, maxAntiAffinePeak = 14, 1.2, 150, 50
	milliCPU := g.choose[int64](50, 100, 100, 200, 250, 250, 400, 500, 500, 1000, 1000, 2000, 3000)
	memoryMiB := milliCPU * g.choose[int64](1, 2, 2, 4, 4, 5, 8)
	workload := Workload{Name: name, Kind: simulator.Deployment, Spec: simulator.NewPodTemplate(milliCPU, memoryMiB).Spec}
	peak := min(maxPeak, int(math.Ceil(g.drawLogNormal(medianPeak, peakSigma))))

	spread := corev1.TopologySpreadConstraint{MaxSkew: 1, TopologyKey: corev1.LabelTopologyZone, LabelSelector: selectApp(name)}
	switch percentile := g.IntN(100); {
	case percentile < 50:
		spread.WhenUnsatisfiable = g.choose(corev1.DoNotSchedule, corev1.DoNotSchedule, corev1.ScheduleAnyway)
		workload.Spec.TopologySpreadConstraints = []corev1.TopologySpreadConstraint{spread}
	case percentile < 65:
		terms := []corev1.PodAffinityTerm{{TopologyKey: corev1.LabelHostname, LabelSelector: selectApp(name)}}
		workload.Spec.Affinity = &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{RequiredDuringSchedulingIgnoredDuringExecution: terms}}
		peak = min(peak, maxAntiAffinePeak)
	case percentile < 75:
		workload.Spec.NodeSelector = map[string]string{familyLabel: g.choose(listFamilies()...).name}
	}
	workload.Replicas = g.drawDailyReplicas(peak)
	workload.MaxUnavailable = g.choose(nil, nil, new(intstr.FromInt32(1)), new(intstr.FromString("25%")))
	for range g.choose(0, 0, 1, 2) {
		workload.Rollouts = append(workload.Rollouts, g.drawDuration(generatedDuration))
	}
	slices.Sort(workload.Rollouts)
	return workload
}

// drawDailyReplicas follows a load that peaks around noon, as a Horizontal Pod Autoscaler would.
func (g generator) drawDailyReplicas(peak int) []ReplicaChange {
	const (
		constantProbability = 0.3
		syncInterval        = 5 * time.Minute
		tolerance           = 0.1
		// The noise is an AR(1) process with a time constant of about an hour.
		noiseMemory, noiseSigma = 0.92, 0.025
	)
	if g.Float64() < constantProbability {
		return []ReplicaChange{{0, peak}}
	}
	amplitude := 0.15 + 0.25*g.Float64() // the trough is 20% to 70% of the peak
	peakHour := 12 + 1.5*g.NormFloat64()
	var changes []ReplicaChange
	var noise float64
	current := 0
	for at := time.Duration(0); at < generatedDuration; at += syncInterval {
		noise = noiseMemory*noise + noiseSigma*g.NormFloat64()
		cycle := 1 - amplitude + amplitude*math.Cos(2*math.Pi*(at.Hours()-peakHour)/24)
		load := float64(peak) * cycle * (1 + noise)
		desired := max(1, int(math.Ceil(load)))
		if desired != current && math.Abs(load-float64(current)) > tolerance*float64(current) {
			current = desired
			changes = append(changes, ReplicaChange{at, current})
		}
	}
	return changes
}

func (g generator) drawJob(name string) Workload {
	const medianRunSeconds, runSigma = 700, 2
	gpus := g.choose[int64](0, 0, 0, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 2, 4)
	milliCPU := max(1, gpus) * g.choose[int64](1000, 3000, 3000, 6000, 8000, 12000)
	spec := simulator.NewPodTemplate(milliCPU, milliCPU*g.choose[int64](2, 3, 4)).Spec
	if gpus > 0 {
		resources := &spec.Containers[0].Resources
		resources.Requests[gpuResource] = *resource.NewQuantity(gpus, resource.DecimalSI)
		resources.Limits = corev1.ResourceList{gpuResource: resources.Requests[gpuResource]}
		spec.Tolerations = []corev1.Toleration{{Key: gpuResource, Operator: corev1.TolerationOpExists}}
	}
	return Workload{
		Name: name, Kind: simulator.Job, Spec: spec,
		Annotations: map[string]string{"cluster-autoscaler.kubernetes.io/safe-to-evict": "false", "karpenter.sh/do-not-disrupt": "true"},
		Replicas:    []ReplicaChange{{g.drawDuration(generatedDuration), 1}},
		RunTime:     time.Duration(math.Ceil(g.drawLogNormal(medianRunSeconds, runSigma))) * time.Second,
	}
}
