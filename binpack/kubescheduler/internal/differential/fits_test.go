package differential

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/autoscale/autoscale/binpack"
	"github.com/autoscale/autoscale/binpack/kubescheduler"
)

func TestFitsAgreesWithThePlugins(t *testing.T) {
	counts := checkAll(t, 5000, (*generator).history, checkHistory)
	if counts["clusters"] >= 1000 { // fewer say little about a rate
		require.Less(t, 100*counts["only binpack rejects"], counts["verdicts"], "binpack is stricter in 1% of verdicts")
	}
}

func newCluster(objects binpack.Objects, minor int) (*binpack.Cluster, error) {
	version, err := emulate(minor)
	if err != nil {
		return nil, err
	}
	config := binpack.ClusterConfig{Version: version}
	if objects.DeviceClasses != nil {
		config.Devices = kubescheduler.NewDeviceAllocator()
	}
	return binpack.NewCluster(objects, config)
}

func checkHistory(h history, counts caseCounts) error {
	cluster, err := newCluster(h.Objects, h.Minor)
	if err != nil {
		return err
	}
	r := replay{cluster: cluster, objects: h.Objects}
	counts["clusters"]++
	before := counts["only binpack rejects"]
	for _, s := range h.Steps {
		if s.Action == ask {
			err = r.runQuery(s, counts)
		} else {
			err = r.apply(s)
		}
		if err != nil {
			return err
		}
	}
	if counts["only binpack rejects"] > before {
		counts["clusters in which binpack is ever stricter"]++
	}
	return nil
}

func (r *replay) runQuery(s step, counts caseCounts) error {
	scheduler, err := kubescheduler.New(context.Background(), r.objects, kubescheduler.Config{})
	if err != nil {
		return err
	}
	defer scheduler.Close()
	for _, pod := range s.Pods {
		for _, node := range r.objects.Nodes {
			q := query{objects: r.objects, pod: pod, node: node.Name}
			q.filterResult, err = r.cluster.Fits(pod, node.Name)
			if err != nil {
				return err
			}
			if err := compare(q, scheduler.Fits(context.Background(), pod, node.Name), counts); err != nil {
				return err
			}
		}
	}
	return nil
}

// compare takes the plugins' result for a query.
func compare(q query, theirs error, counts caseCounts) error {
	refusal, rejected := errors.AsType[*kubescheduler.Refusal](theirs)
	counts["verdicts"]++
	switch {
	case theirs != nil && !rejected:
		return theirs
	case rejected && q.filterResult.OK():
		return fmt.Errorf("binpack accepts, but %w", refusal)
	case rejected:
		counts["both reject"]++
	case q.filterResult.OK():
		counts["both accept"]++
	default:
		name := explain(q)
		if name == "" {
			return fmt.Errorf("the plugins accept pod %s on node %s, but binpack says: %v", formatPodID(q.pod), q.node, q.filterResult)
		}
		counts["only binpack rejects"]++
		counts["only binpack rejects: "+name]++
	}
	return nil
}
