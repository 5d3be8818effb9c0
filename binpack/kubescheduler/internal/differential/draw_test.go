package differential

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"pgregory.net/rapid"

	"github.com/autoscale/autoscale/binpack"
)

// topic is a family of rules. A case uses only some topics: with all of them at once nearly every
// pod would be rejected for several reasons, and a broken rule would hide behind the others.
type topic int

const (
	requests topic = iota
	podShapes
	resizes
	cordons
	taints
	nodeSelection
	ports
	podAffinity
	podAntiAffinity
	spread
	declaredFeatures
	inlineDisks
	boundVolumes
	waitingVolumes
	attachLimits
	nominations
	lifecycles
	topics // how many there are
)

// generator draws the objects of one case. Every choice shrinks towards the plainer object.
type generator struct {
	t     *rapid.T
	minor int // of the Kubernetes version
	uses  [topics]bool
	// maxPodsPerNode is the most pods for each node, and namespaces are those that pods are drawn from.
	maxPodsPerNode int
	namespaces     []string
	// healthy leaves out most of what keeps a pod off every node, so that plans have much to place.
	healthy bool
	// objects gains the claims and volumes of pods as they are drawn.
	objects binpack.Objects
	pods    []*corev1.Pod
	serial  int
}

var coin = rapid.Bool()

func newGenerator(t *rapid.T) *generator {
	d := &generator{t: t}
	d.minor = pick(d, 37, 37, 37, 37, 37, 36, 35, 34)
	odds := pick(d, 16, 8, 8, 8, 4, 4, 4, 2)
	for i := range d.uses {
		d.uses[i] = d.oneIn(odds)
	}
	d.uses[d.below(int(topics))] = true
	d.uses[requests] = d.uses[requests] || d.uses[podShapes] || d.uses[resizes]
	d.maxPodsPerNode, d.namespaces = 2, pick(d, []string{"default", "default", "default", ""}, namespaces)
	if d.uses[spread] && !d.uses[requests] {
		d.maxPodsPerNode = 4
	}
	return d
}

// oneIn takes a power of two. It tosses coins because rapid's integers favor small values.
func (d *generator) oneIn(n int) bool {
	for ; n > 1; n /= 2 {
		if !coin.Draw(d.t, "") {
			return false
		}
	}
	return true
}

// below returns a nearly uniform number in [0, n).
func (d *generator) below(n int) int {
	value := 0
	for span := 1; span < n || span%n != 0 && span < 4*n; span *= 2 {
		if d.oneIn(2) {
			value += span
		}
	}
	return value % n
}

func (d *generator) between(low, high int) int { return low + d.below(high-low+1) }

// faultOneIn is oneIn for things that have gone wrong.
func (d *generator) faultOneIn(n int) bool { return !d.healthy && d.oneIn(n) }

func (d *generator) enables(t topic, odds int) bool { return d.uses[t] && d.oneIn(odds) }

func (d *generator) name(prefix string) string {
	d.serial++
	return fmt.Sprintf("%s%d", prefix, d.serial)
}

func pick[T any](d *generator, options ...T) T { return options[d.below(len(options))] }

func some[T any](d *generator, low, high int, draw func() T) []T {
	var drawn []T
	for range d.between(low, high) {
		drawn = append(drawn, draw())
	}
	return drawn
}

// subset returns at least one of the options, and seldom many.
func subset[T any](d *generator, options ...T) []T {
	first := d.below(len(options))
	chosen := []T{options[first]}
	for i, option := range options {
		if i != first && d.oneIn(4) {
			chosen = append(chosen, option)
		}
	}
	return chosen
}

func (d *generator) quantity(options ...string) resource.Quantity {
	return resource.MustParse(pick(d, options...))
}

// The vocabulary is small, so that objects often concern each other.
const (
	hostKey  = corev1.LabelHostname
	zoneKey  = corev1.LabelTopologyZone
	rackKey  = "rack"
	coresKey = "cores"

	zoneA, zoneB, zoneC = "eu-west1-a", "eu-west1-b", "eu-west1-c"

	gpu       corev1.ResourceName = "example.com/gpu"
	hugePages corev1.ResourceName = "hugepages-2Mi"
)

var (
	nodeNames  = []string{"n0", "n1", "n2", "n3", "n4"}
	namespaces = []string{"default", "blue", "green"}
	nodeValues = map[string][]string{
		hostKey:  nodeNames,
		zoneKey:  {zoneA, zoneB, zoneC},
		rackKey:  {"r1", "r2", ""},
		coresKey: {"2", "4", "8", "many"},
	}
	podKeys   = []string{"app", "tier", "rev"}
	podValues = map[string][]string{"app": {"web", "db"}, "tier": {"front", "back", ""}, "rev": {"1", "2"}}
	teams     = map[string][]string{"team": {"x", "y"}, corev1.LabelMetadataName: namespaces}

	epoch = metav1.Unix(1_800_000_000, 0)
)

// selector draws a selector over the given keys. It may be nil or empty.
func (d *generator) selector(values map[string][]string, keys ...string) *metav1.LabelSelector {
	if d.oneIn(32) {
		return nil
	}
	selector := &metav1.LabelSelector{}
	if d.oneIn(16) {
		return selector
	}
	for range pick(d, 1, 1, 1, 2) {
		key := pick(d, keys...)
		if !d.oneIn(2) {
			set(&selector.MatchLabels, key, pick(d, values[key]...))
			continue
		}
		requirement := metav1.LabelSelectorRequirement{Key: key, Operator: pick(d,
			metav1.LabelSelectorOpIn, metav1.LabelSelectorOpNotIn, metav1.LabelSelectorOpExists, metav1.LabelSelectorOpDoesNotExist)}
		if requirement.Operator == metav1.LabelSelectorOpIn || requirement.Operator == metav1.LabelSelectorOpNotIn {
			requirement.Values = subset(d, values[key]...)
		}
		selector.MatchExpressions = append(selector.MatchExpressions, requirement)
	}
	return selector
}

func set[M ~map[K]V, K comparable, V any](m *M, key K, value V) {
	if *m == nil {
		*m = M{}
	}
	(*m)[key] = value
}
