package differential

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/autoscale/autoscale/binpack"
	"github.com/autoscale/autoscale/binpack/kubescheduler"
)

// Verify shows two of the plugins only part of the cluster. That must not change a result.
func TestVerifyAgreesWithThePlainPlugins(t *testing.T) {
	type sequence struct {
		Minor   int
		Objects binpack.Objects
		Pods    []*corev1.Pod
	}
	draw := func(d *generator) sequence {
		d.uses[pick(d, spread, podAffinity, podAntiAffinity)] = true
		d.cluster()
		return sequence{Minor: d.minor, Pods: some(d, 1, 2, d.pod), Objects: d.rest()}
	}
	checkAll(t, 300, draw, func(s sequence, counts caseCounts) error {
		ctx := context.Background()
		if _, err := emulate(s.Minor); err != nil {
			return err
		}
		scheduler, err := kubescheduler.New(ctx, s.Objects, kubescheduler.Config{})
		if err != nil {
			return err
		}
		defer scheduler.Close()
		var placed []binpack.Placement
		for _, pod := range s.Pods {
			var accepting string
			for _, node := range s.Objects.Nodes {
				packing := &binpack.Packing{Placements: append(slices.Clip(placed), binpack.Placement{Pod: pod, Node: node.Name})}
				plain, narrowed := findRejectingPlugin(scheduler.Fits(ctx, pod, node.Name)), findRejectingPlugin(kubescheduler.Verify(ctx, s.Objects, packing, kubescheduler.Config{}))
				if plain != narrowed {
					return fmt.Errorf("the plain plugins give %q, but Verify %q", plain, narrowed)
				}
				counts[plain]++
				if plain == accepted {
					accepting = node.Name
				}
			}
			if accepting != "" {
				placed = append(placed, binpack.Placement{Pod: pod, Node: accepting})
				if err := scheduler.Place(ctx, pod, accepting); err != nil {
					return err
				}
			}
		}
		return nil
	})
}

const accepted = "accepted"

// findRejectingPlugin returns the plugin behind a result.
func findRejectingPlugin(answer error) string {
	if refusal, ok := errors.AsType[*kubescheduler.Refusal](answer); ok {
		return refusal.Plugin
	} else if answer != nil {
		return answer.Error()
	}
	return accepted
}

// An adapter that has followed a cluster through its changes must give the results of a new scheduler.
func TestAdapter_TracksClusterChanges(t *testing.T) {
	draw := func(d *generator) history {
		d.uses[nominations] = false // a filter is not shown the nominees of other nodes
		return d.history()
	}
	checkAll(t, 300, draw, func(h history, counts caseCounts) error {
		version, err := emulate(h.Minor)
		if err != nil {
			return err
		}
		adapter, err := kubescheduler.NewAdapter(context.Background(), h.Objects, kubescheduler.DefaultPlugins()...)
		if err != nil {
			return err
		}
		defer adapter.Close()
		cluster, err := binpack.NewCluster(h.Objects, binpack.ClusterConfig{Version: version})
		r := replay{cluster: cluster, objects: h.Objects}
		for i := 0; err == nil && i < len(h.Steps); i++ {
			if s := h.Steps[i]; s.Action == ask {
				err = errors.Join(adapter.Refresh(r.objects), r.queryAdapter(adapter.Filter(), s.Pods, counts))
			} else {
				err = r.apply(s)
			}
		}
		return err
	})
}

func (r *replay) queryAdapter(filter binpack.Filter, pods []*corev1.Pod, counts caseCounts) error {
	scheduler, err := kubescheduler.New(context.Background(), r.objects, kubescheduler.Config{})
	if err != nil {
		return err
	}
	defer scheduler.Close()
	for _, pod := range pods {
		for node := range r.cluster.Nodes() {
			fresh, followed := findRejectingPlugin(scheduler.Fits(context.Background(), pod, node.Name())), findRejectingPlugin(filter.Check(pod, node))
			leftToBinpack := len(pod.Spec.ResourceClaims) > 0 || pod.Spec.NodeName != ""
			if fresh != followed && !leftToBinpack {
				return fmt.Errorf("a new scheduler gives %q, but the adapter %q", fresh, followed)
			}
			counts[fresh]++
		}
	}
	return nil
}
