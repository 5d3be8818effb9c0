package memory

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/autoscale/autoscale/cloud"
)

// InstanceStatus is an instance with its group's ID and price.
type InstanceStatus struct {
	cloud.Instance
	Group string
	// HourlyPrice is zero if the group has no price.
	HourlyPrice float64
	// Initial is set for an instance that [Cloud.AddGroup] or [Cloud.Adopt] added as running.
	Initial bool
}

// Generation returns a number that changes whenever the result of [Cloud.Instances] does.
func (c *Cloud) Generation() uint64 {
	c.lock()
	defer c.mu.Unlock()
	return c.generation
}

// Instances returns all instances, ordered by group ID and then by age, whatever faults are injected.
// Unlike [Cloud.Snapshot], it copies no template.
func (c *Cloud) Instances() []InstanceStatus {
	c.lock()
	defer c.mu.Unlock()
	instanceCount := 0
	for _, g := range c.ordered {
		instanceCount += len(g.instances)
	}
	statuses := make([]InstanceStatus, 0, instanceCount)
	for _, g := range c.ordered {
		for _, i := range g.instances {
			status := InstanceStatus{i.Instance, g.spec.ID, ptr.Deref(g.spec.HourlyPrice, 0), i.initial}
			if i.Failure != nil {
				status.Failure = new(*i.Failure)
			}
			statuses = append(statuses, status)
		}
	}
	return statuses
}

// Node returns the element of [Cloud.Nodes] for one instance, or nil if there is none.
func (c *Cloud) Node(instanceID string) *corev1.Node {
	c.lock()
	defer c.mu.Unlock()
	for _, g := range c.ordered {
		for _, i := range g.instances {
			if i.ID == instanceID && i.State == cloud.Running && i.registers {
				return i.node()
			}
		}
	}
	return nil
}

// Preempted reports whether [Cloud.Preempt] ended the instance.
func (c *Cloud) Preempted(instanceID string) bool {
	c.lock()
	defer c.mu.Unlock()
	return c.preempted[instanceID]
}
