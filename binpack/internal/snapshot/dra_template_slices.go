package snapshot

import (
	"math"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
)

// HasDevices reports whether the template's nodes publish any ResourceSlice.
func (t *NodeTemplate) HasDevices() bool { return len(t.sliceTemplates) > 0 }

// SampleSlices returns the ResourceSlices that allocations on the template's nodes refer to. It is
// empty without a DeviceAllocator.
func (t *NodeTemplate) SampleSlices() []*resourcev1.ResourceSlice { return t.sampleSlices }

// NewResourceSlices returns the template's slices as nodeName would publish them. The new slice and pool
// names sort like the original ones, so the allocator, which iterates by name, chooses the same devices
// on every node of the template.
func (t *NodeTemplate) NewResourceSlices(nodeName string) (result []*resourcev1.ResourceSlice) {
	for i, original := range t.sliceTemplates {
		slice := &resourcev1.ResourceSlice{Spec: *original.Spec.DeepCopy()}
		slice.Name = original.Name + "--" + nodeName + "-" + strconv.Itoa(i)
		slice.Spec.NodeName = &nodeName
		slice.Spec.Pool.Name += "--" + nodeName
		slice.Spec.NodeSelector, slice.Spec.AllNodes, slice.Spec.PerDeviceNodeSelection = nil, nil, nil
		if slice.Spec.Pool.ResourceSliceCount == 0 {
			for _, other := range t.sliceTemplates {
				if newPoolID(other) == newPoolID(original) {
					slice.Spec.Pool.ResourceSliceCount++
				}
			}
		}
		result = append(result, slice)
	}
	return result
}

// inferResourceSlices returns the slices of the existing node with the fewest devices, among those that
// have devices and all of template's labels. It returns nil if template has no instance type label.
func (s *Snapshot) inferResourceSlices(template *corev1.Node) (inferred []*resourcev1.ResourceSlice) {
	if _, found := template.Labels[corev1.LabelInstanceTypeStable]; !found || len(s.objects.ResourceSlices) == 0 {
		return nil
	}
	minCount, sourceName := math.MaxInt, ""
	for nodeName, localSlices := range s.allocationTracker().localSlices {
		if node, present := s.FindNode(nodeName); !present || !hasTemplateLabels(node, template) {
			continue
		}
		deviceCount := 0
		for _, slice := range localSlices {
			deviceCount += len(slice.Spec.Devices)
		}
		if deviceCount > 0 && (deviceCount < minCount || deviceCount == minCount && nodeName < sourceName) {
			inferred, minCount, sourceName = localSlices, deviceCount, nodeName
		}
	}
	return inferred
}

// hasTemplateLabels reports whether node has every label of template except the hostname.
func hasTemplateLabels(node *NodeInfo, template *corev1.Node) bool {
	for name, expected := range template.Labels {
		if value, found := node.Label(name); name != corev1.LabelHostname && (!found || value != expected) {
			return false
		}
	}
	return true
}
