package simulator

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// Results are the measurements since the cluster's start, or since [Cluster.ResetResults]. They leave
// out DaemonSet pods.
type Results struct {
	// Cost and NodeHours count each instance from its launch until the cloud no longer lists it.
	Cost, NodeHours float64
	// CostByUse adds up to Cost.
	CostByUse CostByUse
	// NodesLaunched leaves out failed instances, and those that a group was added with.
	NodesLaunched int
	// Evictions counts the pods that [Cluster.Evict] deleted.
	Evictions int
	// PodsInterrupted counts the pods that were on a node when its instance ended or it was deleted.
	PodsInterrupted int
	// UnavailablePodHours integrates how many of each workload's desired pods are not ready.
	UnavailablePodHours float64
	// PodWaits describes the pods that were not bound as soon as they were created.
	PodWaits WaitStats
	// LargestZoneShare measures zone spread. Among the ready pods of workloads that have several, it
	// is the share in their workload's most populated zone, averaged over time. It is 1 if every
	// workload is in one zone, about 1/3 if all are even over three, and 0 without such pods.
	LargestZoneShare float64
	// Violations are in order of time.
	Violations []Violation
}

// CostByUse divides a cost by what the instances were doing.
type CostByUse struct {
	// Requested and Idle divide each node that has pods other than daemons, by the fraction that is
	// requested of its most requested resource.
	Requested, Idle float64
	// Empty is for nodes with only daemon pods.
	Empty float64
	// Unregistered is for instances without a node, which are mostly booting or being deleted.
	Unregistered float64
}

// WaitStats describes the time from a pod's creation until its binding or deletion, or until now.
type WaitStats struct {
	Count            int
	Median, P99, Max time.Duration
}

// Results returns the measurements so far.
func (c *Cluster) Results() Results {
	c.syncInstances()
	m := &c.meter
	results := m.results
	results.Violations = slices.Clone(results.Violations)
	if m.replicatedPodHours > 0 {
		results.LargestZoneShare = m.largestZonePodHours / m.replicatedPodHours
	}
	waits := slices.Clone(m.waits)
	for _, p := range c.listPendingPods() {
		waits = appendWait(waits, p, c.now)
	}
	slices.Sort(waits)
	if count := len(waits); count > 0 {
		results.PodWaits = WaitStats{Count: count, Median: waits[count/2], P99: waits[count*99/100], Max: waits[count-1]}
	}
	return results
}

// ResetResults discards the measurements so far, for example after a warm-up.
func (c *Cluster) ResetResults() {
	c.syncInstances()
	c.meter.totals = totals{}
}

// meter integrates the current rates over time.
type meter struct {
	totals

	// hourlyCost includes deletingHourlyCost, which is that of the instances that are being deleted.
	hourlyCost, deletingHourlyCost float64
	instanceCount                  int
	// hourlyCostByUse is as of the cluster's sequence number measuredSequence.
	hourlyCostByUse  CostByUse
	measuredSequence int
	// availability is the sum over all workloads. Those in changedWorkloads must be measured again.
	availability     availability
	changedWorkloads workQueue[*workload]
}

type totals struct {
	results                                 Results
	waits                                   []time.Duration
	replicatedPodHours, largestZonePodHours float64
}

// availability counts pods. replicatedCount and largestZoneCount are zero for a workload with fewer
// than two ready pods.
type availability struct{ unavailableCount, replicatedCount, largestZoneCount int }

// accumulateResults adds an interval in which nothing changed.
func (c *Cluster) accumulateResults(elapsed time.Duration) {
	m := &c.meter
	if m.measuredSequence != c.sequence {
		m.hourlyCostByUse, m.measuredSequence = c.measureHourlyCostByUse(), c.sequence
	}
	m.changedWorkloads.drain(func(w *workload) {
		old := w.measured
		w.measured = measureAvailability(w)
		m.availability.unavailableCount += w.measured.unavailableCount - old.unavailableCount
		m.availability.replicatedCount += w.measured.replicatedCount - old.replicatedCount
		m.availability.largestZoneCount += w.measured.largestZoneCount - old.largestZoneCount
	})
	hours := elapsed.Hours()
	m.results.Cost += m.hourlyCost * hours
	m.results.CostByUse.Requested += m.hourlyCostByUse.Requested * hours
	m.results.CostByUse.Idle += m.hourlyCostByUse.Idle * hours
	m.results.CostByUse.Empty += m.hourlyCostByUse.Empty * hours
	m.results.CostByUse.Unregistered += m.hourlyCostByUse.Unregistered * hours
	m.results.NodeHours += float64(m.instanceCount) * hours
	m.results.UnavailablePodHours += float64(m.availability.unavailableCount) * hours
	m.replicatedPodHours += float64(m.availability.replicatedCount) * hours
	m.largestZonePodHours += float64(m.availability.largestZoneCount) * hours
}

func (c *Cluster) measureHourlyCostByUse() CostByUse {
	cost := CostByUse{Unregistered: c.meter.deletingHourlyCost}
	for _, known := range c.instances {
		switch n := c.nodeByName[known.id]; {
		case n == nil:
			cost.Unregistered += known.hourlyPrice
		case len(n.pods) == n.daemonCount:
			cost.Empty += known.hourlyPrice
		default:
			utilization := n.usage.Utilization()
			cost.Requested += known.hourlyPrice * utilization
			cost.Idle += known.hourlyPrice * (1 - utilization)
		}
	}
	return cost
}

func measureAvailability(w *workload) availability {
	if w.spec.Kind == DaemonSet {
		return availability{}
	}
	var healthyCount, largestZoneCount int
	countByZone := map[string]int{}
	for _, p := range w.pods {
		if p.isHealthy() && p.node != nil {
			zone := p.node.object.Labels[corev1.LabelTopologyZone]
			countByZone[zone]++
			healthyCount, largestZoneCount = healthyCount+1, max(largestZoneCount, countByZone[zone])
		}
	}
	measured := availability{unavailableCount: max(0, w.desiredCount()-healthyCount)}
	if healthyCount > 1 {
		measured.replicatedCount, measured.largestZoneCount = healthyCount, largestZoneCount
	}
	return measured
}

func (m *meter) recordWait(p *pod, now time.Time) { m.waits = appendWait(m.waits, p, now) }

func appendWait(waits []time.Duration, p *pod, now time.Time) []time.Duration {
	if wait := now.Sub(p.object.CreationTimestamp.Time); wait > 0 && !p.isDaemon {
		return append(waits, wait)
	}
	return waits
}
