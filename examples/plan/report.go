package main

import (
	"math"
	"time"

	"github.com/autoscale/autoscale/internal/kubeobj"
	"github.com/autoscale/autoscale/nodegroup"
)

// A report is what -o json prints. Its lists are never null.
type report struct {
	NewNodes        []newNode   `json:"newNodes"`
	OnExisting      []placement `json:"onExisting"`
	Unplaced        []unplaced  `json:"unplaced"`
	Removals        []removal   `json:"removals"`
	Kept            []kept      `json:"kept"`
	AddedHourlyCost float64     `json:"addedHourlyCost"`
	LowerBound      float64     `json:"lowerBound"`
	SavedHourlyCost float64     `json:"savedHourlyCost"`
	PlanSeconds     float64     `json:"planSeconds"`
}

type newNode struct {
	Name  string   `json:"name"`
	Group string   `json:"group"`
	Pods  []string `json:"pods"`
	// Before is set on a replacement, and names the first removal that needs it.
	Before string `json:"before,omitempty"`
}

type placement struct {
	Pod  string `json:"pod"`
	Node string `json:"node"`
}

type unplaced struct {
	Pod    string `json:"pod"`
	Reason string `json:"reason"`
	Code   string `json:"code"`
}

type removal struct {
	Node  string           `json:"node"`
	Code  nodegroup.Reason `json:"code"`
	Moves []move           `json:"moves"`
}

type move struct {
	Pod string `json:"pod"`
	To  string `json:"to"`
}

type kept struct {
	Node   string           `json:"node"`
	Reason string           `json:"reason"`
	Code   nodegroup.Reason `json:"code"`
}

func newReport(plan *result, took time.Duration) report {
	r := report{
		NewNodes: []newNode{}, OnExisting: []placement{}, Unplaced: []unplaced{}, Removals: []removal{}, Kept: []kept{},
		AddedHourlyCost: plan.cost, LowerBound: tidy(plan.Packing.LowerBound), PlanSeconds: took.Seconds(),
	}
	for _, node := range plan.newNodes {
		pods := make([]string, len(node.Pods))
		for i, pod := range node.Pods {
			pods[i] = kubeobj.NamespacedName(&pod.ObjectMeta)
		}
		r.NewNodes = append(r.NewNodes, newNode{node.Name, node.Offer, pods, ""})
	}
	for _, placed := range plan.onExisting {
		r.OnExisting = append(r.OnExisting, placement{kubeobj.NamespacedName(&placed.Pod.ObjectMeta), placed.Node})
	}
	for _, left := range plan.unplaced {
		r.Unplaced = append(r.Unplaced, unplaced{kubeobj.NamespacedName(&left.pod.ObjectMeta), left.message, left.code})
	}
	for _, shrink := range plan.Shrinks {
		r.add(shrink, plan.prices)
	}
	for _, stays := range plan.Kept {
		r.Kept = append(r.Kept, kept{stays.Node, stays.Cause.String(), stays.Cause.Reason})
	}
	r.AddedHourlyCost, r.SavedHourlyCost = tidy(r.AddedHourlyCost), tidy(r.SavedHourlyCost)
	return r
}

func (r *report) add(shrink nodegroup.Shrink, prices map[string]float64) {
	for _, node := range shrink.NewNodes {
		r.NewNodes = append(r.NewNodes, newNode{node.Name, node.Offer, []string{}, shrink.Nodes[0].Node})
		r.AddedHourlyCost += prices[node.Offer]
	}
	for _, departure := range shrink.Nodes {
		moves := make([]move, len(departure.Moves))
		for i, placed := range departure.Moves {
			moves[i] = move{kubeobj.NamespacedName(&placed.Pod.ObjectMeta), placed.Node}
		}
		r.Removals = append(r.Removals, removal{departure.Node, departure.Reason, moves})
		r.SavedHourlyCost += prices[departure.Group]
	}
}

// tidy drops the noise that adding prices in binary leaves.
func tidy(cost float64) float64 { return math.Round(cost*1e9) / 1e9 }
