package differential

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	podhelpers "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"

	"github.com/autoscale/autoscale/binpack"
	"github.com/autoscale/autoscale/binpack/kubescheduler"
)

func TestPackingsAreSound(t *testing.T) {
	checkAll(t, 400, (*generator).order, checkOrder)
}

func (o order) pack() (*binpack.Cluster, *binpack.Packing, error) {
	cluster, err := newCluster(o.Objects, o.Minor)
	if err != nil {
		return nil, nil, err
	}
	packing, err := binpack.Pack(context.Background(), cluster, o.Pending, o.Offers, o.config())
	return cluster, packing, err
}

func checkOrder(o order, counts caseCounts) error {
	input := encode(o)
	cluster, packing, err := o.pack()
	if err != nil {
		return err
	}
	counts["packings"]++
	counts["placements"] += len(packing.Placements)
	counts["new nodes"] += len(packing.NewNodes)
	for _, unplaced := range packing.Unplaced {
		counts["unplaced: "+string(unplaced.Cause.Reason)]++
	}
	if err := kubescheduler.Verify(context.Background(), o.Objects, packing, kubescheduler.Config{}); err != nil {
		return fmt.Errorf("Verify: %w", err)
	}
	for _, check := range []func(order, *binpack.Packing) error{
		checkCost, checkLimits, checkGangs, checkPriorities, checkDaemons, checkShuffled, checkBound, checkEach,
	} {
		if err := check(o, packing); err != nil {
			return err
		}
	}
	if err := errors.Join(checkAccounted(o.Pending, packing), checkUnchanged(cluster, o.Objects, o.Pending[0])); err != nil {
		return err
	}
	if err := checkUnplacedPods(cluster, o.Objects, packing, "", counts); err != nil {
		return err
	}
	if encode(o) != input {
		return errors.New("the input has changed")
	}
	return nil
}

func (o order) findOffer(node binpack.NewNode) binpack.Offer {
	return o.Offers[slices.IndexFunc(o.Offers, func(offer binpack.Offer) bool { return offer.Name == node.Offer })]
}

func checkCost(o order, packing *binpack.Packing) error {
	var cost float64
	for _, node := range packing.NewNodes {
		if price := o.findOffer(node).Price; price != nil {
			cost += *price
		}
	}
	if math.Abs(cost-packing.Cost) > 1e-9 || !(packing.LowerBound >= 0 && packing.LowerBound <= packing.Cost) {
		return fmt.Errorf("the nodes cost %v, but Cost is %v and LowerBound %v", cost, packing.Cost, packing.LowerBound)
	}
	return nil
}

// checkBound looks for a plan of the same pods that is cheaper than the bound, among fewer offers.
func checkBound(o order, packing *binpack.Packing) error {
	if packing.LowerBound == 0 || len(o.Offers) < 2 {
		return nil
	}
	for i := range o.Offers {
		fewer := o
		fewer.Offers = slices.Delete(slices.Clone(o.Offers), i, i+1)
		_, other, err := fewer.pack()
		if err != nil {
			return err
		}
		if slices.Equal(unplacedIDs(other), unplacedIDs(packing)) && other.Cost < packing.LowerBound-1e-6 {
			return fmt.Errorf("without %s the same pods cost less than the lower bound", o.Offers[i].Name)
		}
	}
	return nil
}

func checkEach(o order, _ *binpack.Packing) error {
	cluster, err := newCluster(o.Objects, o.Minor)
	if err != nil {
		return err
	}
	each, err := binpack.PackEach(context.Background(), cluster, o.Pending, o.Offers, o.config())
	if err != nil {
		return err
	}
	for i, offer := range o.Offers {
		one := o
		one.Offers = []binpack.Offer{offer}
		_, alone, err := one.pack()
		if err != nil {
			return err
		}
		if outline(each[i]) != outline(alone) {
			return fmt.Errorf("PackEach differs from Pack with only %s", offer.Name)
		}
	}
	return checkUnchanged(cluster, o.Objects, o.Pending[0])
}

func unplacedIDs(packing *binpack.Packing) (ids []string) {
	for _, unplaced := range packing.Unplaced {
		ids = append(ids, formatPodID(unplaced.Pod))
	}
	return ids
}

// checkLimits allows a cluster that was over a limit to stay so, but not to grow in that respect.
func checkLimits(o order, packing *binpack.Packing) error {
	nodeCounts := map[string]int{}
	for _, node := range packing.NewNodes {
		nodeCounts[node.Offer]++
		if o.findOffer(node).MaxNodes != nil && nodeCounts[node.Offer] > *o.findOffer(node).MaxNodes {
			return fmt.Errorf("too many nodes of %s", node.Offer)
		}
	}
	if o.MaxNodes != nil && len(packing.NewNodes) > max(0, *o.MaxNodes-len(o.Objects.Nodes)) {
		return errors.New("too many nodes")
	}
	for name, limit := range o.Limits {
		var total resource.Quantity
		for _, node := range packing.NewNodes {
			total.Add(node.Node().Status.Capacity[name])
		}
		grown := !total.IsZero()
		for _, node := range o.Objects.Nodes {
			total.Add(node.Status.Capacity[name])
		}
		if grown && total.Cmp(limit) > 0 {
			return fmt.Errorf("too much %s", name)
		}
	}
	return nil
}

func checkGangs(_ order, packing *binpack.Packing) error {
	for _, unplaced := range packing.Unplaced {
		gang := readGang(unplaced.Pod)
		if gang != "" && slices.ContainsFunc(packing.Placements, func(p binpack.Placement) bool { return readGang(p.Pod) == gang }) {
			return fmt.Errorf("gang %s is placed in part", gang)
		}
	}
	return nil
}

// checkPriorities looks for a placed pod whose node an equal pod of higher priority could have had.
func checkPriorities(_ order, packing *binpack.Packing) error {
	alike := func(a, b *corev1.Pod) bool {
		spec := b.Spec
		spec.Priority = a.Spec.Priority
		return readGang(a)+readGang(b) == "" && len(spec.Volumes)+len(a.Status.ResourceClaimStatuses)+len(b.Status.ResourceClaimStatuses) == 0 && a.Status.Phase+b.Status.Phase == "" &&
			a.Namespace == b.Namespace && reflect.DeepEqual(a.Labels, b.Labels) && reflect.DeepEqual(a.Spec, spec)
	}
	for _, unplaced := range packing.Unplaced {
		for _, placed := range packing.Placements {
			if podhelpers.PodPriority(unplaced.Pod) > podhelpers.PodPriority(placed.Pod) && !isSkipped(unplaced) && alike(unplaced.Pod, placed.Pod) {
				return fmt.Errorf("%s is placed before %s, which has a higher priority", formatPodID(placed.Pod), formatPodID(unplaced.Pod))
			}
		}
	}
	return nil
}

// checkDaemons asks the plugins that the DaemonSet controller consults.
func checkDaemons(o order, packing *binpack.Packing) error {
	config := kubescheduler.Config{Plugins: []kubescheduler.Plugin{{Name: names.NodeAffinity}, {Name: names.TaintToleration}}}
	for _, node := range packing.NewNodes[:min(2, len(packing.NewNodes))] {
		scheduler, err := kubescheduler.New(context.Background(), binpack.Objects{Nodes: []*corev1.Node{node.Node()}}, config)
		if err != nil {
			return err
		}
		expected := len(o.findOffer(node).StaticPods)
		for _, set := range o.Objects.DaemonSets {
			pod := &corev1.Pod{Spec: set.Spec.Template.Spec}
			pod.Spec.ResourceClaims = nil
			if scheduler.Fits(context.Background(), pod, node.Name) == nil {
				expected++
			}
		}
		if err := scheduler.Close(); err != nil {
			return err
		}
		if got := len(node.DaemonPods()); got != expected {
			return fmt.Errorf("%s is charged for %d daemons, but would run %d", node.Name, got, expected)
		}
	}
	return nil
}

func checkShuffled(o order, packing *binpack.Packing) error {
	random := rand.New(rand.NewPCG(o.Shuffle, 0))
	shuffle(random, reflect.ValueOf(&o).Elem())
	shuffle(random, reflect.ValueOf(&o.Objects).Elem())
	cluster, again, err := o.pack()
	if err != nil {
		return err
	}
	if outline(again) != outline(packing) {
		return errors.New("the packing depends on the order of the input")
	}
	again, err = binpack.Pack(context.Background(), cluster, o.Pending, o.Offers, o.config())
	if err != nil {
		return err
	}
	if outline(again) != outline(packing) {
		return errors.New("a second Pack on the same cluster gives another packing")
	}
	return nil
}

// shuffle replaces each slice of a struct with a shuffled copy.
func shuffle(random *rand.Rand, fields reflect.Value) {
	for _, field := range fields.Fields() {
		if field.Kind() == reflect.Slice && field.Len() > 1 {
			field.Set(reflect.AppendSlice(reflect.Zero(field.Type()), field))
			random.Shuffle(field.Len(), reflect.Swapper(field.Interface()))
		}
	}
}

func outline(packing *binpack.Packing) string {
	lines := []string{fmt.Sprint(packing.Cost, packing.LowerBound)}
	for _, node := range packing.NewNodes {
		lines = append(lines, node.Name+" "+node.Offer)
	}
	for _, placement := range packing.Placements {
		lines = append(lines, formatPodID(placement.Pod)+" "+placement.Node)
	}
	for _, unplaced := range packing.Unplaced {
		lines = append(lines, formatPodID(unplaced.Pod)+" "+unplaced.Cause.String())
	}
	return encode(lines)
}
