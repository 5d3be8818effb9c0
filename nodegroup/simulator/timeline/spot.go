package timeline

import (
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/autoscale/autoscale/cloud"
	"github.com/autoscale/autoscale/cloud/memory"
	"github.com/autoscale/autoscale/nodegroup/simulator"
)

const (
	capacityTypeLabel = "karpenter.sh/capacity-type"
	spotCapacityType  = "spot"
	// interruptionNotice is that of EC2.
	interruptionNotice = 2 * time.Minute
	// outageRateFactor multiplies the interruption rate during an outage.
	outageRateFactor = 20
	// interruptionInterval is the time between draws. It is short beside a node's mean lifetime.
	interruptionInterval = time.Minute
	// interruptionStream keeps the draws independent of the cluster's, which has the same seed.
	interruptionStream = 3
)

func (t *Timeline) isSpotOutage(at time.Duration) bool {
	return slices.ContainsFunc(t.SpotOutages, func(outage Interval) bool { return outage.Start <= at && at < outage.End })
}

func (t *Timeline) scheduleSpotEvents(cluster *simulator.Cluster, seed uint64) {
	for _, outage := range t.SpotOutages {
		for _, at := range []time.Duration{outage.Start, outage.End} {
			cluster.After(at, func() error { return t.setSpotStock(cluster, at) })
		}
	}
	if t.SpotInterruptionsPerHour == 0 {
		return
	}
	random := rand.New(rand.NewPCG(seed, interruptionStream))
	for at := interruptionInterval; at < t.Duration; at += interruptionInterval {
		cluster.After(at, func() error { return t.interruptSpotNodes(cluster, at, random) })
	}
}

func (t *Timeline) setSpotStock(cluster *simulator.Cluster, at time.Duration) error {
	stock := memory.Unlimited
	if t.isSpotOutage(at) {
		stock = 0
	}
	var errs []error
	for _, group := range t.Groups {
		if group.Template.Labels[capacityTypeLabel] == spotCapacityType {
			errs = append(errs, cluster.Cloud().SetStock(group.ID, stock))
		}
	}
	return errors.Join(errs...)
}

func (t *Timeline) interruptSpotNodes(cluster *simulator.Cluster, at time.Duration, random *rand.Rand) error {
	expectedCount := t.SpotInterruptionsPerHour * interruptionInterval.Hours()
	if t.isSpotOutage(at) {
		expectedCount *= outageRateFactor
	}
	probability := 1 - math.Exp(-expectedCount)
	for _, instance := range cluster.Cloud().Instances() {
		if instance.State != cloud.Running || random.Float64() >= probability {
			continue
		}
		// An instance without a node cannot get a notice, and is left alone.
		node, err := cluster.Node(context.Background(), instance.ID)
		if err != nil || node.Labels[capacityTypeLabel] != spotCapacityType {
			continue
		}
		if err := cluster.Interrupt(node.Name, interruptionNotice); err != nil {
			return err
		}
	}
	return nil
}
