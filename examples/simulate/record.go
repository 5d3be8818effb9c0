package main

import (
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/autoscale/autoscale/nodegroup"
	"github.com/autoscale/autoscale/nodegroup/simulator"
)

// Who made a decision. The scenario's outages are listed among them.
const (
	byHPA          = "hpa"
	byBalancer     = "balancer"
	byVPA          = "vpa"
	byNodeGroup    = "nodegroup"
	byAddonResizer = "addonresizer"
	byScenario     = "scenario"
)

// A decision changed something. Those that left things as they were are not kept.
type decision struct {
	Time    time.Time `json:"time"`
	By      string    `json:"by"`
	Subject string    `json:"subject"`
	Reason  string    `json:"reason"`
	Text    string    `json:"text"`
}

// A summary is what -o json prints.
type summary struct {
	Start     time.Time `json:"start"`
	End       time.Time `json:"end"`
	PeakPods  int       `json:"peakPods"`
	PeakNodes int       `json:"peakNodes"`
	Cost      float64   `json:"cost"`
	// PeakHourlyCost is what a cluster of fixed size would pay in every hour.
	PeakHourlyCost float64 `json:"peakHourlyCost"`
	// CPURequestedShare is the pods' requests over the nodes' CPU, through the whole run.
	CPURequestedShare float64 `json:"cpuRequestedShare"`
	Requests          float64 `json:"requests"`
	DroppedRequests   float64 `json:"droppedRequests"`
	// The waits are for a node, and count only the pods that found none at once.
	PodsThatWaited     int     `json:"podsThatWaited"`
	MedianWaitSeconds  float64 `json:"medianWaitSeconds"`
	LongestWaitSeconds float64 `json:"longestWaitSeconds"`
	NodesAdded         int     `json:"nodesAdded"`
	// ShortLivedNodes went within an hour of coming, which is a sign of flapping.
	ShortLivedNodes int `json:"shortLivedNodes"`
	DrainEvictions  int `json:"drainEvictions"`
	ResizeEvictions int `json:"resizeEvictions"`
	// KeptNodeHours says why nodes were not removed.
	KeptNodeHours map[nodegroup.Reason]float64 `json:"keptNodeHours"`
	Decisions     []decision                   `json:"decisions"`
}

// A series has one value for each tick.
type series []float32

func (s *series) add(value float64) { *s = append(*s, float32(value)) }

// A record is all that is kept of a simulation.
type record struct {
	summary
	spec *scenario

	load, dropped                series
	onDemandPods, spotPods       series
	onDemandPending, spotPending series
	onDemandCost, spotCost       series
	requestedCPU, allocatableCPU series
	addonMemory                  series
	nodes                        map[string]*series // by group
	memory                       []series           // by workload
}

func newRecord(spec *scenario, demand load) *record {
	r := &record{spec: spec, nodes: map[string]*series{}, memory: make([]series, len(spec.Workloads))}
	r.Start, r.End, r.Decisions = demand.start, demand.start.Add(time.Duration(len(demand.rates))*tick), []decision{}
	r.KeptNodeHours = map[nodegroup.Reason]float64{}
	for _, g := range spec.Groups {
		r.nodes[g.Name] = &series{}
	}
	return r
}

// covers is false during the warm-up.
func (r *record) covers(now time.Time) bool { return !now.Before(r.Start) }

func (r *record) addDecision(now time.Time, by, subject, reason, text string) {
	if r.covers(now) {
		r.Decisions = append(r.Decisions, decision{now, by, subject, reason, text})
	}
}

func (r *record) countAddedNode(now time.Time) {
	if r.covers(now) {
		r.NodesAdded++
	}
}

func (r *record) countRemovedNode(node *corev1.Node, now time.Time) {
	if created := node.CreationTimestamp.Time; r.covers(created) && now.Sub(created) < time.Hour {
		r.ShortLivedNodes++
	}
}

// measure adds this tick to each series.
func (s *simulation) measure(rate float64) {
	r := s.record
	// A request needs every workload, so the one that is shortest decides.
	var dropped float64
	for i, w := range s.workloads {
		dropped = max(dropped, w.dropped)
		r.memory[i].add(float64(w.sizer.average >> 20))
	}
	r.load.add(rate)
	r.dropped.add(rate * dropped)
	r.Requests += rate * tick.Seconds()
	r.DroppedRequests += rate * dropped * tick.Seconds()
	r.addonMemory.add(float64(requestsOf(s.addon.template).Memory().Value() >> 20))
	s.measurePods()
	s.measureNodes()
}

func (s *simulation) measurePods() {
	r, running := s.record, 0
	ready, pending := map[string]float64{}, map[string]float64{}
	var requestedMilliCPU int64
	for _, d := range s.deployments {
		ready[d.capacity()] += float64(d.readyCount)
		pending[d.capacity()] += float64(d.pendingCount)
		running += d.readyCount
		// A deployment's pods all request the template's CPU.
		requestedMilliCPU += int64(len(d.pods)-d.pendingCount) * requestsOf(d.template).Cpu().MilliValue()
	}
	r.requestedCPU.add(float64(requestedMilliCPU) / 1000)
	r.onDemandPods.add(ready[onDemand])
	r.spotPods.add(ready[spot])
	r.onDemandPending.add(pending[onDemand])
	r.spotPending.add(pending[spot])
	r.PeakPods = max(r.PeakPods, running)
}

func (s *simulation) measureNodes() {
	r, costs := s.record, map[string]float64{}
	for _, group := range s.nodeScaler.groups {
		// An instance costs from its launch.
		r.nodes[group.ID].add(float64(len(group.Instances)))
		costs[group.Template.Labels[capacityLabel]] += float64(len(group.Instances)) * *group.HourlyPrice
	}
	r.onDemandCost.add(costs[onDemand])
	r.spotCost.add(costs[spot])
	r.Cost += (costs[onDemand] + costs[spot]) * tick.Hours()
	r.PeakHourlyCost, r.PeakNodes = max(r.PeakHourlyCost, costs[onDemand]+costs[spot]), max(r.PeakNodes, s.nodeCount)

	for _, kept := range s.nodeScaler.lastResult.Plan.Kept {
		r.KeptNodeHours[kept.Cause.Reason] += tick.Hours()
	}
	r.allocatableCPU.add(float64(s.allocatableMilliCPU) / 1000)
}

func (r *record) finish(waits simulator.WaitStats) {
	r.PodsThatWaited, r.MedianWaitSeconds, r.LongestWaitSeconds = waits.Count, waits.Median.Seconds(), waits.Max.Seconds()
	if allocatable := sum(r.allocatableCPU); allocatable > 0 {
		r.CPURequestedShare = sum(r.requestedCPU) / allocatable
	}
}

func sum(values series) (total float64) {
	for _, value := range values {
		total += float64(value)
	}
	return total
}
