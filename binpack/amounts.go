package binpack

import (
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/autoscale/autoscale/binpack/internal/resources"
	"github.com/autoscale/autoscale/internal/kubeobj"
	"github.com/autoscale/autoscale/internal/saturate"
)

// Amounts are the quantities by which nodes are sized and priced.
type Amounts struct {
	MilliCPU, Memory int64
	// GPUs counts accelerators of every well-known kind.
	GPUs int64
}

// AmountsFromList returns the CPU, memory and accelerators in list.
func AmountsFromList(list corev1.ResourceList) (a Amounts) {
	for name, quantity := range list {
		a.include(name, kubeobj.Units(name, quantity))
	}
	return a
}

// Add returns r + other, with saturating arithmetic.
func (a Amounts) Add(other Amounts) Amounts {
	return Amounts{saturate.Add(a.MilliCPU, other.MilliCPU), saturate.Add(a.Memory, other.Memory), saturate.Add(a.GPUs, other.GPUs)}
}

// Sub returns r - other, with saturating arithmetic.
func (a Amounts) Sub(other Amounts) Amounts {
	return Amounts{saturate.Sub(a.MilliCPU, other.MilliCPU), saturate.Sub(a.Memory, other.Memory), saturate.Sub(a.GPUs, other.GPUs)}
}

// include records the value of the resource called name, if r has a field for it.
func (a *Amounts) include(name corev1.ResourceName, value int64) {
	switch {
	case name == corev1.ResourceCPU:
		a.MilliCPU = value
	case name == corev1.ResourceMemory:
		a.Memory = value
	case value != 0 && isAccelerator(name):
		a.GPUs = saturate.Add(a.GPUs, value)
	}
}

func isAccelerator(name corev1.ResourceName) bool {
	switch name {
	case "gpu.intel.com/i915", "gpu.intel.com/xe", "habana.ai/gaudi", "google.com/tpu", "aws.amazon.com/neuron", "microsoft.com/directx":
		return true
	}
	return strings.HasSuffix(string(name), "/gpu") || name == "nvidia.com/gpu.shared" || strings.HasPrefix(string(name), "nvidia.com/mig-")
}

func (c *Cluster) convertVector(vector resources.Vector) Amounts {
	a := Amounts{MilliCPU: vector.Get(resources.CPU), Memory: vector.Get(resources.Memory)}
	for index := resources.Pods + 1; index < len(vector); index++ {
		a.include(c.snapshot.ResourceIndex().Name(index), vector[index])
	}
	return a
}

func (c *Cluster) convertRequests(requests resources.Requests) (a Amounts) {
	for _, request := range requests {
		if request.Resource != resources.Pods {
			a.include(c.snapshot.ResourceIndex().Name(request.Resource), request.Value)
		}
	}
	return a
}
