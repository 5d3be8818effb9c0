package nodetemplate

import (
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/autoscale/autoscale/internal/kubeobj"
)

// isExtended reports whether a device plugin or a controller advertises the resource, and not the kubelet.
func isExtended(name corev1.ResourceName) bool { return strings.Contains(string(name), "/") }

// HasResource reports whether node advertises a positive amount of the resource called name.
func HasResource(node *corev1.Node, name corev1.ResourceName) bool {
	quantity := kubeobj.Allocatable(node)[name]
	return quantity.Sign() > 0
}

// SelectExtendedResources returns the extended resources that at least quorum of samples advertise, or that
// template lists. Each has the median amount among the samples that have it, or else the template's. template
// may be nil. The result is not nil.
func SelectExtendedResources(samples []*corev1.Node, quorum int, template *corev1.Node) corev1.ResourceList {
	selected := corev1.ResourceList{}
	if template != nil {
		for name, quantity := range kubeobj.Allocatable(template) {
			if isExtended(name) && quantity.Sign() > 0 {
				selected[name] = quantity
			}
		}
	}
	amountsByName := map[corev1.ResourceName][]resource.Quantity{}
	for _, sample := range samples {
		for name, quantity := range kubeobj.Allocatable(sample) {
			if isExtended(name) && quantity.Sign() > 0 {
				amountsByName[name] = append(amountsByName[name], quantity)
			}
		}
	}
	for name, amounts := range amountsByName {
		if _, isListed := selected[name]; isListed || len(amounts) >= quorum {
			slices.SortFunc(amounts, func(a, b resource.Quantity) int { return a.Cmp(b) })
			selected[name] = amounts[len(amounts)/2]
		}
	}
	return selected
}

// WithExtendedResources returns the allocatable resources of node, with extended in place of its extended
// resources. GPUs stay as node has them.
func WithExtendedResources(node *corev1.Node, extended corev1.ResourceList) corev1.ResourceList {
	allocatable := maps.Clone(kubeobj.Allocatable(node))
	maps.DeleteFunc(allocatable, func(name corev1.ResourceName, quantity resource.Quantity) bool {
		return isExtended(name) && !isGPU(name, quantity)
	})
	for name, quantity := range extended {
		if !isGPU(name, quantity) {
			allocatable[name] = quantity
		}
	}
	return allocatable
}
