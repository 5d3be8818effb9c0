package main

import (
	"fmt"
	"slices"
	"time"

	"github.com/autoscale/autoscale/cloud/memory"
	"github.com/autoscale/autoscale/internal/sliceutil"
)

// preemptionTicks is how long an outage takes to preempt the last spot instance.
const preemptionTicks = int(10 * time.Minute / tick)

// spotOutages applies the scenario's outages to the cloud.
type spotOutages struct {
	cluster *cluster
	spec    *scenario
	// elapsedTicks and preemptedCount are those of the current outage.
	elapsedTicks, preemptedCount int
}

func (o *spotOutages) step() error {
	c := o.cluster
	if !slices.ContainsFunc(o.spec.SpotOutages, func(e episode) bool { return e.covers(c.elapsed()) }) {
		if o.elapsedTicks == 0 {
			return nil
		}
		c.record.addDecision(c.Now(), byScenario, spot, "OutageEnded", fmt.Sprintf("in stock again, after %s preempted", formatCount(o.preemptedCount, "node")))
		o.elapsedTicks, o.preemptedCount = 0, 0
		return o.setStock(memory.Unlimited)
	}
	o.elapsedTicks++
	if o.elapsedTicks == 1 {
		c.record.addDecision(c.Now(), byScenario, spot, "OutageBegan", "out of stock, and all nodes are preempted within ten minutes")
		if err := o.setStock(0); err != nil {
			return err
		}
	}
	if o.elapsedTicks > preemptionTicks {
		return nil
	}
	return o.preemptInstances()
}

// preemptInstances spreads the preemptions evenly over preemptionTicks.
func (o *spotOutages) preemptInstances() error {
	remaining := sliceutil.Filter(o.cluster.Cloud().Instances(), func(instance memory.InstanceStatus) bool {
		return slices.ContainsFunc(o.spec.Groups, func(group groupSpec) bool { return group.Spot && group.Name == instance.Group })
	})
	dueCount := (len(remaining)+o.preemptedCount)*o.elapsedTicks/preemptionTicks - o.preemptedCount
	for _, instance := range remaining[:max(0, dueCount)] {
		if err := o.cluster.Cloud().Preempt(instance.ID); err != nil {
			return err
		}
		o.preemptedCount++
	}
	return nil
}

func (o *spotOutages) setStock(instanceCount int) error {
	for _, group := range o.spec.Groups {
		if group.Spot {
			if err := o.cluster.Cloud().SetStock(group.Name, instanceCount); err != nil {
				return err
			}
		}
	}
	return nil
}
