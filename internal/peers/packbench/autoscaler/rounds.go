package autoscaler

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/cluster-autoscaler/pkg/cloudprovider"
	testprovider "sigs.k8s.io/cluster-autoscaler/pkg/cloudprovider/test"
	"sigs.k8s.io/cluster-autoscaler/pkg/expander"
	"sigs.k8s.io/cluster-autoscaler/pkg/simulator"
	"sigs.k8s.io/cluster-autoscaler/pkg/simulator/clustersnapshot"

	"github.com/autoscale/autoscale/internal/peers/packbench/scenario"
)

// finish applies each round's least wasteful option until no group helps.
func (s *simulation) finish(ctx context.Context, best *expander.Option) (scenario.Outcome, error) {
	for best != nil {
		err := s.scaleUpGroup(ctx, best.NodeGroup.(*testprovider.TestNodeGroup))
		if err == nil {
			best, err = s.choose(ctx)
		}
		if err != nil {
			return scenario.Outcome{}, err
		}
	}
	s.outcome.UnplacedCount = len(s.pending)
	return s.outcome, nil
}

// scaleUpGroup adds a group's estimated nodes to the snapshot, with the pods where the
// estimator put them. An estimate forgets where that was, so it is made again and watched.
func (s *simulation) scaleUpGroup(ctx context.Context, group *testprovider.TestNodeGroup) error {
	planned := map[types.UID]string{}
	var err error
	option := s.estimate(ctx, s.orchestrator(func(snapshot clustersnapshot.ClusterSnapshot, _ cloudprovider.NodeGroup, used map[string]bool) {
		nodes, listErr := snapshot.ListNodeInfos()
		err = listErr
		for _, node := range nodes {
			if used[node.Node().Name] {
				for _, pod := range node.Pods() {
					planned[pod.UID] = node.Node().Name
				}
			}
		}
	}), group)
	if err != nil {
		return err
	}
	if option.NodeCount == 0 {
		return fmt.Errorf("group %q won a round, and then helped no pod", group.Id())
	}
	before := len(s.outcome.NewNodeGroups)
	if err := s.place(ctx, option, planned); err != nil {
		return err
	}
	if added := len(s.outcome.NewNodeGroups) - before; added != option.NodeCount {
		return fmt.Errorf("group %q: the estimate was %d nodes, and its replay took %d", group.Id(), option.NodeCount, added)
	}
	size, err := group.TargetSize(ctx)
	group.SetTargetSize(size + option.NodeCount)
	s.outcome.Cost += float64(option.NodeCount) * s.prices[group.Id()]

	helped := make(map[types.UID]bool, len(option.Pods))
	for _, pod := range option.Pods {
		helped[pod.UID] = true
	}
	s.pending = slices.DeleteFunc(s.pending, func(pod *corev1.Pod) bool { return helped[pod.UID] })
	return err
}

func (s *simulation) place(ctx context.Context, option expander.Option, planned map[types.UID]string) error {
	snapshot := s.context.ClusterSnapshot
	newNodeGroups := map[string]string{}
	for _, pod := range option.Pods {
		// The fastpath's nodes are never in the snapshot. Their pods are planned on "", and fill one node after another.
		estimated, simulated := planned[pod.UID]
		node, ok := newNodeGroups[estimated]
		if !ok || !simulated && snapshot.CheckPredicates(pod, node) != nil {
			fresh, err := simulator.SanitizedNodeInfo(ctx, s.templates[option.NodeGroup.Id()], fmt.Sprint("newNodeGroups-", len(s.outcome.NewNodeGroups)))
			if err == nil {
				err = snapshot.AddNodeInfo(fresh)
			}
			if err != nil {
				return err
			}
			node = fresh.Node().Name
			newNodeGroups[estimated] = node
			s.outcome.NewNodeGroups = append(s.outcome.NewNodeGroups, option.NodeGroup.Id())
		}
		if err := snapshot.ForceAddPod(pod, node); err != nil {
			return err
		}
	}
	return nil
}
