package nodegroup_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/autoscale/autoscale/cloud"
	"github.com/autoscale/autoscale/cloud/memory"
	"github.com/autoscale/autoscale/nodegroup"
)

func newGPUGroup(id string, cores float64) cloud.Group {
	group := newGroup(id, cores)
	group.Template.Status.Allocatable[gpuResource] = resource.MustParse("1")
	return group
}

// addGPUGroup adds a group with one node, whose GPU is in use.
func (l *closedLoop) addGPUGroup(id string, cores float64) {
	l.addCloudGroup(newGPUGroup(id, cores), 1)
	l.addPods(1, "old-"+id, 1, withGPUs("1"))
}

func breakDriver(node *corev1.Node) {
	if node.Labels["pool"] == "broken" {
		delete(node.Status.Allocatable, gpuResource)
	}
}

func TestLoop_DriverBackoff(t *testing.T) {
	runLoopScenario(t, "falls back to another group", func(t *testing.T, loop *closedLoop) {
		loop.addGPUGroup("broken", 4)
		loop.addGPUGroup("expensive", 8)
		loop.addPods(1, "train", 1, withGPUs("1"))
		assert.Equal(t, loopResult{addedCount: 2, peakNodeCount: 4}, loop.runWithHook(4*time.Hour, breakDriver))
	})
	runLoopScenario(t, "stops scale-ups while the driverless nodes exist", func(t *testing.T, loop *closedLoop) {
		loop.addGPUGroup("broken", 4)
		loop.addPods(1, "train", 1, withGPUs("1"))
		loop.configure(nodegroup.Config{ScaleDown: nodegroup.ScaleDown{Disabled: true}})
		assert.Equal(t, loopResult{addedCount: 4, peakNodeCount: 5, pendingCount: 1}, loop.runWithHook(12*time.Hour, breakDriver))
		assert.Equal(t, 4, loop.step().groupStatus("broken").Driverless)

		loop.addPods(5, "web", 4)
		assert.Equal(t, loopResult{addedCount: 1, peakNodeCount: 6, pendingCount: 1}, loop.runWithHook(time.Hour, breakDriver), "pods that need no GPU still get nodes")
		loop.updateGroup("broken", func(spec *memory.GroupSpec) { spec.Revision = "v2" })
		assert.Zero(t, loop.runWithHook(5*time.Minute, nil).pendingCount, "a new revision is tried at once")
	})
	runLoopScenario(t, "retries with a growing backoff after the nodes are removed", func(t *testing.T, loop *closedLoop) {
		loop.addGPUGroup("broken", 4)
		loop.addPods(1, "train", 1, withGPUs("1"))
		loop.runWithHook(3*time.Hour, breakDriver)
		assert.Equal(t, 1, loop.runWithHook(3*time.Hour, breakDriver).addedCount)
		assert.Zero(t, loop.runWithHook(backoffReset, nil).pendingCount)
		loop.addPods(1, "more", 1, withGPUs("1"))
		assert.Equal(t, nodeCounts{"broken": 1}, loop.step().addedNodes(), "a node that works ends the backoff")
	})
	runLoopScenario(t, "a failure on a group's only node does not block it permanently", func(t *testing.T, loop *closedLoop) {
		loop.addCloudGroup(newGPUGroup("broken", 4), 0)
		loop.updateGroup("broken", func(spec *memory.GroupSpec) { spec.MinSize = 1 })
		loop.addPods(1, "train", 1, withGPUs("1"))
		assert.Equal(t, loopResult{addedCount: 1, peakNodeCount: 1, pendingCount: 1}, loop.runWithHook(19*time.Minute, breakDriver))
		assert.Equal(t, loopResult{addedCount: 1, peakNodeCount: 2}, loop.runWithHook(5*time.Minute, nil))
	})
	runLoopScenario(t, "failures on all nodes also stop a group that scaled up from zero", func(t *testing.T, loop *closedLoop) {
		loop.addCloudGroup(newGPUGroup("broken", 4), 0)
		loop.addPods(1, "train", 1, withGPUs("1"))
		loop.configure(nodegroup.Config{ScaleDown: nodegroup.ScaleDown{Disabled: true}})
		assert.Equal(t, loopResult{addedCount: 4, peakNodeCount: 4, pendingCount: 1}, loop.runWithHook(12*time.Hour, breakDriver))
	})
	runLoopScenario(t, "a failure on one node blocks its group for one backoff", func(t *testing.T, loop *closedLoop) {
		loop.addGPUGroup("broken", 4)
		loop.addPods(1, "train", 1, withGPUs("1"))
		loop.configure(nodegroup.Config{ScaleDown: nodegroup.ScaleDown{Disabled: true}})
		assert.Equal(t, loopResult{addedCount: 1, peakNodeCount: 2, pendingCount: 1}, loop.runWithHook(19*time.Minute, breakDriver))
		assert.Equal(t, loopResult{addedCount: 1, peakNodeCount: 3}, loop.runWithHook(5*time.Minute, nil))
	})
}
