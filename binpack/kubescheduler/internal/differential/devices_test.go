package differential

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/kubernetes/pkg/scheduler/framework/plugins/names"

	"github.com/autoscale/autoscale/binpack"
	"github.com/autoscale/autoscale/binpack/kubescheduler"
)

// forDevices keeps other rules few, so that devices decide.
func (d *generator) forDevices() {
	d.minor, d.namespaces = 37, []string{"default"}
	d.uses = [topics]bool{requests: d.oneIn(4), spread: d.oneIn(8), podAntiAffinity: d.oneIn(8), nominations: d.oneIn(8)}
}

func TestPackingsWithDevicesAreSound(t *testing.T) {
	checkAll(t, 100, func(d *generator) order {
		d.forDevices()
		o := d.order()
		d.addDevices(&o.Objects, o.Pending)
		for i := range o.Offers {
			if !d.oneIn(4) {
				o.Offers[i].ResourceSlices = d.pool("template")
			}
		}
		for _, set := range o.Objects.DaemonSets {
			if d.oneIn(4) {
				set.Spec.Template.Spec.ResourceClaims = []corev1.PodResourceClaim{{Name: "device", ResourceClaimTemplateName: new("template0")}}
			}
		}
		return o
	}, checkOrder)
}

func TestRelocationsWithDevicesAreSound(t *testing.T) {
	checkAll(t, 100, func(d *generator) drain {
		d.forDevices()
		drawn := d.drain()
		d.addDevices(&drawn.Objects, nil)
		return drawn
	}, checkDrain)
}

// turns place each pod on a node, or take it off again.
type turns struct {
	Objects binpack.Objects
	Pods    []*corev1.Pod
	Turns   []turn
}

type turn struct {
	Pod  int
	Node string
	// PackAndRollBack takes all placed pods off and packs the others, and then rolls that back.
	PackAndRollBack bool
}

// The allocation tracker must follow the plugin's own account as pods come and go, whatever was tried in between.
func TestDevicesAreCountedAsByThePlugin(t *testing.T) {
	checkAll(t, 300, func(d *generator) turns {
		d.forDevices()
		d.uses[nominations], d.healthy = false, true
		nodes := d.cluster()
		drawn := turns{Pods: some(d, 2, 8, d.pod), Objects: d.rest()}
		d.addDevices(&drawn.Objects, drawn.Pods)
		drawn.Turns = some(d, 4, 16, func() turn { return turn{d.below(len(drawn.Pods)), pick(d, nodes...), d.oneIn(4)} })
		return drawn
	}, checkTurns)
}

func checkTurns(s turns, counts caseCounts) error {
	ctx := context.Background()
	cluster, err := newCluster(s.Objects, 37)
	if err != nil {
		return err
	}
	scheduler, err := kubescheduler.New(ctx, s.Objects, kubescheduler.Config{})
	if err != nil {
		return err
	}
	defer scheduler.Close()
	var placed []*corev1.Pod
	for _, t := range s.Turns {
		if t.PackAndRollBack {
			mark := cluster.Mark()
			for _, pod := range placed {
				cluster.RemovePod(pod)
			}
			packing, err := binpack.Pack(ctx, cluster, s.Pods, nil, binpack.Config{})
			err = errors.Join(err, cluster.Apply(packing), cluster.Rollback(mark))
			if err != nil {
				return err
			}
		}
		q := query{objects: s.Objects, pod: s.Pods[t.Pod], node: t.Node}
		if i := slices.Index(placed, q.pod); i >= 0 {
			placed = slices.Delete(placed, i, i+1)
			cluster.RemovePod(q.pod)
			if err := scheduler.Remove(q.pod); err != nil {
				return err
			}
			continue
		}
		q.filterResult, err = cluster.Fits(q.pod, q.node)
		if err != nil {
			return err
		}
		counts["filterResult: "+string(q.filterResult.Reason)]++
		if err := compare(q, scheduler.Fits(ctx, q.pod, q.node), counts); err != nil {
			return err
		}
		if q.filterResult.OK() {
			placed = append(placed, q.pod)
			if err := errors.Join(cluster.Place(q.pod, q.node), scheduler.Place(ctx, q.pod, q.node)); err != nil {
				return err
			}
		}
	}
	return nil
}

// nodeHasPodWithoutDevices holds if the plugin would not give some pod on the node its devices.
func nodeHasPodWithoutDevices(q query) bool {
	return len(q.pod.Spec.ResourceClaims) > 0 && slices.ContainsFunc(q.objects.Pods, func(other *corev1.Pod) bool {
		again := query{objects: q.objects, pod: boundTo(other, ""), node: q.node}
		again.objects.Pods = withoutPod(q.objects.Pods, other)
		return other.Spec.NodeName == q.node && again.isRejectedBy(names.DynamicResources)
	})
}

const deviceDriver = "gpu.example.com"

// addDevices gives nodes devices, and pods claims. Most bound pods get devices that nobody else has.
func (d *generator) addDevices(o *binpack.Objects, pending []*corev1.Pod) {
	o.DeviceClasses = []*resourcev1.DeviceClass{{ObjectMeta: metav1.ObjectMeta{Name: "any"}}, {
		ObjectMeta: metav1.ObjectMeta{Name: "large"},
		Spec:       resourcev1.DeviceClassSpec{Selectors: []resourcev1.DeviceSelector{{CEL: &resourcev1.CELDeviceSelector{Expression: `device.attributes["` + deviceDriver + `"].large`}}}},
	}}
	o.ResourceSlices, o.DeviceTaintRules = []*resourcev1.ResourceSlice{}, []*resourcev1.DeviceTaintRule{}
	free := map[string][]string{}
	for _, node := range o.Nodes {
		if !d.oneIn(4) {
			pool := d.pool(node.Name)
			o.ResourceSlices = append(o.ResourceSlices, pool...)
			for _, device := range pool[0].Spec.Devices {
				free[node.Name] = append(free[node.Name], device.Name)
			}
		}
	}
	if d.oneIn(4) {
		o.ResourceSlices = append(o.ResourceSlices, d.fabric()...)
	}
	if d.oneIn(8) {
		o.DeviceTaintRules = []*resourcev1.DeviceTaintRule{{Spec: resourcev1.DeviceTaintRuleSpec{
			DeviceSelector: &resourcev1.DeviceTaintSelector{Device: new("d0"), Pool: pick(d, nil, new("n0"))},
			Taint:          resourcev1.DeviceTaint{Key: "broken", Effect: resourcev1.DeviceTaintEffectNoSchedule},
		}}}
	}
	for i := range 3 {
		meta := metav1.ObjectMeta{Name: fmt.Sprint("template", i)}
		o.ResourceClaimTemplates = append(o.ResourceClaimTemplates, &resourcev1.ResourceClaimTemplate{ObjectMeta: meta, Spec: resourcev1.ResourceClaimTemplateSpec{Spec: d.deviceRequests()}})
		meta.Name = fmt.Sprint("shared", i)
		o.ResourceClaims = append(o.ResourceClaims, &resourcev1.ResourceClaim{ObjectMeta: meta, Spec: d.deviceRequests()})
	}
	var entries []corev1.PodResourceClaim
	for _, pod := range slices.Concat(o.Pods, pending) {
		node := pod.Spec.NodeName
		if entries == nil || d.oneIn(2) {
			entries = some(d, 1, pick(d, 1, 1, 1, 2), d.claimEntry)
		}
		if len(pod.Spec.ResourceClaims) > 0 || d.oneIn(8) || node != "" && (len(free[node]) < len(entries) || d.oneIn(2)) {
			continue
		}
		pod.Spec.ResourceClaims = entries
		for _, entry := range entries {
			if claim := d.claimFor(o, pod, entry); claim != nil && node != "" && claim.Status.Allocation == nil && !d.oneIn(32) {
				claim.Status.Allocation, free[node] = newAllocation(node, free[node][0]), free[node][1:]
			}
		}
	}
}

func (d *generator) claimEntry() corev1.PodResourceClaim {
	entry, number := corev1.PodResourceClaim{Name: d.name("entry")}, pick(d, 0, 0, 1, 2)
	if d.faultOneIn(32) {
		number = 9 // there is no such
	}
	if d.oneIn(4) {
		entry.ResourceClaimName = new(fmt.Sprint("shared", number))
	} else {
		entry.ResourceClaimTemplateName = new(fmt.Sprint("template", number))
	}
	return entry
}

// claimFor returns the entry's claim. It makes one from the template unless the controller is behind.
func (d *generator) claimFor(o *binpack.Objects, pod *corev1.Pod, entry corev1.PodResourceClaim) *resourcev1.ResourceClaim {
	for _, claim := range o.ResourceClaims {
		if entry.ResourceClaimName != nil && claim.Name == *entry.ResourceClaimName {
			return claim
		}
	}
	for _, template := range o.ResourceClaimTemplates {
		if entry.ResourceClaimTemplateName != nil && template.Name == *entry.ResourceClaimTemplateName && (pod.Spec.NodeName != "" || d.oneIn(2)) {
			claim := &resourcev1.ResourceClaim{ObjectMeta: metav1.ObjectMeta{Name: pod.Name + entry.Name, OwnerReferences: ownedBy(pod)}, Spec: template.Spec.Spec}
			pod.Status.ResourceClaimStatuses = append(pod.Status.ResourceClaimStatuses, corev1.PodResourceClaimStatus{Name: entry.Name, ResourceClaimName: &claim.Name})
			if d.faultOneIn(64) {
				claim.OwnerReferences = nil
			} else if d.faultOneIn(64) {
				claim.DeletionTimestamp = &epoch
			}
			o.ResourceClaims = append(o.ResourceClaims, claim)
			return claim
		}
	}
	return nil
}

func newAllocation(node, device string) *resourcev1.AllocationResult {
	return &resourcev1.AllocationResult{
		Devices: resourcev1.DeviceAllocationResult{Results: []resourcev1.DeviceRequestAllocationResult{{Request: "r", Driver: deviceDriver, Pool: node, Device: device}}},
		NodeSelector: &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{MatchFields: []corev1.NodeSelectorRequirement{{
			Key: metav1.ObjectNameField, Operator: corev1.NodeSelectorOpIn, Values: []string{node},
		}}}}},
	}
}

func (d *generator) deviceRequests() resourcev1.ResourceClaimSpec {
	exactly := &resourcev1.ExactDeviceRequest{DeviceClassName: pick(d, "any", "any", "large"), Count: pick[int64](d, 0, 1, 1, 2)}
	request := resourcev1.DeviceRequest{Name: "r", Exactly: exactly}
	var constraints []resourcev1.DeviceConstraint
	switch d.below(16) {
	case 1:
		exactly.AllocationMode, exactly.Count = resourcev1.DeviceAllocationModeAll, 0
	case 2:
		exactly.AdminAccess = new(true)
	case 3, 4, 5:
		exactly.Capacity = &resourcev1.CapacityRequirements{Requests: map[resourcev1.QualifiedName]resource.Quantity{"memory": d.quantity("1Gi", "3Gi")}}
	case 6:
		request.Exactly, request.FirstAvailable = nil, []resourcev1.DeviceSubRequest{{Name: "one", DeviceClassName: "large"}, {Name: "two", DeviceClassName: "any", Count: 2}}
	case 7:
		exactly.Count, constraints = 2, []resourcev1.DeviceConstraint{{MatchAttribute: new(resourcev1.FullyQualifiedName(deviceDriver + "/large"))}}
	case 8:
		exactly.DeviceClassName = pick(d, "any", "missing")
		exactly.Tolerations = []resourcev1.DeviceToleration{{Key: "broken", Operator: resourcev1.DeviceTolerationOpExists}}
	}
	return resourcev1.ResourceClaimSpec{Devices: resourcev1.DeviceClaim{Requests: []resourcev1.DeviceRequest{request}, Constraints: constraints}}
}

// pool draws whole devices, devices that claims can share, or partitions that draw on common counters.
func (d *generator) pool(node string) []*resourcev1.ResourceSlice {
	slice := &resourcev1.ResourceSlice{ObjectMeta: metav1.ObjectMeta{Name: node}, Spec: resourcev1.ResourceSliceSpec{
		Driver: deviceDriver, NodeName: &node, Pool: resourcev1.ResourcePool{Name: node, ResourceSliceCount: 1},
	}}
	sort := pick(d, "whole", "whole", "shares", "partitions")
	for i := range d.between(1, 4) {
		device := resourcev1.Device{
			Name:       fmt.Sprint("d", i),
			Attributes: map[resourcev1.QualifiedName]resourcev1.DeviceAttribute{"large": {BoolValue: new(d.oneIn(2))}},
			Capacity:   map[resourcev1.QualifiedName]resourcev1.DeviceCapacity{"memory": {Value: d.quantity("4Gi", "2Gi")}},
		}
		switch sort {
		case "shares":
			device.AllowMultipleAllocations = new(true)
		case "partitions":
			device.ConsumesCounters = []resourcev1.DeviceCounterConsumption{{CounterSet: "card", Counters: map[string]resourcev1.Counter{"cores": {Value: d.quantity("1", "2", "4")}}}}
		}
		slice.Spec.Devices = append(slice.Spec.Devices, device)
	}
	if sort != "partitions" {
		return []*resourcev1.ResourceSlice{slice}
	}
	slice.Spec.Pool.ResourceSliceCount = 2
	counters := slice.DeepCopy()
	counters.Name, counters.Spec.Devices = node+"-counters", nil
	counters.Spec.SharedCounters = []resourcev1.CounterSet{{Name: "card", Counters: map[string]resourcev1.Counter{"cores": {Value: d.quantity("4")}}}}
	return []*resourcev1.ResourceSlice{slice, counters}
}

// fabric draws a pool that all nodes, or those of a zone, reach over a network.
func (d *generator) fabric() []*resourcev1.ResourceSlice {
	pool, zonal := d.pool(pick(d, "fabric", "web")), d.oneIn(2) // it sorts before the nodes' pools, or after
	for _, slice := range pool {
		slice.Spec.NodeName, slice.Spec.AllNodes = nil, new(true)
		if zonal {
			slice.Spec.AllNodes, slice.Spec.NodeSelector = nil, &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{
				MatchExpressions: []corev1.NodeSelectorRequirement{{Key: zoneKey, Operator: corev1.NodeSelectorOpIn, Values: []string{zoneA}}},
			}}}
		}
	}
	return pool
}
