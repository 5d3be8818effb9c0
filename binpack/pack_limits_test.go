package binpack_test

import (
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/autoscale/autoscale/binpack"
	bt "github.com/autoscale/autoscale/binpack/binpacktest"
)

func TestPack_LimitsPrioritiesAndGangs(t *testing.T) {
	gangs := binpack.Config{Gang: func(p *corev1.Pod) string { return p.Annotations["gang"] }}
	inGang := func(name string) bt.PodOption {
		return func(p *corev1.Pod) { p.Annotations = bt.ParseLabels("gang=" + name) }
	}
	sizes := offers{bt.NewOffer("small", 1, "cpu=2", ""), bt.NewOffer("large", 5, "cpu=8", "")}
	withBackTier := bt.WithPodAffinity(corev1.PodAffinityTerm{TopologyKey: hostname, LabelSelector: metav1.SetAsLabelSelector(bt.ParseLabels("tier=back"))})

	runPackCases(t, []packCase{{
		name: "the next offer is used after MaxNodes",
		pods: bt.NewReplicas(12, "web", "cpu=1"), offers: offers{bt.LimitOffer(2, bt.NewOffer("cheap", 1, "cpu=4", "")), bt.NewOffer("expensive", 2, "cpu=4", "")},
		expectedNodes: counts{"cheap": 2, "expensive": 1},
	}, {
		name:    "a node that affinity makes feasible goes to the higher priority",
		objects: binpack.Objects{Nodes: nodes{bt.NewNode("n", "cpu=8 memory=4Gi example.com/gpu=8", "")}},
		pods: slices.Concat(
			bt.NewReplicas(1, "db", "memory=1Gi", bt.WithLabels("app=db tier=back")),
			bt.NewReplicas(2, "urgent", "cpu=1500m example.com/gpu=6", bt.WithLabels("app=urgent tier=back"), withBackTier, bt.WithPriority(20)),
			bt.NewReplicas(1, "idle", "cpu=1500m example.com/gpu=6", bt.WithLabels("app=idle tier=back"), withBackTier),
		),
		offers:        bt.NewZonalOffers(1, "cpu=2 memory=4Gi example.com/gpu=8", "a"),
		expectedNodes: counts{"a": 1}, expectedUnplaced: counts{"idle:PodAffinity": 1},
	}, {
		name:    "the cluster's limit counts existing nodes",
		objects: binpack.Objects{Nodes: nodes{bt.NewNode("n", "cpu=4", "", "taken")}},
		pods:    bt.NewReplicas(12, "web", "cpu=1"), offers: bt.NewZonalOffers(1, "cpu=4", "a"), config: binpack.Config{Limits: bt.ParseResources("cpu=13")},
		expectedNodes: counts{"a": 2}, expectedUnplaced: counts{"web:ClusterLimit": 4},
	}, {
		name: "a node limit selects larger nodes",
		pods: bt.NewReplicas(10, "web", "cpu=1"), offers: sizes, config: binpack.Config{MaxNodes: new(2)},
		expectedNodes: counts{"large": 1, "small": 1},
	}, {
		name:          "higher priority gets new nodes first",
		pods:          slices.Concat(bt.NewReplicas(8, "low", "cpu=1"), bt.NewReplicas(2, "high", "cpu=3", bt.WithPriority(1))),
		offers:        offers{bt.LimitOffer(2, bt.NewOffer("a", 1, "cpu=4", ""))},
		expectedNodes: counts{"a": 2}, expectedUnplaced: counts{"low:OfferLimit": 6},
	}, {
		name:             "higher priority gets existing capacity first",
		objects:          binpack.Objects{Nodes: nodes{bt.NewNode("n", "cpu=4", "")}},
		pods:             slices.Concat(bt.NewReplicas(1, "low", "cpu=4"), bt.NewReplicas(2, "high", "cpu=1", bt.WithPriority(1))),
		expectedUnplaced: counts{"low:InsufficientResource": 1},
	}, {
		name: "priority does not waste the limit on nodes",
		pods: slices.Concat(bt.NewReplicas(20, "low", "cpu=1"), bt.NewReplicas(1, "high", "cpu=2", bt.WithPriority(1))), offers: sizes, config: binpack.Config{MaxNodes: new(1)},
		expectedNodes: counts{"large": 1}, expectedUnplaced: counts{"low:ClusterLimit": 14},
	}, {
		name: "a gang that fits is placed",
		pods: bt.NewReplicas(8, "job", "cpu=1", inGang("j")), offers: offers{bt.LimitOffer(2, bt.NewOffer("a", 1, "cpu=4", ""))}, config: gangs,
		expectedNodes: counts{"a": 2},
	}, {
		name: "a gang that does not fit adds no node",
		pods: slices.Concat(bt.NewReplicas(9, "job", "cpu=1", inGang("j")), bt.NewReplicas(1, "web", "cpu=1")), offers: offers{bt.LimitOffer(2, bt.NewOffer("a", 1, "cpu=4", ""))}, config: gangs,
		expectedNodes: counts{"a": 1}, expectedUnplaced: counts{"job:GangIncomplete": 9},
	}, {
		name: "of two gangs that do not both fit, one is placed completely",
		pods: slices.Concat(bt.NewReplicas(3, "x", "cpu=2", inGang("x")), bt.NewReplicas(3, "y", "cpu=2", inGang("y"), bt.WithPriority(1))), offers: offers{bt.LimitOffer(2, bt.NewOffer("a", 1, "cpu=4", ""))}, config: gangs,
		expectedNodes: counts{"a": 2}, expectedUnplaced: counts{"x:GangIncomplete": 3},
	}, {
		name: "a member that fits nowhere blocks its gang",
		pods: slices.Concat(bt.NewReplicas(2, "worker", "cpu=1", inGang("j")), bt.NewReplicas(1, "head", "cpu=99", inGang("j"))), offers: sizes, config: gangs,
		expectedUnplaced: counts{"worker:GangIncomplete": 2, "head:InsufficientResource": 1},
	}})
}
