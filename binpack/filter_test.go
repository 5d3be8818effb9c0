package binpack_test

import (
	"errors"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/autoscale/autoscale/binpack"
	bt "github.com/autoscale/autoscale/binpack/binpacktest"
)

func TestPack_CustomFilters(t *testing.T) {
	licensed := func(p *corev1.Pod, node binpack.NodeView) error {
		if required := p.Annotations["license"]; required != "" && node.Node().Labels["license"] != required {
			return errors.New("not licensed")
		}
		return nil
	}
	maxTwoPods := binpack.Filter{Name: "two", Check: func(_ *corev1.Pod, node binpack.NodeView) error {
		if len(slices.Collect(node.Pods())) >= 2 {
			return errors.New("too many pods")
		}
		return nil
	}}
	// The pods differ in nothing but the annotation.
	pods := bt.NewReplicas(6, "web", "cpu=1")
	pods[1].Annotations, pods[4].Annotations = bt.ParseLabels("license=pro"), bt.ParseLabels("license=site")
	testOffers := offers{bt.NewOffer("plain", 1, "cpu=4", ""), bt.NewOffer("pro", 3, "cpu=1", "license=pro")}

	runPackCases(t, []packCase{{
		name: "a filter that reads an annotation", pods: pods, offers: testOffers,
		filters:       []binpack.Filter{{Name: "license", Check: licensed}},
		expectedNodes: counts{"plain": 1, "pro": 1}, expectedUnplaced: counts{"web:Filtered": 1},
	}, {
		name: "a filter with a key", pods: pods, offers: testOffers,
		filters:       []binpack.Filter{{Name: "license", Check: licensed, Key: func(p *corev1.Pod) string { return p.Annotations["license"] }}},
		expectedNodes: counts{"plain": 1, "pro": 1}, expectedUnplaced: counts{"web:Filtered": 1},
	}, {
		name: "a filter that reads the node's pods", pods: bt.NewReplicas(40, "web", "cpu=1"), filters: []binpack.Filter{maxTwoPods},
		offers:        offers{bt.NewOffer("small", 3, "cpu=2", ""), bt.NewOffer("large", 16, "cpu=16", "")},
		expectedNodes: counts{"small": 20},
	}})
}

func TestFilter_KeyCachesResults(t *testing.T) {
	calls := 0
	filter := binpack.Filter{Key: func(*corev1.Pod) string { return "" }, Check: func(*corev1.Pod, binpack.NodeView) error { calls++; return nil }}
	cluster := newCluster(t, binpack.Objects{Nodes: nodes{bt.NewNode("a", "cpu=2", ""), bt.NewNode("b", "cpu=2", "")}}, filter)
	_, err := binpack.Pack(t.Context(), cluster, bt.NewReplicas(50, "web", "cpu=1"), bt.NewZonalOffers(1, "cpu=4", "a"), binpack.Config{})
	require.NoError(t, err)
	assert.Equal(t, 2, calls, "once for the existing nodes, and once for the offer")
}
