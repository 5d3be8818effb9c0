package optimizer

import (
	"maps"
	"math"
	"slices"
	"strconv"

	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/utils/ptr"

	"github.com/autoscale/autoscale/binpack/internal/placement"
	"github.com/autoscale/autoscale/binpack/internal/snapshot"
	"github.com/autoscale/autoscale/binpack/internal/solver"
	"github.com/autoscale/autoscale/internal/saturate"
)

// deviceQuantities describes devices as named quantities: a driver's device count, its capacities and
// counters, and the number of claims of one spec.
type deviceQuantities map[string]int64

func (q deviceQuantities) add(name string, value int64) { q[name] = saturate.Add(q[name], value) }

// countFitting returns how many times usage fits in q, at most math.MaxInt32.
func (q deviceQuantities) countFitting(usage deviceQuantities) int64 {
	count := int64(math.MaxInt32)
	for name, value := range usage {
		if value > 0 {
			count = min(count, q[name]/value)
		}
	}
	return count
}

// deviceModel approximates resource claims as additional dimensions for the solver. It only guides the
// choice of nodes: the DeviceAllocator decides whether a pod fits.
type deviceModel struct {
	// usageBySpec is the least that one claim uses on any offer. It is nil for a spec that no offer satisfies.
	usageBySpec map[*snapshot.ClaimSpec]deviceQuantities
	// available is, by offer index, what the daemon pods leave on a new node.
	available []deviceQuantities
}

// newDeviceModel allocates each claim spec of state on a new node of each offer, to measure its usage.
func newDeviceModel(state *placement.State) deviceModel {
	specs, offers := state.ClaimSpecs(), state.Offers()
	if len(specs) == 0 {
		return deviceModel{}
	}
	m := deviceModel{usageBySpec: map[*snapshot.ClaimSpec]deviceQuantities{}, available: make([]deviceQuantities, len(offers))}
	fittingCounts := make([][]int64, len(specs)) // by spec, then by offer
	for i, spec := range specs {
		m.usageBySpec[spec] = nil
		fittingCounts[i] = make([]int64, len(offers))
	}
	state.ForEachOffer(func(offer *placement.Offer, node *snapshot.NodeInfo) {
		resourceSlices := offer.Template.SampleSlices()
		available := sumDeviceCapacity(resourceSlices)
		for name, value := range sumDeviceUsage(state.Snapshot().AllocatedLocalDevices(node), resourceSlices) {
			available.add(name, -value)
		}
		m.available[offer.Index] = available
		for i, spec := range specs {
			count, devices := state.Snapshot().CountFittingClaims(spec, node)
			fittingCounts[i][offer.Index] = count
			if count > 0 {
				m.lowerUsage(spec, sumDeviceUsage(devices, resourceSlices))
			}
		}
	})
	if state.Canceled() {
		return deviceModel{}
	}
	for i, spec := range specs {
		m.addClaimCountIfNeeded(m.usageBySpec[spec], "claims "+strconv.Itoa(i), fittingCounts[i])
	}
	return m
}

// lowerUsage lowers each quantity of spec's usage to that in measured. The first measurement sets it.
func (m deviceModel) lowerUsage(spec *snapshot.ClaimSpec, measured deviceQuantities) {
	usage := m.usageBySpec[spec]
	if usage == nil {
		m.usageBySpec[spec] = measured
		return
	}
	for name := range usage {
		usage[name] = min(usage[name], measured[name])
	}
}

// addClaimCountIfNeeded adds a quantity called name that counts the claims of one spec, if usage alone would
// let more of them on some offer than fittingCounts, which is by offer index.
func (m deviceModel) addClaimCountIfNeeded(usage deviceQuantities, name string, fittingCounts []int64) {
	overestimates := false
	for i, count := range fittingCounts {
		overestimates = overestimates || count > 0 && count < m.available[i].countFitting(usage)
	}
	if !overestimates {
		return
	}
	usage[name] = 1
	for i, count := range fittingCounts {
		m.available[i][name] = count
	}
}

// isEmpty reports whether no pending pod has an unallocated resource claim.
func (m deviceModel) isEmpty() bool { return len(m.usageBySpec) == 0 }

// isSharedByClass reports whether all pods of class use claim, as opposed to one claim each.
func isSharedByClass(claim snapshot.DeviceClaim, class *placement.PodClass) bool {
	return claim.ID.Name != "" && slices.Contains(class.Pods[len(class.Pods)-1].DeviceClaims(), claim)
}

// computeGroupUsage returns the devices that one copy of group uses.
func (m deviceModel) computeGroupUsage(group colocationGroup) deviceQuantities {
	total, seenSharedClaims := deviceQuantities{}, map[snapshot.ObjectID]bool{}
	for _, member := range group.members {
		for _, claim := range member.demand.SamplePod().DeviceClaims() {
			claimCount := int64(member.count)
			if isSharedByClass(claim, member.demand.PodClass) {
				if seenSharedClaims[claim.ID] {
					continue
				}
				seenSharedClaims[claim.ID] = true
				claimCount = 1
			}
			for name, value := range m.usageBySpec[claim.Spec] {
				total.add(name, saturate.Mul(value, claimCount))
			}
		}
	}
	return total
}

// extendProblem appends a dimension for each device quantity to problem, whose items are groups.
func (m deviceModel) extendProblem(problem *solver.Problem, groups []colocationGroup) {
	if m.isEmpty() {
		return
	}
	used := deviceQuantities{}
	for _, usage := range m.usageBySpec {
		maps.Copy(used, usage)
	}
	names := slices.Sorted(maps.Keys(used))
	appendQuantities := func(vector []int64, quantities deviceQuantities) []int64 {
		for _, name := range names {
			vector = append(vector, max(0, quantities[name]))
		}
		return vector
	}
	for i := range problem.Bins {
		problem.Bins[i].Capacity = appendQuantities(problem.Bins[i].Capacity, m.available[i])
	}
	for i, group := range groups {
		item := &problem.Items[i]
		item.Size = appendQuantities(item.Size, m.computeGroupUsage(group))
		restrictToFittingBins(item, problem.Bins)
	}
}

// coversAllocatedDevices reports whether offer has the device quantities that are allocated on newNode.
func (o *Optimizer) coversAllocatedDevices(offer *placement.Offer, newNode *snapshot.NodeInfo) bool {
	if o.devices.isEmpty() {
		return true
	}
	usage := sumDeviceUsage(o.state.Snapshot().AllocatedLocalDevices(newNode), newNode.Template().SampleSlices())
	return sumDeviceCapacity(offer.Template.SampleSlices()).countFitting(usage) > 0
}

func formatCounterName(driver, name string) string { return driver + " counter " + name }

func formatCapacityName(driver string, name resourcev1.QualifiedName) string {
	return driver + " capacity " + string(name)
}

// sumDeviceCapacity returns the quantities that resourceSlices provide.
func sumDeviceCapacity(resourceSlices []*resourcev1.ResourceSlice) deviceQuantities {
	total := deviceQuantities{}
	for _, slice := range resourceSlices {
		driver := slice.Spec.Driver
		for _, counterSet := range slice.Spec.SharedCounters {
			for name, counter := range counterSet.Counters {
				total.add(formatCounterName(driver, name), counterMilliValue(counter.Value))
			}
		}
		for _, device := range slice.Spec.Devices {
			if !ptr.Deref(device.AllowMultipleAllocations, false) {
				total.add(driver, 1)
				continue
			}
			for name, capacity := range device.Capacity {
				total.add(formatCapacityName(driver, name), saturate.Milli(capacity.Value))
			}
		}
	}
	return total
}

// sumDeviceUsage returns the quantities that allocated uses of resourceSlices.
func sumDeviceUsage(allocated snapshot.AllocatedDevices, resourceSlices []*resourcev1.ResourceSlice) deviceQuantities {
	total := deviceQuantities{}
	for _, result := range allocated {
		for name, quantity := range result.ConsumedCapacity {
			total.add(formatCapacityName(result.Driver, name), saturate.Milli(quantity))
		}
		for _, slice := range resourceSlices {
			if slice.Spec.Driver != result.Driver || slice.Spec.Pool.Name != result.Pool {
				continue
			}
			i := slices.IndexFunc(slice.Spec.Devices, func(device resourcev1.Device) bool { return device.Name == result.Device })
			if i < 0 || ptr.Deref(slice.Spec.Devices[i].AllowMultipleAllocations, false) {
				continue
			}
			total.add(result.Driver, 1)
			for _, consumption := range slice.Spec.Devices[i].ConsumesCounters {
				for name, counter := range consumption.Counters {
					total.add(formatCounterName(result.Driver, name), counterMilliValue(counter.Value))
				}
			}
		}
	}
	return total
}

// counterMilliValue returns a device counter's value in thousandths. The value that a device consumes is a
// Quantity in k8s.io/api v0.37, and a *Quantity from v0.38, where it is nil if the claim sets it.
func counterMilliValue[Q resource.Quantity | *resource.Quantity](value Q) int64 {
	switch quantity := any(value).(type) {
	case resource.Quantity:
		return saturate.Milli(quantity)
	case *resource.Quantity:
		if quantity != nil {
			return saturate.Milli(*quantity)
		}
	}
	return 0
}
