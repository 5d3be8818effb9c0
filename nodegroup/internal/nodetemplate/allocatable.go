package nodetemplate

import (
	"maps"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/autoscale/autoscale/binpack"
	"github.com/autoscale/autoscale/internal/kubeobj"
)

// Size is the allocatable CPU and memory of a node.
type Size struct{ MilliCPU, Memory int64 }

func readSize(node *corev1.Node) Size {
	allocatable := binpack.AmountsFromList(kubeobj.Allocatable(node))
	return Size{MilliCPU: allocatable.MilliCPU, Memory: allocatable.Memory}
}

// ObservedAllocatable records that a real node was smaller than its provider's template. Without it, a
// pod that fits only the template would scale the group up from zero repeatedly. The zero value means
// that no difference was observed.
type ObservedAllocatable struct {
	Template, Actual Size
}

// ObserveAllocatable compares node with its provider's template.
func ObserveAllocatable(template, node *corev1.Node) ObservedAllocatable {
	expected, actual := readSize(template), readSize(node)
	if actual.MilliCPU >= expected.MilliCPU && actual.Memory >= expected.Memory {
		return ObservedAllocatable{}
	}
	return ObservedAllocatable{Template: expected, Actual: actual}
}

// Correct returns the status.allocatable of template with the observed CPU and memory. An observation
// applies only while the template states the same size as it did then.
func (o ObservedAllocatable) Correct(template *corev1.Node) corev1.ResourceList {
	if o == (ObservedAllocatable{}) || o.Template != readSize(template) {
		return template.Status.Allocatable
	}
	allocatable := maps.Clone(kubeobj.Allocatable(template))
	allocatable[corev1.ResourceCPU] = *resource.NewMilliQuantity(o.Actual.MilliCPU, resource.DecimalSI)
	allocatable[corev1.ResourceMemory] = *resource.NewQuantity(o.Actual.Memory, resource.BinarySI)
	return allocatable
}

// WithTemplateGPUs returns the allocatable resources of node, with the GPUs of template.
func WithTemplateGPUs(node, template *corev1.Node) corev1.ResourceList {
	allocatable := maps.Clone(kubeobj.Allocatable(node))
	for name, quantity := range kubeobj.Allocatable(template) {
		if isGPU(name, quantity) {
			allocatable[name] = quantity
		}
	}
	return allocatable
}

// WithoutGPUs returns the allocatable resources of node other than GPUs.
func WithoutGPUs(node *corev1.Node) corev1.ResourceList {
	allocatable := maps.Clone(kubeobj.Allocatable(node))
	maps.DeleteFunc(allocatable, isGPU)
	return allocatable
}

func isGPU(name corev1.ResourceName, quantity resource.Quantity) bool {
	return binpack.AmountsFromList(corev1.ResourceList{name: quantity}).GPUs > 0
}
