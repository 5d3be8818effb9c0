package binpack_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/autoscale/autoscale/binpack"
	bt "github.com/autoscale/autoscale/binpack/binpacktest"
)

// The differential tests in kubescheduler decide whether a pod fits. This test checks the messages.
func TestFits_ExplainsRejections(t *testing.T) {
	cordoned := bt.NewNode("cordoned", "cpu=4", "")
	cordoned.Spec.Unschedulable = true
	objects := binpack.Objects{
		Nodes: nodes{bt.NewNode("a", "cpu=4", "zone=a"), bt.NewNode("b", "cpu=4", "zone=b"), bt.NewNode("tainted", "cpu=4", "", "special"), cordoned},
		Pods: []*corev1.Pod{
			bt.NewPod("web", "cpu=1", bt.BoundTo("a"), bt.WithLabels("app=web"), bt.WithHostPort("10.0.0.1", 80), bt.WithVolumeClaim("solo"), bt.WithPodAntiAffinity(bt.NewAffinityTerm("noisy", zone))),
			bt.NewPod("done", "cpu=4", bt.BoundTo("a"), func(p *corev1.Pod) { p.Status.Phase = corev1.PodFailed }),
			bt.NewPod("nominated", "cpu=3", bt.NominatedTo("b"), bt.WithPriority(5)),
		},
		CSINodes: []*storagev1.CSINode{bt.NewCSINode("a", 1)},
	}
	bt.AddVolume(&objects, "solo", "", corev1.ReadWriteOncePod)
	bt.AddVolume(&objects, "more", "")
	cluster := newCluster(t, objects)
	anyNamespace := bt.NewAffinityTerm("web", zone)
	anyNamespace.NamespaceSelector = &metav1.LabelSelector{MatchLabels: bt.ParseLabels("team=x")}

	for _, c := range []struct {
		node     string
		pod      *corev1.Pod
		expected string
	}{
		{"a", bt.NewPod("p", "cpu=3"), "fits"},
		{"a", bt.NewPod("p", "cpu=3001m"), "not enough cpu"},
		{"a", bt.NewPod("p", "", func(p *corev1.Pod) { p.Spec.Containers[0].Resources.Limits = bt.ParseResources("cpu=4") }), "not enough cpu"},
		{"a", bt.NewPod("p", "example.com/gpu=1"), "not enough example.com/gpu"},
		{"a", bt.NewPod("p", "", bt.BoundTo("b")), "the pod names node b"},
		{"cordoned", bt.NewPod("p", ""), "cordoned"},
		{"tainted", bt.NewPod("p", ""), "taint special not tolerated"},
		{"a", bt.NewPod("p", "", bt.WithNodeSelector("zone=b")), "node selector or affinity not met"},
		{"a", bt.NewPod("p", "", bt.WithNodeSelector("disk=ssd")), "node selector or affinity not met: no label disk"},
		{"a", bt.NewPod("p", "", bt.WithHostPort("10.0.0.2", 80)), "fits"},
		{"a", bt.NewPod("p", "", bt.WithHostPort("", 80)), "host port TCP/80 in use"},
		{"a", bt.NewPod("p", "", bt.WithLabels("app=noisy")), "pod anti-affinity on " + zone},
		{"b", bt.NewPod("p", "", bt.WithPodAffinity(bt.NewAffinityTerm("web", zone))), "pod affinity on " + zone + " not met"},
		{"a", bt.NewPod("p", "", bt.WithLabels("app=web"), bt.WithSpread(zone, 1)), "spread over " + zone + " would be too uneven"},
		{"a", bt.NewPod("p", "", bt.WithLabels("app=web"), bt.WithSpread("rack", 1)), "no topology label rack"},
		{"a", bt.NewPod("p", "", bt.WithPodAntiAffinity(anyNamespace)), "cannot evaluate a namespace selector, as a pod's Namespace object is missing"},
		{"b", bt.NewPod("p", "", bt.WithVolumeClaim("solo")), "volume solo in use"},
		{"a", bt.NewPod("p", "", bt.WithVolumeClaim("more")), "attach limit of " + bt.CSIDriver + " reached"},
		{"a", bt.NewPod("p", "", bt.WithVolumeClaim("typo")), "claim typo does not exist"},
		{"b", bt.NewPod("p", "cpu=2", bt.WithPriority(5)), "not enough cpu"},
		{"b", bt.NewPod("p", "cpu=2", bt.WithPriority(6)), "fits"},
		{"b", bt.NewPod("nominated", "cpu=3", bt.WithPriority(5)), "fits"},
	} {
		assert.Equal(t, c.expected, runFilters(t, cluster, c.pod, c.node).String())
	}
}

func TestFits_AppliesRulesOfVersion(t *testing.T) {
	// One container grows as the other shrinks: 2+2 by the older rule, 3 by the newer.
	resizing := bt.NewPod("resizing", "cpu=2", bt.BoundTo("n"), func(p *corev1.Pod) {
		p.Spec.Containers = append(p.Spec.Containers, corev1.Container{Name: "other", Resources: bt.NewContainer("cpu=1").Resources})
		p.Status.ContainerStatuses = []corev1.ContainerStatus{
			{Name: "main", Resources: new(bt.NewContainer("cpu=1").Resources)}, {Name: "other", Resources: new(bt.NewContainer("cpu=2").Resources)},
		}
	})
	needsFeature := bt.NewPod("p", "", func(p *corev1.Pod) { p.Spec.HostNetwork, p.Spec.HostUsers = true, new(false) })
	objects := binpack.Objects{Nodes: nodes{bt.NewNode("n", "cpu=4", "")}, Pods: []*corev1.Pod{resizing}}
	for version, expected := range map[string][2]binpack.Reason{
		"1.34":           {binpack.ReasonInsufficientResource, ""},
		"v1.35.2-eks-1":  {binpack.ReasonInsufficientResource, ""},
		"1.36":           {binpack.ReasonInsufficientResource, binpack.ReasonNodeFeature},
		"v1.37.0-gke.10": {"", binpack.ReasonNodeFeature},
		"":               {"", binpack.ReasonNodeFeature},
	} {
		cluster, err := binpack.NewCluster(objects, binpack.ClusterConfig{Version: version})
		require.NoError(t, err)
		assert.Equal(t, expected, [2]binpack.Reason{runFilters(t, cluster, bt.NewPod("p", "cpu=1"), "n").Reason, runFilters(t, cluster, needsFeature, "n").Reason}, version)
	}
}

func TestCopies(t *testing.T) {
	objects := binpack.Objects{
		Nodes: nodes{bt.NewNode("a", "cpu=8", "zone=a"), bt.NewNode("b", "cpu=2", "zone=b"), bt.NewNode("c", "cpu=8", "zone=b", "special")},
		Pods:  bt.NewReplicas(1, "web", "cpu=1", bt.BoundTo("a")),
	}
	bt.AddVolume(&objects, "solo", "", corev1.ReadWriteOncePod)
	cluster := newCluster(t, objects)
	for _, c := range []struct {
		name            string
		pod             *corev1.Pod
		limit, expected int
	}{
		{"of a running pod", objects.Pods[0], 100, 9},
		{"up to the limit", objects.Pods[0], 4, 4},
		{"by pod slots", bt.NewPod("p", "", bt.WithSpread(zone, 1)), 1000, 219},
		{"with spread", bt.NewReplicas(1, "web", "cpu=1", bt.WithSpread(zone, 1))[0], 100, 4},
		{"with anti-affinity", bt.NewReplicas(1, "web", "cpu=1", bt.WithPodAntiAffinity(bt.NewAffinityTerm("web", hostname)))[0], 100, 1},
		{"with a claim for one pod", bt.NewPod("p", "cpu=1", bt.WithVolumeClaim("solo")), 100, 1},
	} {
		actual, err := cluster.Copies(t.Context(), c.pod, c.limit)
		require.NoError(t, err)
		assert.Equal(t, c.expected, actual, c.name)
	}
}
