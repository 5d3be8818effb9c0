package binpacktest

import (
	"fmt"
	"maps"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"pgregory.net/rapid"

	"github.com/autoscale/autoscale/binpack"
)

// The generators draw from few zones, labels and taints, so that the constraints of a pod often matter.
const (
	maxAppCount     = 6
	maxReplicaCount = 12
	maxNodeCount    = 5
	maxOfferCount   = 4
	dedicatedTaint  = "dedicated"
)

// Pods generates the pending replicas of 1 to 6 apps, with unique names. Each app has random requests, and up to
// two constraints: a node selector, a toleration, a host port, a priority, pod affinity or anti-affinity to one
// of the apps, or topology spread. Some pods may fit no node of Nodes or Offers.
func Pods() *rapid.Generator[[]*corev1.Pod] {
	return rapid.Custom(func(t *rapid.T) (pods []*corev1.Pod) {
		appCount := rapid.IntRange(1, maxAppCount).Draw(t, "appCount")
		for i := range appCount {
			milliCPU := 250 * rapid.IntRange(0, 16).Draw(t, "quarterCores")
			memoryMiB := 512 * rapid.IntRange(0, 16).Draw(t, "halfGiB")
			requests := fmt.Sprintf("cpu=%dm memory=%dMi", milliCPU, memoryMiB)
			replicaCount := rapid.IntRange(1, maxReplicaCount).Draw(t, "replicaCount")
			pods = append(pods, NewReplicas(replicaCount, formatAppName(i), requests, drawConstraints(t, appCount)...)...)
		}
		return pods
	})
}

func formatAppName(index int) string { return "app" + strconv.Itoa(index) }

// drawConstraints returns up to two distinct options, which may refer to any of appCount apps.
func drawConstraints(t *rapid.T, appCount int) (options []PodOption) {
	targetApp := formatAppName(rapid.IntRange(0, appCount-1).Draw(t, "targetApp"))
	topologyKey := rapid.SampledFrom([]string{corev1.LabelHostname, corev1.LabelTopologyZone}).Draw(t, "topologyKey")
	maxSkew := rapid.Int32Range(1, 3).Draw(t, "maxSkew")
	optionByName := map[string]PodOption{
		"nodeSelector":    WithNodeSelector("disk=ssd"),
		"toleration":      WithToleration(dedicatedTaint),
		"hostPort":        WithHostPort("", 80),
		"priority":        WithPriority(rapid.Int32Range(1, 2).Draw(t, "priority")),
		"podAffinity":     WithPodAffinity(NewAffinityTerm(targetApp, topologyKey)),
		"podAntiAffinity": WithPodAntiAffinity(NewAffinityTerm(targetApp, topologyKey)),
		"hostnameSpread":  WithSpread(corev1.LabelHostname, maxSkew),
		"zoneSpread":      WithSpread(corev1.LabelTopologyZone, maxSkew),
	}
	names := rapid.SampledFrom(slices.Sorted(maps.Keys(optionByName)))
	for _, name := range rapid.SliceOfNDistinct(names, 0, 2, rapid.ID).Draw(t, "constraints") {
		options = append(options, optionByName[name])
	}
	return options
}

// Nodes generates 0 to 5 nodes with unique names, in three zones, with 2 to 16 cores. Some have the label and
// the taint that the constraints of Pods refer to.
func Nodes() *rapid.Generator[[]*corev1.Node] {
	return rapid.Custom(func(t *rapid.T) (nodes []*corev1.Node) {
		for i := range rapid.IntRange(0, maxNodeCount).Draw(t, "nodeCount") {
			nodes = append(nodes, drawNode(t, "node"+strconv.Itoa(i)))
		}
		return nodes
	})
}

func drawNode(t *rapid.T, name string) *corev1.Node {
	cores := rapid.SampledFrom([]int{2, 4, 8, 16}).Draw(t, "cores")
	gibPerCore := rapid.SampledFrom([]int{2, 4, 8}).Draw(t, "gibPerCore")
	zone := rapid.SampledFrom([]string{"a", "b", "c"}).Draw(t, "zone")
	disk := rapid.SampledFrom([]string{"hdd", "ssd"}).Draw(t, "disk")
	taintKeys := rapid.SampledFrom([][]string{nil, nil, nil, {dedicatedTaint}}).Draw(t, "taintKeys")
	return NewNode(name, fmt.Sprintf("cpu=%d memory=%dGi", cores, cores*gibPerCore), "zone="+zone+" disk="+disk, taintKeys...)
}

// Offers generates 1 to 4 offers with unique names, whose templates are like the nodes of Nodes. Each costs
// 0.03 to 0.06 per core, and some have a MaxNodes.
func Offers() *rapid.Generator[[]binpack.Offer] {
	return rapid.Custom(func(t *rapid.T) (offers []binpack.Offer) {
		for i := range rapid.IntRange(1, maxOfferCount).Draw(t, "offerCount") {
			template := drawNode(t, "template")
			cents := template.Status.Allocatable.Cpu().Value() * rapid.Int64Range(3, 6).Draw(t, "centsPerCore")
			offers = append(offers, binpack.Offer{
				Name:     "offer" + strconv.Itoa(i),
				Template: template,
				Price:    new(float64(cents) / 100),
				MaxNodes: rapid.Ptr(rapid.IntRange(0, 8), true).Draw(t, "maxNodes"),
			})
		}
		return offers
	})
}
