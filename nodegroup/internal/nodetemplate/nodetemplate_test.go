package nodetemplate_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/autoscale/autoscale/nodegroup/internal/nodetemplate"
)

func newNode(name string, nodeLabels map[string]string, taintKeys ...string) *corev1.Node {
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: nodeLabels}}
	for _, key := range taintKeys {
		node.Spec.Taints = append(node.Spec.Taints, corev1.Taint{Key: key})
	}
	return node
}

func TestFromSamples_KeepsOnlySharedPermanentFields(t *testing.T) {
	shared := []string{"dedicated", "example.com/starting", corev1.TaintNodeDiskPressure, nodetemplate.ToBeDeletedTaint}
	first := newNode("n1", map[string]string{"pool": "web", "canary": "true", corev1.LabelHostname: "h"}, append(shared, "debugging")...)
	second := newNode("n2", map[string]string{"pool": "web", corev1.LabelHostname: "h"}, shared...)
	original := first.DeepCopy()

	template := nodetemplate.FromSamples([]*corev1.Node{first, second}, []string{"example.com/"})
	assert.Equal(t, newNode("", map[string]string{"pool": "web"}, "dedicated"), template)
	assert.Equal(t, original, first)
}

func TestObservedAllocatable_CorrectsOnlyUnchangedTemplate(t *testing.T) {
	withCPU := func(cpu string) *corev1.Node {
		return &corev1.Node{Status: corev1.NodeStatus{Allocatable: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(cpu)}}}
	}
	for name, test := range map[string]struct {
		nodeCPU, laterTemplateCPU string
		expectedMilliCPU          int64
	}{
		"smaller node":     {"3900m", "4", 3900},
		"larger node":      {"4100m", "4", 4000},
		"changed template": {"3900m", "8", 8000},
	} {
		allocatable := nodetemplate.ObserveAllocatable(withCPU("4"), withCPU(test.nodeCPU)).Correct(withCPU(test.laterTemplateCPU))
		assert.Equal(t, test.expectedMilliCPU, allocatable.Cpu().MilliValue(), name)
	}
}

type sliceList = []*resourcev1.ResourceSlice

func newSlice(driver string, generation, sliceCount int64, deviceCount int) *resourcev1.ResourceSlice {
	return &resourcev1.ResourceSlice{ObjectMeta: metav1.ObjectMeta{Name: driver}, Spec: resourcev1.ResourceSliceSpec{
		Driver: driver, Pool: resourcev1.ResourcePool{Generation: generation, ResourceSliceCount: sliceCount}, Devices: make([]resourcev1.Device, deviceCount),
	}}
}

func TestFilterCompletePools_DropsPartialAndOutdatedPools(t *testing.T) {
	outdated, current, partial := newSlice("gpu", 1, 1, 1), newSlice("gpu", 2, 1, 1), newSlice("network", 1, 2, 1)
	assert.Equal(t, sliceList{current}, nodetemplate.FilterCompletePools(sliceList{outdated, current, partial}))
}

func TestSelectCommonSlices_NeedsQuorumAndTakesFewestDevices(t *testing.T) {
	large, small, rare := newSlice("gpu", 1, 1, 4), newSlice("gpu", 1, 1, 2), newSlice("network", 1, 1, 1)
	slicesByNode := []sliceList{{large, rare}, {small}}
	assert.Equal(t, sliceList{small}, nodetemplate.SelectCommonSlices(slicesByNode, 2))
	assert.Equal(t, sliceList{small, rare}, nodetemplate.SelectCommonSlices(slicesByNode, 1))
}
