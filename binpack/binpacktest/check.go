package binpacktest

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/autoscale/autoscale/binpack"
	"github.com/autoscale/autoscale/internal/kubeobj"
	"github.com/autoscale/autoscale/internal/saturate"
)

// costTolerance is the relative error that CheckPacking allows in a sum of prices.
const costTolerance = 1e-9

// CheckPacking returns an error if packing, which binpack.Pack returned for the other arguments, violates one of
// these guarantees. cluster must be in the state that Pack saw, and is unchanged afterwards.
//
//   - Each pending pod is either placed or, with a Cause, unplaced. Config.PlacementsOnly omits the latter.
//   - Each new node has pods, and they are the ones that Placements puts on it.
//   - Cost is the sum of the new nodes' prices, and LowerBound is from 0 to Cost.
//   - The new nodes respect Offer.MaxNodes, Config.MaxNodes and Config.Limits.
//   - No gang is partly placed.
//   - With all new nodes added, Cluster.Fits accepts the placements in their order.
func CheckPacking(cluster *binpack.Cluster, pending []*corev1.Pod, offers []binpack.Offer, config binpack.Config, packing *binpack.Packing) error {
	if cluster == nil || packing == nil {
		return errors.New("cluster and packing must not be nil")
	}
	if err := checkPodAccounting(pending, config, packing); err != nil {
		return err
	}
	return errors.Join(
		checkNewNodePods(packing),
		checkOffers(offers, packing),
		checkClusterLimits(cluster, config, packing),
		checkGangs(config, packing),
		checkPlacements(cluster, packing),
	)
}

func checkPodAccounting(pending []*corev1.Pod, config binpack.Config, packing *binpack.Packing) error {
	var listed []*corev1.Pod
	for _, placed := range packing.Placements {
		listed = append(listed, placed.Pod)
	}
	for i, unplaced := range packing.Unplaced {
		if unplaced.Cause == nil || unplaced.Cause.OK() {
			return fmt.Errorf("packing.Unplaced[%d] has no cause", i)
		}
		listed = append(listed, unplaced.Pod)
	}
	unlisted := make(map[*corev1.Pod]bool, len(pending))
	for _, pod := range pending {
		unlisted[pod] = true
	}
	for _, pod := range listed {
		if !unlisted[pod] {
			return fmt.Errorf("pod %s is listed twice, or is not pending", pod.Name)
		}
		delete(unlisted, pod)
	}
	if i := slices.IndexFunc(pending, func(pod *corev1.Pod) bool { return unlisted[pod] }); i >= 0 && !config.PlacementsOnly {
		return fmt.Errorf("pod %s is in neither Placements nor Unplaced", pending[i].Name)
	}
	return nil
}

func checkNewNodePods(packing *binpack.Packing) error {
	nodeNameByPod, podCountByNode := map[*corev1.Pod]string{}, map[string]int{}
	for _, placed := range packing.Placements {
		nodeNameByPod[placed.Pod] = placed.Node
		podCountByNode[placed.Node]++
	}
	for _, node := range packing.NewNodes {
		if len(node.Pods) == 0 {
			return fmt.Errorf("new node %s has no pods", node.Name)
		}
		isElsewhere := func(pod *corev1.Pod) bool { return nodeNameByPod[pod] != node.Name }
		if len(node.Pods) != podCountByNode[node.Name] || slices.ContainsFunc(node.Pods, isElsewhere) {
			return fmt.Errorf("the Pods of new node %s differ from Placements", node.Name)
		}
	}
	return nil
}

// checkOffers checks the cost, the lower bound and each offer's MaxNodes.
func checkOffers(offers []binpack.Offer, packing *binpack.Packing) error {
	nodeCountByOffer := map[string]int{}
	for _, node := range packing.NewNodes {
		nodeCountByOffer[node.Offer]++
	}
	expectedCost := 0.0
	for _, offer := range offers {
		nodeCount := nodeCountByOffer[offer.Name]
		delete(nodeCountByOffer, offer.Name)
		if offer.MaxNodes != nil && nodeCount > *offer.MaxNodes {
			return fmt.Errorf("offer %s has %d new nodes, more than its MaxNodes of %d", offer.Name, nodeCount, *offer.MaxNodes)
		}
		expectedCost += ptr.Deref(offer.Price, 0) * float64(nodeCount)
	}
	costMatches := math.Abs(packing.Cost-expectedCost) <= costTolerance*expectedCost
	boundInRange := packing.LowerBound >= 0 && packing.LowerBound <= packing.Cost
	switch {
	case len(nodeCountByOffer) > 0:
		return fmt.Errorf("new nodes come from unknown offers %v", slices.Sorted(maps.Keys(nodeCountByOffer)))
	case !costMatches:
		return fmt.Errorf("the Cost is %v, but the prices of the new nodes sum to %v", packing.Cost, expectedCost)
	case !boundInRange:
		return fmt.Errorf("the LowerBound %v is not from 0 to the Cost %v", packing.LowerBound, packing.Cost)
	}
	return nil
}

// checkClusterLimits allows a limit that the existing nodes already exceed, if the new nodes add nothing to it.
func checkClusterLimits(cluster *binpack.Cluster, config binpack.Config, packing *binpack.Packing) error {
	check := func(fieldName string, limit int64, nodeUsage func(*corev1.Node) int64) error {
		var existing, added int64
		for view := range cluster.Nodes() {
			existing = saturate.Add(existing, nodeUsage(view.Node()))
		}
		for _, node := range packing.NewNodes {
			if object := node.Node(); object != nil { // checkPlacements reports a nil one
				added = saturate.Add(added, nodeUsage(object))
			}
		}
		if total := saturate.Add(existing, added); added > 0 && total > limit {
			return fmt.Errorf("the new nodes raise the total to %d, more than the %s of %d", total, fieldName, limit)
		}
		return nil
	}
	var errs []error
	if config.MaxNodes != nil {
		errs = append(errs, check("Config.MaxNodes", int64(*config.MaxNodes), func(*corev1.Node) int64 { return 1 }))
	}
	for _, name := range slices.Sorted(maps.Keys(config.Limits)) {
		nodeUsage := func(node *corev1.Node) int64 { return kubeobj.CapacityUnits(node, name) }
		errs = append(errs, check(fmt.Sprintf("Config.Limits[%s]", name), kubeobj.Units(name, config.Limits[name]), nodeUsage))
	}
	return errors.Join(errs...)
}

func checkGangs(config binpack.Config, packing *binpack.Packing) error {
	if config.Gang == nil {
		return nil
	}
	hasPlacedPods := map[string]bool{}
	for _, placed := range packing.Placements {
		hasPlacedPods[config.Gang(placed.Pod)] = true
	}
	for _, unplaced := range packing.Unplaced {
		needsNode := unplaced.Cause.Reason != binpack.ReasonBound && unplaced.Cause.Reason != binpack.ReasonFinished
		if gang := config.Gang(unplaced.Pod); gang != "" && needsNode && hasPlacedPods[gang] {
			return fmt.Errorf("gang %s is placed without pod %s", gang, unplaced.Pod.Name)
		}
	}
	return nil
}

func checkPlacements(cluster *binpack.Cluster, packing *binpack.Packing) (err error) {
	mark := cluster.Mark()
	defer func() { err = errors.Join(err, cluster.Rollback(mark)) }()
	if err := cluster.Apply(&binpack.Packing{NewNodes: packing.NewNodes}); err != nil {
		return err
	}
	for _, placed := range packing.Placements {
		result, err := cluster.Fits(placed.Pod, placed.Node)
		if err != nil {
			return err
		}
		if !result.OK() {
			return fmt.Errorf("pod %s does not fit on node %s: %v", placed.Pod.Name, placed.Node, result)
		}
		if err := cluster.Place(placed.Pod, placed.Node); err != nil {
			return err
		}
	}
	return nil
}
