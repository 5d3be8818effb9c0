package scaleup

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/autoscale/autoscale/binpack"
	"github.com/autoscale/autoscale/internal/sliceutil"
	"github.com/autoscale/autoscale/nodegroup/internal/launches"
	"github.com/autoscale/autoscale/nodegroup/internal/simulation"
	"github.com/autoscale/autoscale/nodegroup/reason"
)

// RestrictPacking returns the caller's packing without the new nodes whose pods are all backed off, and records
// the launches of the others. Call it before the simulation changes.
func (p *Planner) RestrictPacking(packing *binpack.Packing) (*binpack.Packing, error) {
	pods := simulation.ListPods(packing.Unplaced)
	for _, placement := range packing.Placements {
		pods = append(pods, placement.Pod)
	}
	if err := p.checkLaunchResults(pods); err != nil {
		return nil, err
	}
	_, restrictions := p.launches.PartitionPods(pods, p.cluster.Now)
	restrictionByPod := map[*corev1.Pod]*launches.Restriction{}
	for _, restriction := range restrictions {
		for _, pod := range restriction.Pods {
			restrictionByPod[pod] = restriction
		}
	}

	var allowedNodes, probeNodes []binpack.NewNode
	isDropped := map[*corev1.Pod]bool{}
	for _, newNode := range packing.NewNodes {
		isAllowed := func(pod *corev1.Pod) bool {
			return restrictionByPod[pod] == nil || restrictionByPod[pod].AllowsGroup(newNode.Offer)
		}
		if len(newNode.Pods) == 0 || slices.ContainsFunc(newNode.Pods, isAllowed) {
			allowedNodes = append(allowedNodes, newNode)
		} else if restriction := restrictionByPod[newNode.Pods[0]]; restriction.IsProbeDue {
			restriction.IsProbeDue = false
			p.recordProbe(p.cluster.GroupByID(newNode.Offer), restriction.Pods)
			probeNodes = append(probeNodes, newNode)
		} else {
			p.ignorePods(newNode.Pods, reason.IneffectiveScaleUp)
			for _, pod := range newNode.Pods {
				isDropped[pod] = true
			}
		}
	}
	p.recordLaunches(allowedNodes)
	if len(isDropped) == 0 {
		return packing, nil
	}
	restricted := *packing
	restricted.NewNodes = slices.Concat(allowedNodes, probeNodes)
	restricted.Placements = sliceutil.Filter(packing.Placements, func(placement binpack.Placement) bool { return !isDropped[placement.Pod] })
	return &restricted, nil
}
