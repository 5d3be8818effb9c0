package simulator

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/autoscale/autoscale/cloud"
)

// instance is what the cluster knows of a cloud instance that is not being deleted.
type instance struct {
	id, group   string
	hourlyPrice float64
	// generation is the last generation of the cloud that listed the instance.
	generation                uint64
	booted, registered, ended bool
}

// syncInstances updates the billing rate, queues the booted instances for registration, and handles
// the ended ones.
func (c *Cluster) syncInstances() {
	generation := c.cloud.Generation()
	if generation == c.cloudGeneration {
		return
	}
	c.cloudGeneration = generation
	c.nextSequence()
	c.meter.hourlyCost, c.meter.deletingHourlyCost, c.meter.instanceCount = 0, 0, 0
	for _, status := range c.cloud.Instances() {
		if status.Failure != nil {
			continue
		}
		c.meter.hourlyCost += status.HourlyPrice
		c.meter.instanceCount++
		if status.State == cloud.Deleting {
			c.meter.deletingHourlyCost += status.HourlyPrice
			continue
		}
		known := c.instanceByID[status.ID]
		if known == nil {
			known = &instance{id: status.ID, group: status.Group}
			c.instances, c.instanceByID[status.ID] = append(c.instances, known), known
			if !status.Initial {
				c.meter.results.NodesLaunched++
			}
		}
		known.generation, known.hourlyPrice = generation, status.HourlyPrice
		if status.State == cloud.Running && !known.booted {
			known.booted = true
			c.awaitingInstances = append(c.awaitingInstances, known)
		}
	}
	for _, known := range c.instances {
		if known.generation != generation {
			c.handleInstanceEnd(known)
		}
	}
	c.instances = slices.DeleteFunc(c.instances, func(known *instance) bool { return known.ended })
}

// handleInstanceEnd stops the pods of the instance's node, and has the Node object deleted.
func (c *Cluster) handleInstanceEnd(ended *instance) {
	ended.ended = true
	delete(c.instanceByID, ended.id)
	n := c.nodeByName[ended.id]
	if n == nil {
		return
	}
	c.recordInterruptedPods(n, c.cloud.Preempted(ended.id))
	if c.Faults.NodeRemovalDelay <= 0 {
		c.removeNode(n)
		return
	}
	n.instanceEnded = true
	c.setNodeCondition(n, corev1.ConditionUnknown)
	c.startTimer(c.Faults.NodeRemovalDelay, func() {
		if c.nodeByName[ended.id] == n {
			c.removeNode(n)
		}
	})
}

func (c *Cluster) registerNodes() {
	var stillAwaiting []*instance
	for _, awaiting := range c.awaitingInstances {
		if awaiting.registered || awaiting.ended {
			continue
		}
		object := c.cloud.Node(awaiting.id)
		if object == nil { // the group has NeverRegister
			continue
		}
		registration := c.applyRegistrationHook(awaiting, object)
		if registration == RegisterLater {
			stillAwaiting = append(stillAwaiting, awaiting)
			continue
		}
		c.registerNode(awaiting, object, registration)
	}
	c.awaitingInstances = stillAwaiting
}

// RegisterNode registers the node of a running instance now, even if Faults.OnRegister returns
// RegisterLater. If the Node object exists, it is recreated with a new UID and keeps its pods.
func (c *Cluster) RegisterNode(instanceID string) error {
	c.syncInstances()
	object := c.cloud.Node(instanceID)
	if object == nil {
		return fmt.Errorf("instance %q is not running, or its group has NeverRegister", instanceID)
	}
	known := c.instanceByID[instanceID]
	c.registerNode(known, object, c.applyRegistrationHook(known, object))
	return nil
}

func (c *Cluster) applyRegistrationHook(known *instance, object *corev1.Node) Registration {
	if c.Faults.OnRegister == nil {
		return RegisterReady
	}
	return c.Faults.OnRegister(known.group, object)
}

func (c *Cluster) registerNode(known *instance, object *corev1.Node, registration Registration) {
	known.registered = true
	object.Name = known.id
	status := corev1.ConditionTrue
	if registration == RegisterNotReady {
		status = corev1.ConditionFalse
	}
	setReadyCondition(object, status, c.now)
	c.createNode(object)
}
