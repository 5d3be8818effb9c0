package nodegroup_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/autoscale/autoscale/cloud"
)

const fuseResource = "example.com/fuse"

func withFuse(pod *corev1.Pod) {
	pod.Spec.Containers[0].Resources.Requests[fuseResource] = resource.MustParse("1")
}

// addFuseGroup adds a group "a" with a full node for each of amounts, oldest first, that advertises that amount.
func (env *testEnv) addFuseGroup(amounts ...int64) *cloud.Group {
	g := env.addGroup("a", 4)
	for i, amount := range amounts {
		node := env.addNode(g, env.addPod("full", 4))
		node.CreationTimestamp.Time = node.CreationTimestamp.Add(time.Duration(i) * time.Minute)
		node.Status.Allocatable[fuseResource] = *resource.NewQuantity(amount, resource.DecimalSI)
	}
	return g
}

func (env *testEnv) getTemplate(groupIndex int) *corev1.Node {
	offers, err := env.newPlanner().Offers(background, env.buildObservation(), env.state)
	require.NoError(env.t, err)
	return offers[groupIndex].Template
}

func TestOffers_ExtendedResources(t *testing.T) {
	for name, test := range map[string]struct {
		amounts              []int64
		inTemplate, expected int64
	}{
		"the newest node lacks it":         {amounts: []int64{9, 9, 9, 0}, expected: 9},
		"the newest node has lost a part":  {amounts: []int64{9, 9, 7}, expected: 9},
		"only the newest node has it":      {amounts: []int64{0, 0, 9}},
		"only the template lists it":       {amounts: []int64{0}, inTemplate: 5, expected: 5},
		"the nodes correct the template":   {amounts: []int64{0, 0, 3}, inTemplate: 5, expected: 3},
		"four nodes in a row lack it":      {amounts: []int64{9, 9, 9, 9, 0, 0, 0, 0}},
		"four nodes disprove the template": {amounts: []int64{0, 0, 0, 0}, inTemplate: 5},
	} {
		runScenario(t, name, func(t *testing.T, env *testEnv) {
			env.addFuseGroup(test.amounts...).Template.Status.Allocatable[fuseResource] = *resource.NewQuantity(test.inTemplate, resource.DecimalSI)
			actual := env.getTemplate(0).Status.Allocatable[fuseResource]
			assert.Equal(t, test.expected, actual.Value())
		})
	}
}

func TestPlan_ExtendedResources(t *testing.T) {
	runScenario(t, "a new node is upcoming until it advertises the resource", func(t *testing.T, env *testEnv) {
		env.addFuseGroup(9)
		env.addPod("mount", 1, withFuse)
		require.Equal(t, nodeCounts{"a": 1}, env.runPass().addedNodes())
		env.provisionNodes()
		plan := env.runPassAfter(12 * time.Minute)
		assert.Empty(t, plan.addedNodes())
		assert.Empty(t, plan.Shrinks)
		require.Len(t, plan.Packing.Placements, 1)
		assert.Equal(t, "a-2", plan.StartingNodes[plan.Packing.Placements[0].Node])

		env.Nodes[1].Status.Allocatable[fuseResource] = resource.MustParse("9")
		assert.Equal(t, 2, env.runPassAfter(time.Minute).groupStatus("a").Ready)
	})
}

func TestOffers_KubeletLabels(t *testing.T) {
	const betaArch = "beta.kubernetes.io/arch"
	for name, test := range map[string]struct {
		templateLabels, groupArchs, otherArchs []string
		expected                               string
	}{
		"the default":                {expected: "amd64"},
		"the template's":             {templateLabels: []string{betaArch, "arm64"}, otherArchs: []string{"amd64"}, expected: "arm64"},
		"the group's":                {groupArchs: []string{"arm64"}, otherArchs: []string{"amd64"}, expected: "arm64"},
		"the cluster's":              {otherArchs: []string{"arm64", "arm64"}, expected: "arm64"},
		"the default, if that mixes": {otherArchs: []string{"arm64", "s390x"}, expected: "amd64"},
		"none, if the group mixes":   {groupArchs: []string{"arm64", "amd64"}},
	} {
		runScenario(t, name, func(t *testing.T, env *testEnv) {
			g := env.addGroup("a", 4, test.templateLabels...)
			for _, arch := range test.groupArchs {
				env.addNode(g).Labels[corev1.LabelArchStable] = arch
			}
			for _, arch := range test.otherArchs {
				env.addUnmanagedNode(4).Labels[corev1.LabelArchStable] = arch
			}
			labels := env.getTemplate(0).Labels
			assert.Equal(t, test.expected, labels[corev1.LabelArchStable])
			assert.Equal(t, test.expected, labels[betaArch])
			assert.Equal(t, "linux", labels[corev1.LabelOSStable])
		})
	}
}

func TestLoop_PluginThatNeverStartsCausesFewScaleUps(t *testing.T) {
	startPlugin := func(node *corev1.Node) { node.Status.Allocatable[fuseResource] = resource.MustParse("9") }
	loop := newInstantLoop(t)
	loop.breakNewNodes("a", startPlugin)
	loop.addCloudGroup(newGroup("a", 4), 1)
	loop.addPods(1, "full", 4)
	loop.addPods(1, "mount", 1, withFuse)
	assert.LessOrEqual(t, loop.runWithHook(12*time.Hour, nil).addedCount, 10)
	assert.Zero(t, loop.runWithHook(4*time.Hour, startPlugin).pendingCount)
}
