package nodegroup_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/autoscale/autoscale/binpack"
	"github.com/autoscale/autoscale/cloud"
	"github.com/autoscale/autoscale/nodegroup"
)

// allocateOneGPUEach is a fake of the scheduler's allocator, which is in another module.
func allocateOneGPUEach(request binpack.AllocationRequest) (results []resourcev1.AllocationResult, _ error) {
	allocated := map[[2]string]bool{}
	for _, use := range request.Allocated {
		allocated[[2]string{use.Pool, use.Device}] = true
	}
	for _, slice := range request.Slices {
		for _, device := range slice.Spec.Devices {
			if slice.Spec.Driver == "gpu" && len(results) < len(request.Claims) && !allocated[[2]string{slice.Spec.Pool.Name, device.Name}] {
				use := resourcev1.DeviceRequestAllocationResult{Request: "gpu", Driver: "gpu", Pool: slice.Spec.Pool.Name, Device: device.Name}
				results = append(results, resourcev1.AllocationResult{Devices: resourcev1.DeviceAllocationResult{Results: []resourcev1.DeviceRequestAllocationResult{use}}})
			}
		}
	}
	if len(results) < len(request.Claims) {
		return nil, nil
	}
	return results, nil
}

func newSlice(node, driver string, devices int) *resourcev1.ResourceSlice {
	slice := &resourcev1.ResourceSlice{
		ObjectMeta: metav1.ObjectMeta{Name: node + driver},
		Spec:       resourcev1.ResourceSliceSpec{Driver: driver, NodeName: &node, Pool: resourcev1.ResourcePool{Name: node, ResourceSliceCount: 1}},
	}
	for i := range devices {
		slice.Spec.Devices = append(slice.Spec.Devices, resourcev1.Device{Name: fmt.Sprint(driver, i)})
	}
	return slice
}

func (env *testEnv) publishSlice(node, driver string, devices int) *resourcev1.ResourceSlice {
	env.ResourceSlices = append(env.ResourceSlices, newSlice(node, driver, devices))
	return env.ResourceSlices[len(env.ResourceSlices)-1]
}

// addDeviceGroup adds a group "a", and pending pods that claim one GPU each.
func (env *testEnv) addDeviceGroup(pods int) *cloud.Group {
	env.config.Cluster.Devices = allocateOneGPUEach
	env.ResourceSlices, env.ResourceClaims, env.DeviceTaintRules = []*resourcev1.ResourceSlice{}, []*resourcev1.ResourceClaim{}, []*resourcev1.DeviceTaintRule{}
	env.DeviceClasses = []*resourcev1.DeviceClass{{ObjectMeta: metav1.ObjectMeta{Name: "gpu"}}}
	template := &resourcev1.ResourceClaimTemplate{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "gpu"}}
	template.Spec.Spec.Devices.Requests = []resourcev1.DeviceRequest{{Name: "gpu", Exactly: &resourcev1.ExactDeviceRequest{DeviceClassName: "gpu"}}}
	env.ResourceClaimTemplates = append(env.ResourceClaimTemplates, template)
	env.addPods(pods, "train", 1, func(pod *corev1.Pod) {
		pod.Spec.ResourceClaims = []corev1.PodResourceClaim{{Name: "gpu", ResourceClaimTemplateName: new("gpu")}}
	})
	return env.addGroup("a", 16)
}

func TestPlan_ResourceClaims(t *testing.T) {
	twoGPUs := map[string]nodegroup.GroupConfig{"a": {ResourceSlices: []*resourcev1.ResourceSlice{newSlice("any", "gpu", 2)}}}
	runScenario(t, "a group with slices grows from zero, and only once", func(t *testing.T, env *testEnv) {
		env.addDeviceGroup(4)
		assert.Empty(t, env.runPass().addedNodes())
		env.config.Groups = twoGPUs
		require.Equal(t, nodeCounts{"a": 2}, env.runPass().addedNodes())
		env.provisionNodes()
		for step, upcoming := range []int{2, 2, 1, 0} {
			switch step {
			case 1:
				env.publishSlice("a-1", "network", 1)
				env.publishSlice("a-2", "gpu", 2).Spec.Pool.ResourceSliceCount = 2
			case 2:
				env.publishSlice("a-1", "gpu", 2)
			case 3:
				env.ResourceSlices[1].Spec.Pool.ResourceSliceCount = 1
			}
			plan := env.runPassAfter(time.Minute)
			assert.Empty(t, plan.addedNodes(), step)
			assert.Equal(t, upcoming, plan.groupStatus("a").Upcoming, step)
			assert.Len(t, plan.Packing.Placements, 4, step)
		}
	})
	runScenario(t, "a group without configured slices uses those of most of its nodes", func(t *testing.T, env *testEnv) {
		g := env.addDeviceGroup(4)
		for _, devices := range []int{4, 2, 4} {
			env.publishSlice(env.addNode(g, env.addPod("full", 16)).Name, "gpu", devices)
		}
		env.publishSlice("a-1", "experiment", 1)
		require.Equal(t, nodeCounts{"a": 2}, env.runPass().addedNodes())
		env.provisionNodes()
		env.publishSlice("a-4", "gpu", 2)
		plan := env.runPassAfter(time.Minute)
		assert.Empty(t, plan.addedNodes())
		assert.Equal(t, 1, plan.groupStatus("a").Upcoming)
		assert.Equal(t, 5, env.runPassAfter(15*time.Minute).groupStatus("a").Ready, "the startup timeout ends the wait")
	})
	runScenario(t, "slices that were not supplied are an error", func(t *testing.T, env *testEnv) {
		env.config.Groups = twoGPUs
		env.addNode(env.addGroup("a", 4))
		_, _, err := env.newPlanner().Plan(background, env.buildObservation(), env.state)
		assert.ErrorContains(t, err, "ResourceSlices")
	})
}

func TestLoop_GroupWhoseDriverNeverStartsIsSkippedForClaims(t *testing.T) {
	env, loop := newTestEnv(t), newInstantLoop(t)
	loop.addCloudGroup(*env.addDeviceGroup(2), 0)
	env.config.Groups = map[string]nodegroup.GroupConfig{"a": {ResourceSlices: []*resourcev1.ResourceSlice{newSlice("any", "gpu", 2)}}}
	env.config.ScaleDown.Disabled = true
	// The simulator has no devices, so the pods and their claims are added to each observation.
	loop.editObservations(env.config, func(_ *nodegroup.Planner, observation *nodegroup.Observation, _ nodegroup.State) {
		nodes := observation.Objects.Nodes
		observation.Objects = env.Objects
		observation.Objects.Nodes = nodes
	})
	for _, pod := range env.Pods {
		pod.CreationTimestamp = metav1.NewTime(loop.Now().Add(-time.Minute))
	}

	assert.Equal(t, loopResult{addedCount: 4, peakNodeCount: 4}, loop.runWithHook(6*time.Hour, nil))
	plan := loop.step()
	assert.Empty(t, plan.Packing.Placements)
	assert.Equal(t, 4, plan.groupStatus("a").Driverless)
}
