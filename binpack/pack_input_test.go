package binpack_test

import (
	"context"
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/autoscale/autoscale/binpack"
	bt "github.com/autoscale/autoscale/binpack/binpacktest"
)

func TestPack_RejectsInvalidInput(t *testing.T) {
	good, one := bt.NewOffer("a", 1, "cpu=4", ""), bt.NewReplicas(1, "web", "cpu=1")
	withModifiedOffer := func(change func(*binpack.Offer)) offers {
		offer := bt.NewOffer("b", 1, "cpu=4", "")
		change(&offer)
		return offers{good, offer}
	}
	for expected, c := range map[string]packCase{
		"pending[1] is nil":                    {pods: []*corev1.Pod{one[0], nil}},
		"pod default/web-0 is listed twice":    {pods: slices.Concat(one, one)},
		"resources: cpu is negative":           {pods: bt.NewReplicas(1, "web", "cpu=-1")},
		"topologySpreadConstraints[0].maxSkew": {pods: bt.NewReplicas(1, "web", "cpu=1", bt.WithSpread(zone, 0))},
		"podAntiAffinity.requiredDuringSchedulingIgnoredDuringExecution[0].labelSelector": {pods: bt.NewReplicas(1, "web", "", bt.WithPodAntiAffinity(bt.NewAffinityTerm("not/valid", hostname)))},
		"more than the limit of 2000000":              {pods: make([]*corev1.Pod, binpack.MaxPods+1)},
		"more than the limit of 50000":                {offers: make(offers, binpack.MaxOffers+1)},
		"offer a is listed twice":                     {offers: offers{good, good}},
		"offers[1].Name: required":                    {offers: withModifiedOffer(func(o *binpack.Offer) { o.Name = "" })},
		"offer b: Template: Required value":           {offers: withModifiedOffer(func(o *binpack.Offer) { o.Template = nil })},
		"offer b: Price: Invalid value: NaN":          {offers: withModifiedOffer(func(o *binpack.Offer) { o.Price = new(math.NaN()) })},
		"offer b: MaxNodes: Invalid value: -1":        {offers: withModifiedOffer(func(o *binpack.Offer) { o.MaxNodes = new(-1) })},
		"the Template has no status.allocatable.pods": {offers: withModifiedOffer(func(o *binpack.Offer) { delete(o.Template.Status.Allocatable, "pods") })},
		"Config.Effort: Invalid value: -1":            {config: binpack.Config{Effort: -1}},
		"Config.Limits: cpu is negative":              {config: binpack.Config{Limits: bt.ParseResources("cpu=-1")}},
	} {
		t.Run(expected, func(t *testing.T) {
			_, err := binpack.Pack(t.Context(), newCluster(t, binpack.Objects{}), c.pods, c.offers, c.config)
			assert.ErrorContains(t, err, expected)
		})
	}
}

func TestPack_StopsWhenCanceled(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cluster := newCluster(t, binpack.Objects{Nodes: nodes{bt.NewNode("n", "cpu=4", "")}}, binpack.Filter{
		Check: func(_ *corev1.Pod, node binpack.NodeView) error {
			if node.Name() == "n" {
				cancel()
			}
			return nil
		},
	})
	_, err := binpack.Pack(ctx, cluster, bt.NewReplicas(20, "web", "cpu=1"), bt.NewZonalOffers(1, "cpu=4", "a"), binpack.Config{})
	require.ErrorIs(t, err, context.Canceled)
	assert.Equal(t, map[string][]string{"n": nil}, listPodsByNode(cluster))
}

func TestPack_HugeQuantities(t *testing.T) {
	pods := slices.Concat(bt.NewReplicas(3, "huge", "memory=3Ei"), bt.NewReplicas(1, "overflowing", "memory=100E cpu=1e30"))
	packing := packAndCheck(t, newCluster(t, binpack.Objects{}), pods, bt.NewZonalOffers(1, "cpu=1e30 memory=7Ei", "a"), binpack.Config{})
	assert.Equal(t, counts{"a": 2}, countNewNodes(packing))
	assert.Equal(t, counts{"overflowing:InsufficientResource": 1}, countUnplaced(packing))
}

func TestPack_MissingKindIsError(t *testing.T) {
	byTeam := bt.NewAffinityTerm("web", hostname)
	byTeam.NamespaceSelector = &metav1.LabelSelector{MatchLabels: bt.ParseLabels("team=x")}
	pods := bt.NewReplicas(1, "web", "cpu=1", bt.WithVolumeClaim("data"), bt.WithPodAntiAffinity(byTeam))
	for kind, omitKind := range map[string]func(*binpack.Objects){
		"DaemonSets":             func(o *binpack.Objects) { o.DaemonSets = nil },
		"RuntimeClasses":         func(o *binpack.Objects) { o.RuntimeClasses = nil },
		"Namespaces":             func(o *binpack.Objects) { o.Namespaces = nil },
		"PersistentVolumeClaims": func(o *binpack.Objects) { o.PersistentVolumeClaims = nil },
		"PersistentVolumes":      func(o *binpack.Objects) { o.PersistentVolumes = nil },
		"CSINodes":               func(o *binpack.Objects) { o.CSINodes = nil },
		"CSIDrivers":             func(o *binpack.Objects) { o.CSIDrivers = nil },
		"VolumeAttachments":      func(o *binpack.Objects) { o.VolumeAttachments = nil },
	} {
		objects := bt.SupplyAll(binpack.Objects{DaemonSets: []*appsv1.DaemonSet{bt.NewDaemonSet("d", "", func(p *corev1.Pod) { p.Spec.RuntimeClassName = new("x") })}})
		bt.AddVolume(&objects, "data", "")
		omitKind(&objects)
		cluster, err := binpack.NewCluster(objects, binpack.ClusterConfig{})
		require.NoError(t, err)
		_, err = binpack.Pack(t.Context(), cluster, pods, bt.NewZonalOffers(1, "cpu=4", "a"), binpack.Config{})
		var missing *binpack.NotSuppliedError
		require.ErrorAs(t, err, &missing, kind)
		assert.Equal(t, kind, missing.Kind)
	}
}

func TestPack_StopsWhenCanceledWhileMeasuringDevices(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	allocateAndCancel := func(binpack.AllocationRequest) ([]resourcev1.AllocationResult, error) {
		cancel()
		return nil, nil
	}
	objects := binpack.Objects{ResourceClaimTemplates: []*resourcev1.ResourceClaimTemplate{{ObjectMeta: metav1.ObjectMeta{Name: "gpu"}}}}
	cluster, err := binpack.NewCluster(bt.SupplyAll(objects), binpack.ClusterConfig{Devices: allocateAndCancel})
	require.NoError(t, err)
	pods := bt.NewReplicas(1, "train", "cpu=1", func(pod *corev1.Pod) {
		pod.Spec.ResourceClaims = []corev1.PodResourceClaim{{Name: "gpu", ResourceClaimTemplateName: new("gpu")}}
	})
	// The allocator runs for the first offer, so the others are never measured.
	_, err = binpack.Pack(ctx, cluster, pods, bt.NewZonalOffers(1, "cpu=4", "a", "b"), binpack.Config{})
	require.ErrorIs(t, err, context.Canceled)
}
